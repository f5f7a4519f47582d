"""Lane A: replays a target's recordings, and lets the gate decide."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.analysis import analyse_change
from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.base_side import score_lines
from refbot.change.judge import ChangeJudge, JudgedChange
from refbot.change.suites import Selection
from refbot.core.records.replies import Recording
from refbot.replies.evaluate import Evaluation, Evaluator, ProgressDisplay
from refbot.replies.store import Key, ReplyStore
from refbot.report.outcome import CiRecordingResult, LaneResult, TargetOutcome
from refbot.suite.model import Target
from refbot.verdict.gate.decision import GateDecision


class CheckedTarget(Struct, frozen=True):
    """The gate's result for a target, with the evaluations and replies that it rests on."""

    target: Target
    outcome: TargetOutcome
    now: Evaluation
    judged: JudgedChange

    @property
    def missed(self) -> set[Key]:
        """The requests that Lane A asked for and that are not recorded."""
        return self.now.replies.missed.union(*(one.missed for one in self.judged.sources))

    def recordings(self) -> list[Recording]:
        """Return what must be committed for this result to be replayed."""
        return [*self.judged.further_replies(), *self.now.replies.used, *score_lines(self.now.run)]


def check_target(
    target: Target,
    base: BaseBranch,
    evaluator: Evaluator,
    selection: Selection,
    store: ReplyStore | None = None,
    *,
    recorded: Sequence[Recording] | None = None,
    progress: ProgressDisplay | None = None,
) -> CheckedTarget:
    """Score the target from its recordings, compare it with the base branch, and decide.

    By default nothing is called: the committed recordings are read first, and then those that CI made.
    Recording passes a store that may call, and so gets exactly the replies that this function needs.
    """
    store = store or ReplyStore(ci_lookup(base.ci_recordings))
    stored = base.stored_reference(target.paths)
    reference, drift = base.under_todays_names(stored, target), base.drift(target.paths, stored)
    recorded = base.recordings(target) if recorded is None else recorded
    now = evaluator.evaluate(target, store.open(recorded), cases=selection.case_ids(target), progress=progress)
    change = analyse_change(base, target, stored, now.run)
    judged = ChangeJudge(base, evaluator, selection, target, reference, change, now, progress).judge(stale=bool(drift))
    # Once CI holds the base branch's replies, the gate is on.
    adopting = change.adopting and not (judged.before and not judged.before.run.errors)
    outcome = TargetOutcome(
        target.paths,
        GateDecision(),
        change=replace(change, touched=change.touched or judged.app_changed, adopting=adopting),
        retirements=base.retirements(target),
        warning=judged.warning,
        ci_recording=CiRecordingResult(store.looked_up),
    )
    if not adopting:
        outcome = replace(
            outcome,
            decision=judged.decision,
            reference=reference,
            drift=drift,
            recorded=LaneResult(now.run, judged.decision, now.samples),
            suite_changes=judged.suite_changes,
        )
    return CheckedTarget(target, outcome, now, judged)
