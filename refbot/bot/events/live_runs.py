"""Decides how many live runs a job on the default branch makes, and makes them."""

from collections.abc import Sequence

from msgspec.structs import replace

from refbot.bot.services import Services
from refbot.change.ci_recording import RecordedCheck
from refbot.change.lane_b import judge_stored_run, representative_run
from refbot.change.sample import cases_for_night, sample_reference
from refbot.core.records.replies import Recording
from refbot.references.ledger_updates import TargetLedger, collect_runs
from refbot.report import formatting
from refbot.report.outcome import LaneResult, Skipped, TargetOutcome
from refbot.store.runs import StoredRun
from refbot.verdict.gate.scores import slack_of
from refbot.workspace import Workspace


def _planned_runs(services: Services, ledger: TargetLedger, *, is_touched: bool) -> int:
    inputs, event, history = services.inputs, services.context.event_name, ledger.history
    if inputs.runs is not None:
        return inputs.runs
    if event == "push":
        return max(ledger.runs_needed() if is_touched and ledger.reference is None else 0, inputs.live == "always")
    is_due = event != "schedule" or ledger.had_regression or history.now >= history.due_at()
    return max(1, ledger.runs_needed()) if is_due else 1


def run_lane_b(
    services: Services, workspace: Workspace, ledger: TargetLedger, recorded: RecordedCheck, *, is_touched: bool
) -> TargetOutcome:
    """Make the live runs that are due, store them, and return the outcome with their result."""
    target, runner, commit = ledger.target, workspace.live_runner, workspace.checkout.commit
    outcome, paid = replace(recorded.checked.outcome, progress=ledger.history.progress()), recorded.paid
    if services.live_is_off:
        return outcome.with_live(Skipped("turned off"))
    planned = int(_planned_runs(services, ledger, is_touched=is_touched))
    if not planned:
        return outcome.with_live(Skipped("the scheduled job makes the runs"))
    unavailable = workspace.providers.why_unavailable(target)
    if unavailable and not services.inputs.merge:
        services.step.warn(f"{formatting.title(target.setup.slot)} gets no live run: {unavailable}.")
        return outcome.with_live(Skipped(unavailable))
    if services.shard:
        runner.run_shard(target, services.shard, planned, commit, services.shard_folder)
        return outcome
    cases = cases_for_night(recorded.checked.now.run, workspace.clock().date()) if _is_quiet(services, ledger) else []
    if cases and ledger.reference:
        sample, agrees = sample_reference(runner, target, ledger.reference, cases)
        if agrees:
            ledger.add_run(StoredRun.of(sample.lane.run, []))
            return replace(outcome, live=sample.lane, drift=ledger.history.drift)
        workspace.console.log("These cases differ from the reference, so all of them are asked.")
        paid = sample.replies
    made = _collect(services, workspace, ledger, planned, paid)
    return replace(outcome, live=made, drift=ledger.history.drift, progress=ledger.history.progress())


def _is_quiet(services: Services, ledger: TargetLedger) -> bool:
    """Return True if this is a scheduled job that only has to see whether the provider has changed."""
    inputs = services.inputs
    is_routine = services.context.event_name == "schedule" and inputs.runs is None and inputs.live != "always"
    return is_routine and not (inputs.merge or ledger.runs_are_for_candidate or ledger.had_regression)


def _collect(
    services: Services, workspace: Workspace, ledger: TargetLedger, planned: int, paid: Sequence[Recording]
) -> LaneResult:
    """Make and store the runs, and return the one that stands for them. A sign of a fall completes the candidate."""
    target, runner, step, is_asked_for = ledger.target, workspace.live_runner, services.step, services.inputs.runs
    prepaid = services.prepaid_with(target, workspace.checkout.commit, paid)
    completes = is_asked_for is None and planned >= ledger.runs_needed() > 0
    was_compared = not ledger.runs_are_for_candidate
    shown = representative_run(collect_runs(ledger, runner, step, planned, prepaid, until_ready=completes, paid=paid))
    # The run may have found drift, and it is compared with any reference that this push brought.
    history = ledger.history
    about = {"stored_scores_advise": bool(history.drift), "acceptances": list(history.acceptances.values())}
    lane = judge_stored_run(target, ledger.reference, shown.run, **about)
    may_go_on = services.context.event_name == "schedule" and is_asked_for is None and not (prepaid or completes)
    if may_go_on and not was_compared and ledger.runs_needed() and _looks_fallen(lane):
        collect_runs(ledger, runner, step, ledger.runs_needed(), None, until_ready=True)
    return replace(lane, samples=shown.samples)


def _looks_fallen(lane: LaneResult) -> bool:
    """Return True if the main figure has fallen twice as far as the smallest fall that the suite can detect."""
    moves = lane.comparison.movements[:1] if lane.comparison else ()
    return any((one.before.value or 0) - (one.after.value or 0) >= 2 * slack_of(lane.comparison) for one in moves)
