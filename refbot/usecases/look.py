"""`refbot status`, `history` and `report`: looking at what is stored."""

from dataclasses import replace

from refbot.core.compare import compare, stored_looks
from refbot.core.outcome import LaneResult, Outcome, TargetOutcome
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run, TargetId
from refbot.core.records.status import Overview, PromotionRecord
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.run_history import RunHistory
from refbot.report.overview import overview
from refbot.store import history as log
from refbot.suite.model import Target
from refbot.usecases import lanes
from refbot.usecases.check import check
from refbot.usecases.job import Job


def status(job: Job) -> Overview:
    base, standings = BaseBranch.local(job), []
    for target in job.targets():
        reference, state = base.reference(target.paths), base.ledger.state(target.paths)
        current = state and state.reference == (reference.seal if reference else "")
        evidence = RunHistory.read(job, target, reference, base.ledger, for_bot=False)
        retired = log.retired(base.history(), target.paths, reference)
        standings.append(evidence.standing(retired, state.standing.trouble if state and current else ""))
    return overview(standings, job.clock())


def history(job: Job) -> list[tuple[TargetId, list[PromotionRecord]]]:
    tip = BaseBranch.local(job).history()
    if job.git and job.git.try_run("rev-parse", "--is-shallow-repository") == "true":
        job.console.log("This clone is shallow, so older promotions may be missing. Run `git fetch --unshallow`.")
    return [(target.setup.slot, log.retired(tip, target.paths, None)) for target in job.targets()]


def stored_lane(job: Job, target: Target, reference: Reference | None, run: Run, *, stale: bool) -> LaneResult:
    """A live run judged again, from the second looks that it took."""
    comparison = compare(reference, run, stored_looks(run), lanes.budget(target))[0] if reference else None
    return lanes.advised(job, target, LaneResult(run, comparison), stale=stale)


def report(job: Job, base: BaseBranch) -> Outcome:
    """Lane A now, beside the latest live run of the same system."""

    def latest(target: Target, outcome: TargetOutcome) -> TargetOutcome:
        runs = RunHistory.read(job, target, outcome.reference, base.ledger, for_bot=False).runs
        if own := [run for run in runs if run.setup.matches(target.setup) and not run.narrowed]:
            return replace(
                outcome, live=stored_lane(job, target, outcome.reference, own[-1], stale=bool(outcome.drift))
            )
        return replace(outcome, live_skipped="no live run is stored")

    return check(job, base, latest)
