"""On a comment: carries out `/refbot record`, `/refbot accept <reason>` and `/refbot run <commit>`."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from refbot.bot.authorization import (
    CommandDeclined,
    authorize_command,
    authorize_commit,
    authorize_on_pull,
    command_trailer,
    require_up_to_date,
)
from refbot.bot.events.default_branch import open_target_ledger, propose
from refbot.bot.events.pull_request import on_pull_request
from refbot.bot.services import Services
from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.credential_routes import describe_unapproved, unapproved_routes
from refbot.change.fork import lay_over, read_fork
from refbot.core.errors import Exit, RefbotError, UsageError
from refbot.core.records.reference import Acceptance
from refbot.core.targets import ModelTarget
from refbot.core.wording import code_span, format_names
from refbot.git.checkout import Checkout
from refbot.git.remote import branch_ref
from refbot.git.repository import CommitFiles
from refbot.github.client import ISSUES, PULLS
from refbot.github.comment import Command, PullRequestComment, find_command
from refbot.github.events import Comment, Issue, Pull, login
from refbot.references.ledger_updates import collect_runs
from refbot.references.proposals import describe_too_few_runs
from refbot.references.regression_issue import issue_marker
from refbot.replies.store import replay
from refbot.report import formatting
from refbot.report.headline import headline
from refbot.report.markdown.syntax import blocks, bullets, fenced, small_print
from refbot.report.outcome import Outcome
from refbot.store.ci_recordings import approve_routes
from refbot.suite.model import Target
from refbot.usecases.check import accept, check
from refbot.usecases.record import record
from refbot.workspace import Workspace

CHECKS_ARE_HELD = (
    "GitHub holds the checks of a commit that this token pushed until somebody approves them, in the merge box. "
    "An App's token avoids that."
)


class CommandResult(Struct, frozen=True):
    """The bot's reply to a command."""

    text: str
    pushed: bool = False
    promotion_url: str = ""
    exit_code: Exit = Exit.FINE


def on_comment(services: Services, workspace: Workspace) -> Exit:
    """Carry out the command in a new comment, if it holds one, and reply with the result."""
    comment, issue, github = services.event.comment, services.event.issue, services.github
    command = find_command(comment.body or "") if comment and services.event.action == "created" else None
    if not (comment and issue and command) or login(comment).endswith("[bot]") or services.shard:
        workspace.console.log("The comment holds no command for refbot.")
        return Exit.FINE
    marker = f"<!-- refbot:reply {services.inputs.step} {comment.id} -->\n"
    permission, reply = ISSUES if issue.pull_request is None else PULLS, None
    try:
        authorize_command(github, command, comment, issue)
        carry_out = _prepare(services, workspace, command, comment, issue)
        with services.step.warn_on_error():
            reply = github.add_comment(issue.number, f"{marker}⏳ Working on `/refbot {command.verb}`.", permission)
        result = carry_out()
    except CommandDeclined as error:
        result = CommandResult(f"🚫 {error}")
    except RefbotError as error:
        failure = blocks(f"❌ `/refbot {command.verb}` failed.", fenced([str(error)[:5000]], "text"))
        result = CommandResult(failure, exit_code=error.exit_code)
    held = result.pushed and reply and login(reply) == "github-actions[bot]"
    text = blocks(result.text, CHECKS_ARE_HELD) if held else result.text
    text = blocks(text, small_print([f"This job made {formatting.spending(workspace.spending.total())}."]))
    workspace.console.log(text)
    services.step.outputs({"promotion_pr": result.promotion_url})
    with services.step.warn_on_error():
        services.step.summary(text)
    with services.step.warn_on_error():
        if reply:
            github.edit_comment(reply, marker + text)
        else:
            github.add_comment(issue.number, marker + text, permission)
    return result.exit_code


def _prepare(
    services: Services, workspace: Workspace, command: Command, comment: Comment, issue: Issue
) -> Callable[[], CommandResult]:
    """Check that the command fits the pull request or issue, and return the function that carries it out."""
    accepted = Acceptance(command.reason, login(comment)) if command.verb == "accept" else None
    if issue.pull_request is None:
        targets = [t for t in workspace.targets() if (issue.body or "").startswith(issue_marker(t.paths))]
        if not (accepted and targets and services.github.is_ours(issue)):
            raise CommandDeclined("Commands work on pull requests, and `/refbot accept` also on refbot's own issue.")
        return partial(_accept_regression, services, workspace, targets[0], accepted)
    pull = services.github.pull(issue.number)
    if command.verb == "run":
        authorize_commit(pull, command, services.context.repository)
        if not pull.is_from(services.context.repository):
            return partial(_run_on_fork, services, workspace, pull)
        return partial(_run_on_pull, services, workspace, pull, login(comment))
    report = PullRequestComment(services.github, pull.number, services.inputs.step)
    authorize_on_pull(pull, comment, services.context.repository, services.repository.remote, report)
    return partial(_commit_to_pull, services, workspace, pull, comment, accepted)


def _run_on_pull(services: Services, workspace: Workspace, pull: Pull, by: str) -> CommandResult:
    """Approve where the pull request sends its keys, record its replies, and update its comment."""
    repository = services.repository
    with closing(workspace.on_checkout(repository.checkout_of(pull.head.sha, workspace.checkout))) as on_pull:
        base = repository.base_branch(pull.base.ref, pull.head.sha, on_pull.checkout, on_pull.suites)
        require_up_to_date(base, on_pull.targets(), pull.base.ref)
        if routes := {route for one in on_pull.targets() for route in unapproved_routes(base, one, on_pull.env)}:
            repository.ci_recordings = approve_routes(repository.remote, routes, by)
        outcome = on_pull_request(services, on_pull, pull, pull.head.sha).outcome
    return _judged(pull, outcome)


def _run_on_fork(services: Services, workspace: Workspace, pull: Pull) -> CommandResult:
    """Run the base branch's suites on the fork's prompts and cases, record the replies, and update the comment."""
    repository, remote, head = services.repository, services.repository.remote, pull.head.sha
    tip = remote.fetch(branch_ref(pull.base.ref))
    checkout = repository.export(tip.commit)
    with closing(workspace.on_checkout(checkout)) as on_base:
        base = repository.base_branch(pull.base.ref, head, checkout, on_base.suites)
        require_up_to_date(base, on_base.targets(), pull.base.ref)
        assert isinstance(base.merge_base, CommitFiles)
        fork = read_fork(remote.fetch(head), base.merge_base, tip, on_base.suites.targets)
        programs = [str(one.setup.slot) for one in on_base.targets() if not isinstance(one.spec, ModelTarget)]
    lay_over(checkout.files, fork)
    with closing(workspace.on_checkout(replace(checkout, commit=head))) as on_fork:
        on_fork.selection = replace(on_fork.selection, only_models=True)
        outcome = on_pull_request(services, on_fork, pull, head).outcome
    notes = []
    if fork.left_out:
        notes.append(
            "Only edits to the base branch's prompt and case files are taken from a fork, "
            f"so this says nothing about its changes to {format_names(fork.left_out, 20)}."
        )
    if programs:
        notes.append(f"A fork's change is never given to an app, a service or tests: {format_names(programs, 20)}.")
    return _judged(pull, outcome, *notes)


def _judged(pull: Pull, outcome: Outcome, *notes: str) -> CommandResult:
    if outcome.problems:
        raise outcome.problems[0]
    headlines = bullets([headline(target)[1] for target in outcome.targets], 20)
    again = "**Next:** to bring the check up to date, open it and choose **Re-run jobs**. It replays these replies."
    return CommandResult(blocks(f"✅ Judged {pull.head.sha[:7]}.", headlines, *notes, again))


def _commit_to_pull(
    services: Services, workspace: Workspace, pull: Pull, comment: Comment, accepted: Acceptance | None
) -> CommandResult:
    """Record or accept on the pull request's own files, push the result, and judge the new commit."""
    remote, checkout = services.repository.remote, services.repository.checkout_of(pull.head.sha, workspace.checkout)
    with closing(workspace.on_checkout(checkout)) as on_pull:
        base = services.repository.base_branch(pull.base.ref, pull.head.sha, checkout, on_pull.suites)
        require_up_to_date(base, on_pull.targets(), pull.base.ref)
        if routes := [route for one in on_pull.targets() for route in unapproved_routes(base, one, on_pull.env)]:
            raise CommandDeclined(f"{describe_unapproved(routes)} To allow it, comment `/refbot run {pull.head.sha}`.")
        written = _accept_losses(on_pull, base, accepted) if accepted else _record_replies(on_pull, base)
    if not written:
        why = "no loss blocks this pull request" if accepted else "the recordings are up to date"
        return CommandResult(f"Nothing to do: {why}.")
    subject = "Accept the losses of this change" if accepted else "Record the replies for this change"
    message = f"{subject}\n\nAsked for by {login(comment)}.\n\n{command_trailer(comment)}"
    commit = remote.signed(remote.commit(pull.head.sha, written, message))
    remote.push(commit, branch_ref(pull.head.ref), pull.head.sha)
    with closing(on_pull.on_checkout(Checkout(checkout.files, None, commit, checkout.cwd))) as on_commit:
        outcome = on_pull_request(services, on_commit, pull, commit).outcome
    done = f"new recordings in {commit[:7]}."
    if accepted:
        done = f"the acceptance in {commit[:7]}. {formatting.accepted(accepted)}"
    headlines = [headline(target)[1] for target in outcome.targets]
    return CommandResult(blocks(f"✅ Committed {done}", bullets(headlines, 20)), pushed=True)


def _record_replies(workspace: Workspace, base: BaseBranch) -> dict[str, bytes | None]:
    result = record(workspace, base)
    for target in workspace.targets():
        workspace.spending.book(target, "changes")
    if result.errors:
        raise RefbotError(f"Nothing was committed. {result.errors[0]}")
    return result.written


def _accept_losses(workspace: Workspace, base: BaseBranch, accepted: Acceptance) -> dict[str, bytes | None]:
    """Accept the losses. First restore a reference that no promotion wrote, and record replies that CI has not."""
    written: dict[str, bytes | None] = {}
    blocking = {outcome.paths: outcome.decision.blocking_kinds for outcome in check(workspace, base).targets}
    for paths, kinds in blocking.items():
        if "reference" in kinds and base.merge_base:
            original = base.merge_base.read(base.paths_on_base(paths).reference)
            written |= workspace.checkout.files.apply({paths.reference: original})
    if any("outdated" in kinds for kinds in blocking.values()):
        written |= _record_replies(workspace, base)
    return written | accept(workspace, base, accepted).written


def _accept_regression(services: Services, workspace: Workspace, target: Target, accepted: Acceptance) -> CommandResult:
    """Accept a fall on the default branch: collect enough runs since the fall, and propose their median."""
    with closing(workspace.on_checkout(workspace.checkout.as_default_branch())) as on_default:
        replies = replay(on_default.recordings.load(target.paths), ci_lookup(services.repository.ci_recordings))
        ledger = open_target_ledger(services, on_default, target, on_default.evaluator.evaluate(target, replies).run)
        if not ledger.history.wants_candidate:  # The window still holds the good runs from before the fall.
            ledger.count_runs_from_now()
        with on_default.spending.spent_on(target, "promotion"):
            if needed := ledger.runs_needed():
                collect_runs(ledger, on_default.live_runner, services.step, needed, None, until_ready=True)
        candidate = ledger.candidate()
        if not candidate.ready:
            raise UsageError(describe_too_few_runs(target, candidate))
        tip = ledger.tip_if_unchanged(services.default_branch)
        if tip is None:
            branch = code_span(services.default_branch)
            raise CommandDeclined(f"{branch} has changed this suite meanwhile. Comment again if it still applies.")
        base = services.repository.base_at(tip, on_default.suites)
        proposal = propose(services, on_default, ledger, base, accepted)
        url = services.promotion_pulls(workspace.console).sync(
            ledger.history, proposal, tip, base, redact=ledger.redact, requested=True
        )
    text = f"✅ The promotion is proposed in {url}. {formatting.accepted(accepted)}"
    return CommandResult(text, pushed=True, promotion_url=url)
