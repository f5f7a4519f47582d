"""Chooses which lane and which targets a report shows."""

from refbot.core.compare import Comparison
from refbot.core.outcome import LaneResult, TargetOutcome


def shown_lane(target: TargetOutcome) -> LaneResult | None:
    """Return the lane whose scores are shown: Lane A, unless Lane B could judge more cases."""
    if target.recorded and not (target.live and len(target.recorded.run.errors) > len(target.live.run.errors)):
        return target.recorded
    return target.live


def has_news(target: TargetOutcome) -> bool:
    """Return True if the target is worth a comment: the change affects it, or something new was found."""
    effects = target.decision.effects | (target.live.decision.effects if target.live else set())
    return target.change.touched or bool(effects - {"inherited"})


def lists_failures(lane: LaneResult) -> bool:
    """Return True if a report should list the failing cases, because no case is known to have broken."""
    faulty = any(finding.kind in ("contract", "floor") for finding in lane.decision.findings)
    return lane.comparison is None or (faulty and not lane.comparison.counts["worse"])


def shown_comparison(target: TargetOutcome) -> Comparison | None:
    """Return the shown lane's comparison with the reference, if there is one."""
    lane = shown_lane(target)
    return lane.comparison if lane else None


def skip_reason_fits_table(target: TargetOutcome) -> bool:
    """Return True if the reason for skipping Lane B is short enough for a cell in the table of lanes."""
    return len(target.live_skipped) <= 40
