"""On a pull request: runs both lanes, and posts the comment."""

from contextlib import closing

from msgspec.structs import replace

from refbot.blame.blamer import blame_in_ci
from refbot.bot.events.lane_a import record_and_check
from refbot.bot.results import JobResult, OutcomeCollector
from refbot.bot.services import Services
from refbot.calibration.measure import calibrate_in_ci
from refbot.change.base_branch import BaseBranch
from refbot.change.ci_recording import RecordedCheck
from refbot.change.lane_b import against_base
from refbot.core.errors import RefbotError, UsageError
from refbot.github.comment import PullRequestComment
from refbot.github.events import Pull, login
from refbot.references.pull_request import PROMOTION_BRANCHES
from refbot.references.run_history import RunHistory
from refbot.report.build import build_report
from refbot.report.markdown.comment import comment
from refbot.report.model import ReportContext
from refbot.report.outcome import ChangeSummary, LaneResult, Outcome, Skipped, TargetOutcome
from refbot.store.references import read_acceptances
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
        outcome = Outcome([], workspace.clock(), [error])
    is_own = pull.is_from(services.context.repository)
    writes_report = services.context.event_name != "issue_comment"
    artifact = services.inputs.report_artifact if writes_report else ""
    context = ReportContext(is_own, f"origin/{pull.base.ref}", head, services.context.run_url, artifact)
    if not is_own:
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
    has_secrets = pull.is_from(services.context.repository) and not _is_dependabots(services, pull)
    results = OutcomeCollector(base, workspace.checkout.git)
    judged = []
    for target in targets:
        with results.noting_corrupt_files():
            recorded = record_and_check(services, workspace, target, base, has_secrets=has_secrets, unmerged=head)
            outcome = recorded.checked.outcome
            if outcome.reference is None or outcome.drift:
                with services.step.warn_on_error():
                    history = RunHistory.from_ledger(target, outcome.reference, base.ledger, workspace.clock())
                    outcome = replace(outcome, progress=history.progress())
            skipped = _why_skip_lane_b(services, pull, outcome.change, by_bot=head != pull.head.sha)
            skipped = recorded.on_hold or skipped
            live = Skipped(skipped) if skipped else _run_lane_b(services, workspace, recorded)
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
    return results.outcome(workspace.clock())


def _with_blame(
    services: Services, workspace: Workspace, base: BaseBranch, recorded: RecordedCheck, outcome: TargetOutcome
) -> TargetOutcome:
    """Add blame to the outcome."""
    if services.inputs.blame == "never" or services.shard:
        return outcome
    with services.step.warn_on_error():
        blame = blame_in_ci(recorded, base, workspace.ci_recorder(services.repository.remote))
        if blame:
            spent = workspace.spending.limit(recorded.checked.target)
            return replace(outcome, blame=blame, job_spend=(spent.calls, spent.cost()))
    return outcome


def _with_judge_changes(
    services: Services, workspace: Workspace, base: BaseBranch, recorded: RecordedCheck, outcome: TargetOutcome
) -> TargetOutcome:
    """Add to the outcome how each edited judge agrees with people, before and after."""
    if services.shard:
        return outcome
    with services.step.warn_on_error():
        changes = calibrate_in_ci(recorded, base, workspace.ci_recorder(services.repository.remote))
        if changes:
            spent = workspace.spending.limit(recorded.checked.target)
            return replace(outcome, judge_changes=changes, job_spend=(spent.calls, spent.cost()))
    return outcome


def _is_dependabots(services: Services, pull: Pull) -> bool:
    return "dependabot[bot]" in (services.context.actor, login(pull))


def _why_skip_lane_b(services: Services, pull: Pull, change: ChangeSummary, *, by_bot: bool) -> str | None:
    """Return why Lane B should not run, or None if it should. `by_bot` means that this job made the commit."""
    if services.live_is_off:
        return "turned off"
    if not pull.is_from(services.context.repository):
        return "a fork gets no secrets"
    if services.inputs.live == "always":
        return None
    if _is_dependabots(services, pull):
        return "Dependabot gets no secrets"
    if change.promoted and (by_bot or pull.head.ref.startswith(PROMOTION_BRANCHES)):
        return "the promotion brings its own live runs"
    if by_bot and change.acceptances:
        return "accepting makes no call"
    return None if change.touched else "nothing that it depends on changed"


def _run_lane_b(services: Services, workspace: Workspace, recorded: RecordedCheck) -> LaneResult | Skipped:
    target, paid = recorded.checked.target, recorded.paid
    runner, commit = workspace.live_runner, workspace.checkout.commit
    unavailable = workspace.providers.why_unavailable(target)
    if unavailable and not services.inputs.merge:
        return Skipped(unavailable)
    try:
        if services.shard:
            runner.run_shard(target, services.shard, 1, commit, services.shard_folder)
            return Skipped("")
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
