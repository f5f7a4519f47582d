"""`refbot check`: Lane A, and the gate."""

from collections.abc import Callable

from refbot.core.gate import Before, Facts, may_hold_a_loss
from refbot.core.outcome import Lane, Outcome, TargetOutcome
from refbot.core.reference import Reference
from refbot.core.suite import Target
from refbot.store import recordings
from refbot.store.formats import Damaged
from refbot.workflows import change, lanes
from refbot.workflows.base import Base
from refbot.workflows.explain import explained
from refbot.workflows.job import Job
from refbot.workflows.orphans import orphans

LaneB = Callable[[Target, TargetOutcome], TargetOutcome]


def check(job: Job, base: Base, lane_b: LaneB = lambda _, outcome: outcome, *, gather: bool = False) -> Outcome:
    """With `gather`, a suite that cannot be run is part of the outcome, and the others still are judged."""
    targets = job.targets(despite_problems=gather)
    outcomes, problems = orphans(job, base), job.problems
    for target in targets:
        try:
            outcomes.append(_check(job, base, target, lane_b))
        except Damaged as error:
            if not gather:
                raise
            problems.append((str(error), error.exit_code))
    return Outcome(outcomes, job.clock(), problems)


def _check(job: Job, base: Base, target: Target, lane_b: LaneB) -> TargetOutcome:
    place = target.place
    reference = base.reference(place)
    drift = base.drift(place, reference)
    lane = lanes.replay(job, target, recordings.read(job.files, place), reference, job.only(target))
    tampering, promoted = change.to_the_reference(base, place, reference, lane.run)
    adopting = change.is_adopting(base, place, reference, lane.run)

    earlier = base.earlier(
        base.home(place), target.setup.suite_file, *[reference.setup.suite_file] if reference else []
    )
    rerouted = change.rerouting(earlier, target) if base.fork else []
    touched = bool(rerouted) or change.touches(base, earlier, target, lane.run, adopting)
    before = lane_before(job, base, earlier, reference) if touched or may_hold_a_loss(lane.comparison) else None

    facts = Facts(
        place.slot,
        before=stood(base, target, before, reference),
        stale=bool(drift),
        tampering=tampering,
        accepted=promoted.accepted if promoted else None,
        adopting=adopting,
    )
    lane = lanes.judged(lane, facts, redact=job.redacts(target))
    outcome = TargetOutcome(
        place=place,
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


def lane_before(job: Job, base: Base, earlier: Target | None, reference: Reference | None) -> Lane | None:
    """Lane A as it was before this change, against the same reference."""
    if not (earlier and base.fork):
        return None
    held = recordings.read(base.fork, earlier.place, salvage=True)
    return lanes.replay(job, earlier, held, reference, job.only(earlier))


def stood(base: Base, target: Target, before: Lane | None, reference: Reference | None) -> Before | None:
    if before is None:
        return Before(reference) if reference else None
    return Before(before.run, before.comparison, change.edits_the_program(base, target))
