"""Lane A: replays a target's recordings, and lets the gate decide."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.gate.decision import GateDecision
from refbot.core.gate.inputs import needs_pre_change_run
from refbot.core.outcome import CiRecordingResult, LaneResult, TargetOutcome
from refbot.core.records.reference import Reference
from refbot.core.records.replies import Recording
from refbot.core.targets import CommandTarget
from refbot.pipeline.base_branch import BaseBranch, ci_lookup
from refbot.pipeline.change_analysis import analyse_change
from refbot.pipeline.change_judge import ChangeJudge, JudgedChange, OpenReplies
from refbot.project.selection import Selection
from refbot.runner.evaluate import Evaluation, Evaluator, ProgressDisplay
from refbot.runner.replies import Key, ReplayOnly, Replies
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target
from refbot.suite.versions import reference_under_todays_names


class CheckedTarget(Struct, frozen=True):
    """The gate's result for a target, with the evaluations and replies that it rests on."""

    target: Target
    outcome: TargetOutcome
    now: Evaluation
    replies: Replies
    judged: JudgedChange

    @property
    def missed(self) -> dict[Key, str]:
        """The requests that Lane A asked for and that are not recorded, each with its address."""
        return {key: address for one in (self.replies, *self.judged.sources) for key, address in one.missed.items()}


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
    stored = base.stored_reference(target.paths)
    reference, drift = reference_under_todays_names(stored, target), base.drift(target.paths, stored)
    recorded = RecordingStore(base.head.files).load(target.paths) if recorded is None else recorded
    replies = open_replies(recorded)
    now = evaluator.evaluate(target, replies, reference, cases=selection.case_ids(target), progress=progress)
    change = analyse_change(base, target, stored, now.run)

    judge = ChangeJudge(base, evaluator, selection, open_replies, recorded)
    needs_base = change.touched or needs_pre_change_run(now.comparison) or _code_may_differ(target, reference, replies)
    judged = judge.judge(target, reference, change, now, stale=bool(drift), needs_base=needs_base)
    warnings = judged.warnings
    outcome = TargetOutcome(
        target.paths,
        GateDecision(),
        change=replace(change, touched=change.touched or judged.app_changed),
        warnings=("bypasses proxy", *warnings) if now.bypasses_proxy else warnings,
        ci_recording=CiRecordingResult(replies.looked_up),
    )
    if not change.adopting:
        lane = LaneResult(now.run, now.comparison, judged.decision, now.samples)
        outcome = replace(
            outcome,
            decision=judged.decision,
            reference=reference,
            drift=drift,
            recorded=lane,
            suite_changes=judged.suite_changes,
        )
    return CheckedTarget(target, outcome, now, replies, judged)


def _code_may_differ(target: Target, reference: Reference | None, replies: Replies) -> bool:
    """Return True if the application's code could have changed in a way that only running the base branch shows."""
    if not isinstance(target.spec, CommandTarget):
        return False
    unpromoted = reference is not None and not reference.setup.matches(target.setup)
    return unpromoted or replies.looked_up or replies.can_call or bool(target.spec.ignore)
