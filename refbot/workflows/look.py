"""`refbot status`, `history` and `report`: looking at what is stored."""

from dataclasses import replace

from refbot.core import overview
from refbot.core.compare import compare, stored_looks
from refbot.core.outcome import Lane, Outcome, TargetOutcome
from refbot.core.overview import Overview, Promoted
from refbot.core.reference import Reference
from refbot.core.runs import Run, Slot
from refbot.core.suite import Target
from refbot.store import history as log
from refbot.workflows import lanes
from refbot.workflows.base import Base
from refbot.workflows.check import check
from refbot.workflows.evidence import Evidence
from refbot.workflows.job import Job


def status(job: Job) -> Overview:
    base, standings = Base.local(job), []
    for target in job.targets():
        reference, state = base.reference(target.place), base.ledger.state(target.place)
        current = state and state.reference == (reference.seal if reference else "")
        evidence = Evidence.read(job, target, reference, base.ledger, for_bot=False)
        retired = log.retired(base.history(), target.place, reference)
        standings.append(evidence.standing(retired, state.standing.trouble if state and current else ""))
    return overview.overview(standings, job.clock())


def history(job: Job) -> list[tuple[Slot, list[Promoted]]]:
    tip = Base.local(job).history()
    if job.git and job.git.attempt("rev-parse", "--is-shallow-repository") == "true":
        job.console.say("This clone is shallow, so older promotions may be missing. Run `git fetch --unshallow`.")
    return [(target.setup.slot, log.retired(tip, target.place, None)) for target in job.targets()]


def stored_lane(job: Job, target: Target, reference: Reference | None, run: Run, *, stale: bool) -> Lane:
    """A live run judged again, from the second looks that it took."""
    comparison = compare(reference, run, stored_looks(run), lanes.budget(target))[0] if reference else None
    return lanes.advised(job, target, Lane(run, comparison), stale=stale)


def report(job: Job, base: Base) -> Outcome:
    """Lane A now, beside the latest live run of the same system."""

    def latest(target: Target, outcome: TargetOutcome) -> TargetOutcome:
        runs = Evidence.read(job, target, outcome.reference, base.ledger, for_bot=False).runs
        if own := [run for run in runs if run.setup.matches(target.setup) and not run.narrowed]:
            return replace(
                outcome, live=stored_lane(job, target, outcome.reference, own[-1], stale=bool(outcome.drift))
            )
        return replace(outcome, live_skipped="no live run is stored")

    return check(job, base, latest)
