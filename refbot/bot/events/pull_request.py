"""On a pull request: runs both lanes, and posts the comment."""

from contextlib import closing

from msgspec.structs import replace

from refbot.blame.blamer import blame_in_ci
from refbot.bot.events.lane_a import record_and_check
from refbot.bot.results import JobResult, OutcomeCollector
from refbot.bot.services import Services
from refbot.calibration.measure import calibrate_in_ci
from refbot.change.base_branch import BaseBranch
from refbot.change.bot_pulls import branch_starts
from refbot.change.ci_recording import RecordedCheck
from refbot.change.lane_a import CheckedTarget
from refbot.change.lane_b import against_base
from refbot.change.sample import cases_to_witness, sample_lane_a
from refbot.core.errors import RefbotError, UsageError
from refbot.core.targets import ModelTarget
from refbot.github.comment import PullRequestComment
from refbot.github.events import Pull
from refbot.migration.pull_request import MIGRATE
from refbot.references.pull_request import PROMOTE
from refbot.references.run_history import RunHistory
from refbot.report.build import build_report
from refbot.report.markdown.comment import comment
from refbot.report.model import ReportContext
from refbot.report.outcome import ChangeSummary, LaneResult, Outcome, Skipped, TargetOutcome
from refbot.store.recordings import RecordingStore
from refbot.store.references import read_acceptances
from refbot.verdict.gate.decision import GateDecision
from refbot.workspace import Workspace


def on_pull_request_target(services: Services, workspace: Workspace, pull: Pull) -> JobResult:
    """Judge a pull request from a job that has the secrets and has checked out the base branch."""
    if not pull.is_from(services.context.repository):
        raise UsageError(
            "refbot does not run a fork's suite under `pull_request_target`, which would hand it your secrets. "
            "Use `on: pull_request`."
        )
    with closing(workspace.on_checkout(services.repository.checkout_of(pull.head.sha, workspace.checkout))) as on_pull:
        return on_pull_request(services, on_pull, pull, pull.head.sha)


def on_pull_request(services: Services, workspace: Workspace, pull: Pull, head: str) -> JobResult:
    """Judge the pull request at the commit `head`, and bring its comment up to date."""
    try:
        outcome = _judge(services, workspace, pull, head)
    except RefbotError as error:  # An earlier green comment must not stay.
        outcome = Outcome([], workspace.clock(), [error], workspace.spending.total())
    is_own = pull.is_from(services.context.repository)
    artifact = "" if services.is_command else services.inputs.report_artifact
    context = ReportContext(is_own, f"origin/{pull.base.ref}", head, services.context.run_url, artifact)
    if not (is_own or services.is_command):
        workspace.console.log("A fork's token cannot comment, so the report is in the step summary.")
    elif not services.shard:
        report = build_report(outcome, context)
        with services.step.warn_on_error():
            PullRequestComment(services.github, pull.number, services.inputs.step).upsert(
                comment(report), services.context.run_id, head, workspace.clock(), create=report.has_news
            )
    return JobResult(outcome, context)


def _judge(services: Services, workspace: Workspace, pull: Pull, head: str) -> Outcome:
    base = services.repository.base_branch(pull.base.ref, head, workspace.checkout, workspace.suites)
    targets = workspace.selection.targets(workspace.suites)
    has_secrets = pull.is_from(services.context.repository) or services.is_command
    results = OutcomeCollector(base, workspace.checkout.git)
    judged = []
    for target in targets:
        with results.noting_corrupt_files():
            waits = services.is_on_request if has_secrets else isinstance(target.spec, ModelTarget)
            recorded = record_and_check(
                services, workspace, target, base, has_secrets=has_secrets, unmerged=head, waits_for_request=waits
            )
            if pull.head.ref.startswith(branch_starts(MIGRATE)) and not recorded.paid:
                recorded = replace(recorded, may_call=False, on_hold="the bot made these replies live")
            outcome = recorded.checked.outcome
            if outcome.reference is None or outcome.drift:
                with services.step.warn_on_error():
                    history = RunHistory.from_ledger(target, outcome.reference, base.ledger, workspace.clock())
                    outcome = replace(outcome, progress=history.progress())
            skipped = _why_skip_lane_b(services, pull, outcome.change, by_bot=head != pull.head.sha)
            skipped = recorded.on_hold or skipped
            with workspace.spending.spent_on(target, "changes"):
                live = Skipped(skipped) if skipped else _run_lane_b(services, workspace, base, recorded)
            judged.append((recorded, outcome.with_live(live)))
    calibrated = set()  # A suite's targets share its judges.
    for recorded, outcome in judged:  # What only explains goes last, so that a spending limit cuts it first.
        if head != pull.head.sha and outcome.change.acceptances:  # Accepting makes no call.
            recorded = replace(recorded, may_call=False)
        outcome = _with_blame(services, workspace, base, recorded, outcome)
        if recorded.checked.target.suite.path not in calibrated:
            calibrated.add(recorded.checked.target.suite.path)
            outcome = _with_judge_changes(services, workspace, base, recorded, outcome)
        results.add(workspace.explainer(base).explain_checked(recorded.checked, outcome))
    return results.outcome(workspace)


def _with_blame(
    services: Services, workspace: Workspace, base: BaseBranch, recorded: RecordedCheck, outcome: TargetOutcome
) -> TargetOutcome:
    """Add blame to the outcome."""
    if services.inputs.blame == "never" or services.shard:
        return outcome
    with services.step.warn_on_error(), workspace.spending.spent_on(recorded.checked.target, "blame"):
        return replace(outcome, blame=blame_in_ci(recorded, base, workspace.ci_recorder(services.repository.remote)))
    return outcome


def _with_judge_changes(
    services: Services, workspace: Workspace, base: BaseBranch, recorded: RecordedCheck, outcome: TargetOutcome
) -> TargetOutcome:
    """Add to the outcome how each edited judge agrees with people, before and after."""
    if services.shard:
        return outcome
    with services.step.warn_on_error(), workspace.spending.spent_on(recorded.checked.target, "judges"):
        changes = calibrate_in_ci(recorded, base, workspace.ci_recorder(services.repository.remote))
        return replace(outcome, judge_changes=changes)
    return outcome


def _why_skip_lane_b(services: Services, pull: Pull, change: ChangeSummary, *, by_bot: bool) -> str | None:
    """Return why Lane B should not run, or None if it should. `by_bot` means that this job made the commit."""
    if services.live_is_off:
        return "turned off"
    if not (pull.is_from(services.context.repository) or services.is_command):
        return "a fork gets no secrets"
    if services.is_on_request:
        return "it runs on request"
    if services.inputs.live == "always":
        return None
    if change.promoted and (by_bot or pull.head.ref.startswith(branch_starts(PROMOTE))):
        return "the promotion brings its own live runs"
    if by_bot and change.acceptances:
        return "accepting makes no call"
    return None if change.touched else "nothing that it depends on changed"


def _needs_whole_run(services: Services, base: BaseBranch, checked: CheckedTarget) -> bool:
    """Return True if a sample will not do, as for replies that a person recorded or for a check of latency."""
    target, start = checked.target, base.merge_base
    if services.inputs.live == "always" or services.inputs.merge or checked.now.run.errors:
        return True
    if target.setup.checks_latency:
        return True
    if checked.judged.app_changed and getattr(target.spec, "ignore", None):
        return True  # Lane A cannot see an edit inside the ignored text.
    return start is None or not RecordingStore(base.head.files).same_in(start, target.paths)


def _run_lane_b(
    services: Services, workspace: Workspace, base: BaseBranch, recorded: RecordedCheck
) -> LaneResult | Skipped:
    target, paid = recorded.checked.target, recorded.paid
    runner, commit = workspace.live_runner, workspace.checkout.commit
    unavailable = workspace.providers.why_unavailable(target)
    if unavailable and not services.inputs.merge:
        return Skipped(unavailable)
    try:
        if services.shard:
            runner.run_shard(target, services.shard, 1, commit, services.shard_folder)
            return Skipped("")
        checked = recorded.checked
        if not _needs_whole_run(services, base, checked) and (cases := cases_to_witness(checked, paid, commit)):
            sample, agrees = sample_lane_a(runner, checked, cases, paid)
            if agrees:
                of_scores = checked.outcome.decision.verdict_of_scores
                return replace(sample.lane, decision=GateDecision(verdict_of_scores=of_scores))
            paid = [*paid, *sample.replies]
        accepted = list(read_acceptances(workspace.checkout.files, target.paths).values())
        stale, prepaid = bool(recorded.checked.outcome.drift), services.prepaid_with(target, commit, paid)
        decide_on = against_base(recorded.checked, stored_scores_advise=stale, acceptances=accepted)
        with (
            runner.merged_runs(target, decide_on, prepaid)
            if prepaid
            else runner.runs(target, decide_on, 1, paid=paid) as runs
        ):
            return next(runs).lane
    except RefbotError as error:
        services.step.warn(str(error))
        return Skipped(str(error).removesuffix("."))
