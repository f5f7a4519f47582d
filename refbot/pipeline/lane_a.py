"""Lane A: replays a target's recordings, and lets the gate decide."""

from dataclasses import dataclass

from refbot.core.gate.attribution import PreChangeState, needs_pre_change_run
from refbot.core.gate.decision import GateDecision, GateInput, decide
from refbot.core.outcome import LaneResult, TargetOutcome
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.change_analysis import analyse_change
from refbot.project.selection import Selection
from refbot.runner.evaluate import Evaluation, Evaluator
from refbot.runner.replies import ReplayOnly
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target


@dataclass(frozen=True)
class CheckedTarget:
    """The gate's result for a target, with the two runs that it rests on."""

    target: Target
    outcome: TargetOutcome
    run: Run
    run_before: Run | None  # Lane A at the merge base, if it was needed.


def check_target(target: Target, base: BaseBranch, evaluator: Evaluator, selection: Selection) -> CheckedTarget:
    """Score the target from its recordings, compare it with the base branch's reference, and decide."""
    reference = base.reference(target.paths)
    drift = base.drift(target.paths, reference)
    replies = ReplayOnly(RecordingStore(base.head.files).load(target.paths))
    now = evaluator.evaluate(target, replies, reference, cases=selection.case_ids(target))
    change = analyse_change(base, target, reference, now.run)

    before = None
    if change.touched or needs_pre_change_run(now.comparison):
        before = replay_merge_base(target, base, reference, evaluator, selection)
    if change.adopting:
        outcome = TargetOutcome(target.paths, GateDecision(), change=change)
    else:
        state = pre_change_state(before, reference, edits_program=change.edits_program)
        decision = decide(
            GateInput(now.run, now.comparison, state, bool(drift), change.invalid_promotion, bool(change.accepted))
        )
        lane = LaneResult(now.run, now.comparison, decision)
        outcome = TargetOutcome(target.paths, decision, reference, drift, recorded=lane, change=change)
    return CheckedTarget(target, outcome, now.run, before.run if before else None)


def replay_merge_base(
    target: Target, base: BaseBranch, reference: Reference | None, evaluator: Evaluator, selection: Selection
) -> Evaluation | None:
    """Run Lane A as it was before the change, against the same reference. Return None if the target is new."""
    earlier = base.target_before_change(target, reference)
    if earlier is None or base.merge_base is None:
        return None
    replies = ReplayOnly(RecordingStore(base.merge_base).load(earlier.paths, salvage=True))
    return evaluator.evaluate(earlier, replies, reference, cases=selection.case_ids(earlier))


def pre_change_state(
    before: Evaluation | None, reference: Reference | None, *, edits_program: bool
) -> PreChangeState | None:
    """Return what the gate should take as the state before the change."""
    if before:
        return PreChangeState(before.run, before.comparison, edits_program)
    return PreChangeState(reference) if reference else None
