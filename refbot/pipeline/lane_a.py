"""Lane A: replays a target's recordings, and lets the gate decide."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from refbot.core.gate.decision import GateDecision, decide
from refbot.core.gate.inputs import PreChangeState, needs_pre_change_run
from refbot.core.outcome import ChangeSummary, CiRecordingResult, LaneResult, TargetOutcome
from refbot.core.records.reference import Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run
from refbot.core.systems import sends_other_prompts, system_changed
from refbot.core.trade import AskableRun, find_trade
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.change_analysis import analyse_change
from refbot.project.selection import Selection
from refbot.runner.evaluate import Evaluation, Evaluator, ProgressDisplay, false_alarm_share
from refbot.runner.replies import Key, Lookup, ReplayOnly, Replies
from refbot.store.ci_recordings import CiRecordings, IsFresh
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target

OpenReplies = Callable[[Iterable[Recording]], Replies]
"""Takes the committed recordings of a revision, and returns the source of its replies."""


@dataclass(frozen=True)
class CheckedTarget:
    """The gate's result for a target, with the two evaluations that it rests on."""

    target: Target
    outcome: TargetOutcome
    now: Evaluation
    replies: Replies
    before: Evaluation | None  # Lane A at the merge base, if it was needed.
    replies_before: Replies | None

    @property
    def missed(self) -> bool:
        """Whether any reply was asked for and is not recorded."""
        return self.replies.missed or bool(self.replies_before and self.replies_before.missed)


def ci_lookup(recordings: CiRecordings, is_fresh: IsFresh | None = None, batches: set[str] | None = None) -> Lookup:
    """Return a lookup of the replies that CI recorded. It adds the files that it reads from to `batches`."""

    def lookup(address: str, key: Key) -> Recording | None:
        found = recordings.find(address, *key[1:])
        if found is None or (is_fresh and not is_fresh(address, found)):
            return None
        if batches is not None:
            batches.add(found.batch)
        return found.recording

    return lookup


def check_target(
    target: Target,
    base: BaseBranch,
    evaluator: Evaluator,
    selection: Selection,
    open_replies: OpenReplies | None = None,
    *,
    recorded: Sequence[Recording] | None = None,
    progress: ProgressDisplay | None = None,
) -> CheckedTarget:
    """Score the target from its recordings, compare it with the base branch's reference, and decide.

    By default nothing is called: the committed recordings are read first, and then those that CI made.
    Recording passes its own `open_replies`, and so gets exactly the replies that this function needs.
    """
    open_replies = open_replies or partial(ReplayOnly, lookup=ci_lookup(base.ci_recordings))
    reference = base.reference(target.paths)
    drift = base.drift(target.paths, reference)
    recorded = RecordingStore(base.head.files).load(target.paths) if recorded is None else recorded
    replies = open_replies(recorded)
    now = evaluator.evaluate(target, replies, reference, cases=selection.case_ids(target), progress=progress)
    change = analyse_change(base, target, reference, now.run)

    before, replies_before = None, None
    # An application's code can change what it asks without changing a file that refbot knows.
    may_ask_otherwise = target.setup.runs_program and (
        replies.looked_up or replies.can_call or not _is_promoted(now, reference)
    )
    if change.touched or may_ask_otherwise or needs_pre_change_run(now.comparison):
        before, replies_before = replay_merge_base(
            target, base, reference, evaluator, selection, open_replies, recorded
        )
    if before and may_ask_otherwise and system_changed(before.run, now.run):
        change = replace(change, touched=True)
    outcome = TargetOutcome(
        target.paths, GateDecision(), change=change, ci_recording=CiRecordingResult(replies.looked_up)
    )
    if not change.adopting:
        decision = decide_on_change(target, reference, change, now, before, stale=bool(drift))
        lane = LaneResult(now.run, now.comparison, decision)
        outcome = replace(outcome, decision=decision, reference=reference, drift=drift, recorded=lane)
    return CheckedTarget(target, outcome, now, replies, before, replies_before)


def _is_promoted(now: Evaluation, reference: Reference | None) -> bool:
    """Return False if the reference lacks some of today's cases or checks, so that only the base branch guards them."""
    return reference is None or reference.setup.matches(now.run.setup)


def replay_merge_base(
    target: Target,
    base: BaseBranch,
    reference: Reference | None,
    evaluator: Evaluator,
    selection: Selection,
    open_replies: OpenReplies,
    recorded: Iterable[Recording] = (),
) -> tuple[Evaluation, Replies] | tuple[None, None]:
    """Run Lane A as it was before the change, against the same reference. Return None twice if the target is new.

    `recorded` are the change's own recordings, which may hold second looks at the base branch's system.
    """
    earlier = base.target_before_change(target, reference)
    if earlier is None or base.merge_base is None:
        return None, None
    replies = open_replies([*recorded, *RecordingStore(base.merge_base).load(earlier.paths, salvage=True)])
    cases = selection.case_ids(earlier)
    return evaluator.evaluate(earlier, replies, reference, cases=cases, repeat_floors=False), replies


def decide_on_change(
    target: Target,
    reference: Reference | None,
    change: ChangeSummary,
    now: Evaluation,
    before: Evaluation | None,
    *,
    stale: bool = False,
) -> GateDecision:
    """Find what the change fixed and broke, and let the gate decide."""
    state, trade = None, None
    if reference and now.comparison:
        state = (
            PreChangeState(before.run, before.comparison, change.edits_program) if before else PreChangeState(reference)
        )
        if _needs_trade(reference, change, now.run, before.run if before else None):
            old = AskableRun(before.run, before.look) if before else None
            trade = find_trade(reference, now.comparison, AskableRun(now.run, now.look), old, false_alarm_share(target))
    return decide(
        now.gate_input(
            before=state,
            trade=trade,
            stale=stale,
            invalid_promotion=change.invalid_promotion,
            accepted=bool(change.promoted and change.promoted.accepted),
            is_promotion=bool(change.promoted),
            acceptances=list(change.acceptances.values()),
        )
    )


def looks_beyond_merge_base(base: BaseBranch, target: Target, replies_before: Replies | None) -> list[Recording]:
    """Return the replies of the base branch's system that Lane A used and that the merge base does not hold."""
    if replies_before is None or base.merge_base is None:
        return []
    paths = base.paths_on_base(target.paths)
    held = {(one.request, one.draw) for one in RecordingStore(base.merge_base).load(paths, salvage=True)}
    return [one for one in replies_before.used if one.draw > 0 and (one.request, one.draw) not in held]


def _needs_trade(reference: Reference, change: ChangeSummary, run: Run, before: Run | None) -> bool:
    if before is None:
        return change.touched and sends_other_prompts(reference, run)
    # A promotion alone only replaces one draw of the base branch's system with another.
    return not change.promoted or change.edits_program or sends_other_prompts(before, run)
