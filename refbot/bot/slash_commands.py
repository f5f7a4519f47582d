"""On a comment: `/refbot record` and `/refbot accept <reason>`."""

from collections.abc import Callable

from refbot.bot import default_branch, pull_request
from refbot.bot.bot import Bot
from refbot.bot.promotion_pr import sync_promotion_pr
from refbot.bot.regression_issue import marker
from refbot.core.errors import Exit, RefbotError, UsageError
from refbot.core.gate import LOSSES
from refbot.core.records.reference import Acceptance
from refbot.github.client import ISSUES, PULLS
from refbot.github.commands import Command, find_command
from refbot.github.events import Comment, Issue, Pull, login
from refbot.github.pull_request_comment import PullRequestComment
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.live_runs import run_and_keep
from refbot.pipeline.run_history import RunHistory
from refbot.report import formatting, summary
from refbot.report.markdown import blocks, bullets, fenced
from refbot.store import recordings
from refbot.suite.model import Target
from refbot.usecases import lanes, promote
from refbot.usecases.check import check
from refbot.usecases.job import Job
from refbot.usecases.record import record
from refbot.wording import code_span

DONE = "✅"
HELD = (
    "GitHub holds the checks of a commit that this token pushed until somebody approves them, in the merge box. "
    "An App's token avoids that."
)


class Declined(RefbotError):
    """The command is not for this person, place or commit."""


def on_comment(bot: Bot) -> Exit:
    comment, issue = bot.event.comment, bot.event.issue
    command = find_command(comment.body or "") if comment and bot.event.action == "created" else None
    if not (comment and issue and command) or login(comment).endswith("[bot]") or bot.shard:
        bot.job.console.log("The comment holds no command for refbot.")
        return Exit.FINE
    marker = f"<!-- refbot:reply {bot.inputs.step} {comment.id} -->\n"
    permission = ISSUES if issue.pull_request is None else PULLS
    reply, status = None, Exit.FINE
    try:
        work = _vetted(bot, command, comment, issue)
        with bot.warn_on_error():
            reply = bot.forge.add_comment(issue.number, f"{marker}⏳ Working on `/refbot {command.verb}`.", permission)
        said = work()
        if said.startswith(DONE) and reply and login(reply) == "github-actions[bot]":
            said = blocks(said, HELD)
    except Declined as error:
        said = f"🚫 {error}"
    except RefbotError as error:
        said, status = (
            blocks(f"❌ `/refbot {command.verb}` failed.", fenced([str(error)[:5000]], "text")),
            error.exit_code,
        )
    said = bot.job.secrets.mask(said)
    bot.job.console.log(said)
    bot.step.outputs({"promotion_pr": next(iter(bot.promotions), "")})
    with bot.warn_on_error():
        if reply:
            bot.forge.edit_comment(reply, marker + said)
        else:
            bot.forge.add_comment(issue.number, marker + said, permission)
    return status


def _vetted(bot: Bot, command: Command, comment: Comment, issue: Issue) -> Callable[[], str]:
    """The work that the command asks for, if it may be done."""
    if not bot.forge.may_write(login(comment)):
        raise Declined("Only people with write access to this repository can give refbot commands.")
    if command.verb not in ("record", "accept"):
        raise Declined("refbot knows two commands: `/refbot record` and `/refbot accept <reason>`.")
    if command.verb == "accept" and not any(letter.isalnum() for letter in command.reason):
        raise Declined("Say why, as in `/refbot accept refunds moved to another team`. The reason is kept for good.")
    accepted = Acceptance(command.reason, login(comment)) if command.verb == "accept" else None
    if issue.state != "open":
        raise Declined("This is closed, so there is nothing to change.")
    if issue.pull_request is None:
        targets = [t for t in bot.job.targets() if (issue.body or "").startswith(marker(t.paths))]
        if not (accepted and targets and bot.forge.is_ours(issue)):
            raise Declined("Commands work on pull requests, and `/refbot accept` also on refbot's own issue.")
        return lambda: _accept_on_the_issue(bot, targets[0], accepted)
    pull = bot.forge.pull(issue.number)
    if not pull.is_from(bot.context.repository):
        raise Declined(
            "Commands do not run on a fork, as its code would get this repository's keys. Run refbot locally."
        )
    if not _was_seen(bot, pull, comment):
        raise Declined(
            f"The branch is now at {pull.head.sha[:7]}, which refbot had not reported on when you commented. "
            "Wait for its report, and comment again."
        )
    return lambda: _change_the_branch(bot, pull, comment, accepted)


def _trailer(comment: Comment) -> str:
    return f"Refbot-Command: {comment.id}"


def _was_seen(bot: Bot, pull: Pull, comment: Comment) -> bool:
    git, head, written = bot.remote.git, bot.remote.fetch(pull.head.sha, 20).commit, comment.created_at.timestamp()
    # An earlier step of this job may have carried out the same command for another suite.
    while bot.remote.is_bots(head) and _trailer(comment) in git.text("show", "-s", "--format=%B", head).split("\n"):
        head = git.parents(head)[0]
    if reported := PullRequestComment(bot.forge, pull.number, bot.inputs.step).reported():
        return reported.commit == head and reported.since <= written
    return int(git.text("show", "-s", "--format=%ct", head)) <= written


def _change_the_branch(bot: Bot, pull: Pull, comment: Comment, accepted: Acceptance | None) -> str:
    with bot.job_on(pull) as job:
        base = bot.base_branch(job, pull.base.ref, pull.head.sha)
        paths = [p for t in job.targets() for p in (*t.suite.files, t.paths.reference, t.paths.recordings)]
        if base.fork and base.fork is not base.tip and any(base.tip.read(p) != base.fork.read(p) for p in paths):
            raise Declined(
                f"{code_span(pull.base.ref)} has changed this suite since. Update the branch, and comment again."
            )
        if accepted:
            _accept(job, base, accepted)
        for target in [] if accepted else job.targets():
            if fault := record(job, base, target):
                raise RefbotError(f"Nothing was committed. {fault}")
        if not job.written:
            return "Nothing to do: " + (
                "no loss blocks this pull request." if accepted else "the recordings are up to date."
            )
        subject = "Accept a loss, and promote a new reference" if accepted else "Record the replies for this change"
        commit = bot.remote.commit(
            pull.head.sha, job.written, f"{subject}\n\nAsked for by {login(comment)}.\n\n{_trailer(comment)}"
        )
        bot.remote.push(commit, pull.head.ref, pull.head.sha)
        job.git, job.commit = None, commit
        outcome, _ = pull_request.judge(bot, job, pull, commit)
    done = (
        f"the promotion in {commit[:7]}. {formatting.accepted(accepted)}"
        if accepted
        else f"new recordings in {commit[:7]}."
    )
    return blocks(f"{DONE} Committed {done}", bullets([summary.headline(target)[1] for target in outcome.targets], 20))


def _accept(job: Job, base: BaseBranch, accepted: Acceptance) -> None:
    """Only for the targets that need it, each from a full calibration where its old runs will not do."""
    findings = {outcome.paths: outcome.findings for outcome in check(job, base).targets}
    made = promote.retirements(job, base, accepted)
    for target in job.targets():
        reference = base.reference(target.paths)
        blocking = {finding.kind for finding in findings[target.paths] if finding.effect == "blocks"}
        if not ("reference" in blocking or (reference and blocking & {*LOSSES, "outdated"})):
            continue
        if not (proposal := promote.carry_over(job, base, target, accepted)):
            started = job.clock()
            run_and_keep(job, target, reference, target.suite.spec.promotion.min_runs)
            evidence = RunHistory.read(job, target, reference, base.ledger, for_bot=False)
            if not (candidate := evidence.candidate(started)).ready:
                raise UsageError(promote.too_few(target, candidate))
            proposal = promote.propose(job, base, evidence, candidate, accepted)
        made.append(proposal)
    promote.write(job, made)


def _accept_on_the_issue(bot: Bot, target: Target, accepted: Acceptance) -> str:
    job = bot.job
    job.on_default_branch = True
    books = default_branch.open_books(
        bot, target, lanes.replay(job, target, recordings.read(job.files, target.paths), None)
    )
    if not books.evidence.wants_candidate:  # the window still holds the good runs from before the fall
        books.since = job.clock()
    if books.lacking():
        default_branch.collect(bot, books, books.lacking(), None, tops_up=True)
    if not (candidate := books.candidate()).ready:
        raise UsageError(promote.too_few(target, candidate))
    if not (tip := books.current_tip()):
        raise Declined(
            f"{code_span(bot.default_branch)} has changed this suite meanwhile. Comment again if it still applies."
        )
    base = bot.base(job, tip)
    address = sync_promotion_pr(
        bot, base, tip, books.evidence, promote.propose(job, base, books.evidence, candidate, accepted)
    )
    return f"{DONE} The promotion is proposed in {address}. {formatting.accepted(accepted)}"
