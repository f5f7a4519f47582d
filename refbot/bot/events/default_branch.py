"""On the default branch: stores live runs in the ledger, and proposes a promotion when enough of them qualify."""

from collections.abc import Sequence

from msgspec.structs import replace

from refbot.bot.events.lane_a import record_and_check
from refbot.bot.results import JobResult, OutcomeCollector
from refbot.bot.services import Services
from refbot.change.base_side import score_lines
from refbot.change.judge import is_as_in_reference
from refbot.change.lane_b import judge_stored_run, representative_run
from refbot.change.suites import LoadedSuites
from refbot.core.paths import TargetPaths
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run, TargetId
from refbot.core.records.status import Links
from refbot.git.remote import Remote
from refbot.git.repository import CommitFiles, GitError, same_file
from refbot.github.events import Event
from refbot.github.settings import Inputs
from refbot.references.ledger_updates import TargetLedger, collect_runs
from refbot.references.proposals import Proposer
from refbot.references.regression_issue import find_regression, sync_regression_issue
from refbot.replies.console import Console
from refbot.report import formatting
from refbot.report.model import ReportContext
from refbot.report.outcome import Skipped, TargetOutcome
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
                if not recorded.on_hold:
                    outcome = _run_lane_b(services, workspace, ledger, outcome, recorded.paid)
                if not services.shard and (url := _sync_pull_and_issue(services, workspace, ledger)):
                    promotions[target.setup.slot] = url
            results.add(workspace.explainer(base).explain_checked(checked, outcome))
    # Unless every target was replayed in full, it is not known which of the stored replies this branch needs.
    if len(replayed) == len(targets) and not services.shard:
        with services.step.warn_on_error():
            pin_and_prune(repository.remote, replayed, scores, checkout.commit, workspace.clock())
    context = ReportContext(commit=checkout.commit, promotions=promotions)
    return JobResult(results.outcome(workspace.clock()), context, next(iter(promotions.values()), ""))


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


def _planned_runs(inputs: Inputs, event_name: str, ledger: TargetLedger) -> int:
    if inputs.runs is not None:
        return inputs.runs
    routine = 1 if event_name != "push" or inputs.live == "always" else 0
    return max(ledger.runs_needed(), routine)


def _run_lane_b(
    services: Services, workspace: Workspace, ledger: TargetLedger, outcome: TargetOutcome, paid: Sequence[Recording]
) -> TargetOutcome:
    """Make the live runs that are due, store them, and return the outcome with their result."""
    target, runner, commit = ledger.target, workspace.live_runner, workspace.checkout.commit
    outcome = replace(outcome, progress=ledger.history.progress())
    if services.live_is_off:
        return outcome.with_live(Skipped("turned off"))
    planned = _planned_runs(services.inputs, services.context.event_name, ledger)
    if not planned:
        return outcome.with_live(Skipped("no candidate needs a run"))
    unavailable = workspace.providers.why_unavailable(target)
    if unavailable and not services.inputs.merge:
        services.step.warn(f"{formatting.title(target.setup.slot)} gets no live run: {unavailable}.")
        return outcome.with_live(Skipped(unavailable))
    if services.shard:
        runner.run_shard(target, services.shard, planned, commit, services.shard_folder)
        return outcome
    prepaid = services.prepaid_with(target, commit, paid)
    made = collect_runs(
        ledger, runner, services.step, planned, prepaid, until_ready=services.inputs.runs is None, paid=paid
    )
    shown, history = representative_run(made), ledger.history
    # The run may have found drift, and it was compared with any reference that this push brought.
    about = {"stored_scores_advise": bool(history.drift), "acceptances": list(history.acceptances.values())}
    live = replace(judge_stored_run(target, outcome.reference, shown.run, **about), samples=shown.samples)
    return replace(outcome, live=live, drift=history.drift, progress=history.progress())


def _sync_pull_and_issue(services: Services, workspace: Workspace, ledger: TargetLedger) -> str:
    """Bring the promotion pull request, the issue and the References page in line with the ledger.

    Return the address of the open pull request, or "" if there is none.
    """
    tip = ledger.tip_if_unchanged(services.default_branch)
    if tip is None:
        workspace.console.log("The default branch has moved on, so promotion is left to the newer job.")
        return ""
    base = services.repository.base_at(tip, workspace.suites)
    history, candidate, proposal = ledger.history, ledger.candidate(), None
    if history.wants_candidate and candidate.ready:
        proposal = Proposer.of(workspace, base).from_runs(history, candidate, None)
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
    for paths in ledger.set_regression(regression.summary if regression else "", links):
        with services.step.warn_on_error():
            pulls.close_others(paths, "its target is gone")
            sync_regression_issue(services.github, paths, None)
    return url
