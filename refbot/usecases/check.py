"""`refbot check`: Lane A, and the gate."""

from collections.abc import Callable

from refbot.core.gate import GateInput, PreChangeState, may_hold_a_loss
from refbot.core.outcome import LaneResult, Outcome, TargetOutcome
from refbot.core.records.reference import Reference
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.change_analysis import edits_the_program, is_adopting, rerouting, to_the_reference, touches
from refbot.pipeline.explanation import explained
from refbot.pipeline.removed_targets import orphans
from refbot.store import recordings
from refbot.store.formats import CorruptFileError
from refbot.suite.model import Target
from refbot.usecases import lanes
from refbot.usecases.job import Job

LaneB = Callable[[Target, TargetOutcome], TargetOutcome]


def check(job: Job, base: BaseBranch, lane_b: LaneB = lambda _, outcome: outcome, *, gather: bool = False) -> Outcome:
    """With `gather`, a suite that cannot be run is part of the outcome, and the others still are judged."""
    targets = job.targets(despite_problems=gather)
    outcomes, problems = orphans(job, base), job.problems
    for target in targets:
        try:
            outcomes.append(_check(job, base, target, lane_b))
        except CorruptFileError as error:
            if not gather:
                raise
            problems.append((str(error), error.exit_code))
    return Outcome(outcomes, job.clock(), problems)


def _check(job: Job, base: BaseBranch, target: Target, lane_b: LaneB) -> TargetOutcome:
    place = target.paths
    reference = base.reference(place)
    drift = base.drift(place, reference)
    lane = lanes.replay(job, target, recordings.read(job.files, place), reference, job.only(target))
    tampering, promoted = to_the_reference(base, place, reference, lane.run)
    adopting = is_adopting(base, place, reference, lane.run)

    earlier = base.earlier(
        base.home(place), target.setup.suite_file, *[reference.setup.suite_file] if reference else []
    )
    rerouted = rerouting(earlier, target) if base.fork else []
    touched = bool(rerouted) or touches(base, earlier, target, lane.run, adopting)
    before = lane_before(job, base, earlier, reference) if touched or may_hold_a_loss(lane.comparison) else None

    facts = GateInput(
        place.slot,
        before=stood(base, target, before, reference),
        stale=bool(drift),
        tampering=tampering,
        accepted=promoted.accepted if promoted else None,
        adopting=adopting,
    )
    lane = lanes.judged(lane, facts, redact=job.redacts(target))
    outcome = TargetOutcome(
        paths=place,
        suite_path=job.typed(target.suite.path),
        reference=reference,
        drift=drift,
        recorded=None if adopting else lane,
        findings=lane.findings,
        adopting=adopting,
        promoted=promoted,
        rerouted=rerouted,
        touched=touched,
    )
    return explained(job, base, target, lane_b(target, outcome), before, lane)


def lane_before(job: Job, base: BaseBranch, earlier: Target | None, reference: Reference | None) -> LaneResult | None:
    """Lane A as it was before this change, against the same reference."""
    if not (earlier and base.fork):
        return None
    held = recordings.read(base.fork, earlier.paths, salvage=True)
    return lanes.replay(job, earlier, held, reference, job.only(earlier))


def stood(
    base: BaseBranch, target: Target, before: LaneResult | None, reference: Reference | None
) -> PreChangeState | None:
    if before is None:
        return PreChangeState(reference) if reference else None
    return PreChangeState(before.run, before.comparison, edits_the_program(base, target))
