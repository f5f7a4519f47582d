"""Chooses which lane and which targets a report shows."""

from collections.abc import Sequence

from refbot.report.outcome import LaneResult, TargetOutcome
from refbot.verdict.comparison import CaseScoreChange, CaseStatus, Comparison, MetricChange
from refbot.verdict.gate.findings import Finding, MustPassFails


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
    faulty = any(
        finding.kind in ("contract", "floor") or isinstance(finding, MustPassFails)
        for finding in lane.decision.findings
    )
    return lane.comparison is None or (faulty and not shown_changes(lane, "worse"))


def shown_comparison(target: TargetOutcome) -> Comparison | None:
    """Return the shown lane's comparison with the reference, if there is one."""
    lane = shown_lane(target)
    return lane.comparison if lane else None


def skip_reason_fits_table(target: TargetOutcome) -> bool:
    """Return True if the reason for skipping Lane B is short enough for a cell in the table of lanes."""
    return len(target.live_skipped) <= 40


def shown_trade(lane: LaneResult) -> Comparison | None:
    """Return what the change fixed and broke, or None if it moved no case and did not edit the system."""
    trade = lane.decision.trade
    return trade if trade and (lane.decision.edits_system or trade.moves) else None


def shown_changes(lane: LaneResult, status: CaseStatus) -> list[CaseScoreChange]:
    """Return one score for each case of this status. Fixed and broken cases are the change's own, if it has any."""
    trade = shown_trade(lane)
    if trade is None or status == "within noise":
        listed = {change.case for change in trade.moves} if trade else set()
        return (
            [change for change in lane.comparison.leading(status) if change.case not in listed]
            if lane.comparison
            else []
        )
    return trade.leading(status)


def leading_figure(lane: LaneResult) -> MetricChange | None:
    """Return the figure for the headline: the first that moved as the verdict says, or else the first of all."""
    trade = shown_trade(lane)
    movements: Sequence[MetricChange] = lane.comparison.movements if lane.comparison else ()
    if trade:
        movements = trade.movements
    wanted = lane.decision.verdict_of_scores
    return next((change for change in movements if change.status == wanted), movements[0] if movements else None)


def only_live(target: TargetOutcome) -> list[Finding]:
    """Return the findings of Lane B that say more than those of Lane A."""
    recorded = target.decision.findings

    def is_told(finding: Finding) -> bool:
        alike = [one for one in recorded if one.kind == finding.kind]
        if any(one.effect == "blocks" for one in alike):
            return True
        return bool(alike) and set(finding.cases) <= {case for one in alike for case in one.cases}

    return [finding for finding in target.live.decision.findings if not is_told(finding)] if target.live else []
