"""On the default branch: stores live runs in the ledger, and proposes a promotion when enough of them qualify."""

from functools import partial

from msgspec.structs import replace

from refbot.bot.events.lane_a import record_and_check
from refbot.bot.events.live_runs import run_lane_b
from refbot.bot.results import JobResult, OutcomeCollector
from refbot.bot.services import Services
from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.base_side import score_lines
from refbot.change.ci_recording import freshness_rule
from refbot.change.judge import is_as_in_reference
from refbot.change.suites import LoadedSuites
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Acceptance
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run, TargetId
from refbot.core.records.status import Links, by_purpose
from refbot.git.remote import Remote
from refbot.git.repository import CommitFiles, GitError, same_file
from refbot.github.events import Event
from refbot.migration.pull_request import Migrator
from refbot.references.ledger_updates import TargetLedger
from refbot.references.proposals import Proposer
from refbot.references.pull_request import PROMOTE
from refbot.references.regression_issue import find_regression, sync_regression_issue
from refbot.replies.console import Console
from refbot.replies.store import ReplyStore
from refbot.report.model import ReportContext
from refbot.report.outcome import Proposal, TargetOutcome
from refbot.store import references
from refbot.store.ci_recordings import pin_and_prune
from refbot.suite.model import Target
from refbot.workspace import Workspace


def on_default_branch(services: Services, workspace: Workspace) -> JobResult:
    """Gate the push, make the live runs that are due, and update the promotion pull request and the issue."""
    checkout, repository = workspace.checkout, services.repository
    before = _commit_before_push(
        services.event, repository.remote, checkout.commit, workspace.suites, workspace.console
    )
    base = replace(repository.base_at(before, workspace.suites), is_head=before.commit == checkout.commit)
    targets = workspace.selection.targets(workspace.suites)
    results = OutcomeCollector(base, checkout.git)
    promotions: dict[TargetId, str] = {}
    replayed: dict[TargetPaths, set[str]] = {}
    scores: dict[TargetPaths, list[Recording]] = {}
    migrator = Migrator(workspace, repository, services.pulls)
    for target in targets:
        with results.noting_corrupt_files():
            recorded = record_and_check(services, workspace, target, base)
            checked, outcome = recorded.checked, recorded.checked.outcome
            if not checked.now.run.errors:
                replayed[target.paths] = recorded.batches
                if not is_as_in_reference(checked.now.run, outcome.reference):
                    scores[target.paths] = score_lines(checked.now.run)
            with services.step.warn_on_error():
                ledger = open_target_ledger(services, workspace, target, checked.now.run)
                with workspace.spending.spent_on(target, "promotion" if ledger.runs_are_for_candidate else "watch"):
                    if not recorded.on_hold:
                        may_run = outcome.change.touched or base.is_head
                        outcome = run_lane_b(services, workspace, ledger, recorded, is_touched=may_run)
                if services.context.event_name != "push" and not (services.shard or services.live_is_off):
                    with services.step.warn_on_error():
                        migrator.look_after(ledger)
                if not services.shard:
                    outcome, url = _sync_pull_and_issue(services, workspace, ledger, outcome)
                    promotions |= {target.setup.slot: url} if url else {}
            results.add(workspace.explainer(base).explain_checked(checked, outcome))
    # Unless every target was replayed in full, it is not known which of the stored replies this branch needs.
    if len(replayed) == len(targets) and not services.shard:
        with services.step.warn_on_error():
            pin_and_prune(repository.remote, replayed, scores, checkout.commit, workspace.clock())
    context = ReportContext(commit=checkout.commit, promotions=promotions)
    return JobResult(results.outcome(workspace), context, next(iter(promotions.values()), ""))


def open_target_ledger(services: Services, workspace: Workspace, target: Target, replay: Run) -> TargetLedger:
    """Open a target's part of the ledger. `replay` shows which prompts an application sends today."""
    return TargetLedger(
        services.repository,
        target,
        workspace.suites,
        workspace.checkout.commit,
        workspace.clock,
        replay=replay,
        redact=workspace.redaction.applies_to(target),
    )


def _commit_before_push(
    event: Event, remote: Remote, commit: str, suites: LoadedSuites, console: Console
) -> CommitFiles:
    """Return the commit to judge the push against. With no push it is the commit itself, so every loss is inherited."""
    itself = CommitFiles(remote.git, commit)
    if not event.before.strip("0"):
        return itself
    try:
        before = remote.fetch(event.before)
    except GitError:
        console.log("The commit before this push is gone, so the push is judged against itself.")
        return itself
    # A push can hold a promotion and later edits, after which the promotion no longer replays.
    changed = [target.paths for target in suites.targets if not same_file(before, itself, target.paths.reference)]
    promoted = [references.read(itself, paths) for paths in changed]
    return itself if promoted and all(one and one.intact for one in promoted) else before


def propose(
    services: Services,
    workspace: Workspace,
    ledger: TargetLedger,
    base: BaseBranch,
    accepted: Acceptance | None = None,
    *,
    may_call: bool = True,
) -> Proposal:
    """Propose the candidate's median run. Its second looks are kept in CI's ref, so that no later job pays again."""
    target, history, recordings = ledger.target, ledger.history, services.repository.ci_recordings
    from_runs = partial(Proposer.of(workspace, base).from_runs, history, ledger.candidate(), accepted)
    if not may_call:
        return from_runs(ReplyStore(ci_lookup(recordings)))
    is_fresh = freshness_rule(target, history.reference, history.drift, workspace.clock())
    recorder = workspace.ci_recorder(services.repository.remote)
    with workspace.spending.spent_on(target, "promotion"), recorder.recording(target, recordings, is_fresh) as session:
        return from_runs(session.store)


def _sync_pull_and_issue(
    services: Services, workspace: Workspace, ledger: TargetLedger, outcome: TargetOutcome
) -> tuple[TargetOutcome, str]:
    """Bring the promotion pull request, the issue and the References page in line with the ledger.

    Return the outcome with the verdict on the candidate, and the address of the open pull request or "".
    """
    tip = ledger.tip_if_unchanged(services.default_branch)
    if tip is None:
        workspace.console.log("The default branch has moved on, so promotion is left to the newer job.")
        return outcome, ""
    base = services.repository.base_at(tip, workspace.suites)
    history, proposal = ledger.history, None
    if history.wants_candidate and ledger.candidate().ready:
        proposal = propose(services, workspace, ledger, base, may_call=outcome.live is not None)
        if outcome.live and outcome.live.run.status == "succeeded" and proposal.outcome.recorded:
            median = history.stored[proposal.reference.runs[proposal.reference.median].id].run
            outcome = replace(outcome, live=replace(proposal.outcome.recorded, run=median))
    regression = find_regression(history, proposal, workspace.explainer(base))
    pulls, url = services.promotion_pulls(workspace.console), ""
    with services.step.warn_on_error():
        if regression:
            url = pulls.withdraw(history, tip)
        else:
            url = pulls.sync(history, proposal, tip, base, redact=ledger.redact)
    issue = None
    with services.step.warn_on_error():
        if regression or ledger.had_regression or ledger.save_error:
            paths, ongoing = ledger.target.paths, ledger.had_regression
            issue = sync_regression_issue(
                services.github, paths, regression, ongoing=ongoing, warning=ledger.save_error
            )
    links = Links(services.context.url, url, f"{services.context.url}/issues/{issue}" if issue else "")
    paths, now = ledger.target.paths, workspace.clock()
    own = (one for target, one in workspace.spending.spent if target.paths == paths)
    ledger.news["spent"] = by_purpose([*services.repository.ci_recordings.spent(paths, now), *own])
    if services.context.event_name == "schedule":
        ledger.news["scheduled_on"] = now.date()
    for paths in ledger.set_regression(regression.summary if regression else "", links):
        with services.step.warn_on_error():
            services.pulls.close_others(PROMOTE, paths, "its target is gone")
            sync_regression_issue(services.github, paths, None)
    return outcome, url
