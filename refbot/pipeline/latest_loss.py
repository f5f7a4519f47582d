"""Finds out whether the latest live run is worse than the reference."""

from msgspec.structs import replace

from refbot.core.outcome import LaneResult
from refbot.pipeline.live_runs import judge_stored_run
from refbot.pipeline.run_history import RunHistory


def find_latest_loss(history: RunHistory) -> LaneResult | None:
    """Return the latest run of today's system, with only its losses that nobody accepted, or None if it has none.

    Runs from before the reference, and runs that could not be judged, are left out.
    """
    target, reference = history.target, history.reference
    if reference is None:
        return None
    last = max(run.at for run in reference.runs)
    newer = [
        run
        for run in history.whole_runs
        if run.setup.matches(target.setup) and run.origin.at > last and run.status != "non-reproducible"
    ]
    if not newer:
        return None
    lane = judge_stored_run(target, reference, newer[-1], acceptances=list(history.acceptances.values()))
    losses = tuple(one for one in lane.decision.findings if one.is_regression and one.effect != "accepted")
    return replace(lane, decision=replace(lane.decision, findings=losses)) if losses else None
