"""Builds the score diff and the table of lanes."""

from collections.abc import Sequence

from refbot.core.records.runs import Run
from refbot.core.wording import format_score, pluralize
from refbot.report import formatting
from refbot.report.model import Diff, HunkReport, ScoreDiff, ScoreRow, Table
from refbot.report.outcome import LaneResult, TargetOutcome
from refbot.report.selection import leading_figure, shown_changes, shown_lane, skip_reason_fits_table
from refbot.verdict.comparison import CaseStatus
from refbot.verdict.gate.decision import GateDecision

MAX_FIGURES = 12
SHORT_NAME = 22
_SIGNS = {"worse": "-", "improved": "+"}


def build_diff(target: TargetOutcome, hunks: Sequence[HunkReport]) -> Diff:
    """Return the prompt edits and the score changes of the shown lane."""
    lane = shown_lane(target)
    return Diff(
        target.explanation.prompt_edits, _score_diff(lane) if lane else None, is_live=lane is target.live, hunks=hunks
    )


def _score_diff(lane: LaneResult) -> ScoreDiff:
    comparison = lane.comparison
    if comparison is None:
        return ScoreDiff(_figure_rows(lane), {}, [])
    cases = {"broke": _case_rows(lane, "worse"), "fixed": _case_rows(lane, "improved")}
    return ScoreDiff(_figure_rows(lane), cases, formatting.counts(comparison))


def _figure_rows(lane: LaneResult) -> list[ScoreRow]:
    """Return the figures that were compared with the reference, and then the others."""
    figures = lane.run.figures
    floors = {figure.name: format_score(figure.threshold) for figure in figures if figure.threshold is not None}
    changes = {change.after.name: change for change in lane.comparison.movements} if lane.comparison else {}
    rows = []
    for name, change in list(changes.items())[:MAX_FIGURES]:
        value = formatting.scores(change.before.value, change.after.value)
        rows.append(ScoreRow(_SIGNS.get(change.status, " "), name, value, floors.get(name, "")))
    for figure in figures[:MAX_FIGURES]:  # New and edited cases count only in the figure over all cases.
        if figure.name in changes and figure.value is not None and figure.cases > changes[figure.name].after.cases:
            sign = "-" if figure.under_floor else " "
            rows.append(
                ScoreRow(sign, f"{figure.name}, all", f"{format_score(figure.value)}  {formatting.ratio(figure)}")
            )
    uncompared = [figure for figure in figures if figure.name not in changes]
    for figure in uncompared[:MAX_FIGURES]:
        value = "–" if figure.value is None else f"{format_score(figure.value)}  {formatting.ratio(figure)}"
        rows.append(ScoreRow("-" if figure.under_floor else " ", figure.name, value, floors.get(figure.name, "")))
    return rows


def _case_rows(lane: LaneResult, status: CaseStatus) -> list[ScoreRow]:
    rows = []
    for change in shown_changes(lane, status):
        before, now = formatting.tally(change)
        rows.append(ScoreRow(_SIGNS[status], _short_name(change.case, lane), f"{before:<4} → {now}"))
    return rows


def _short_name(case: str, lane: LaneResult) -> str:
    """Return the end of a test's name, since that is where tests differ."""
    name = case.rpartition("::")[2] if lane.run.setup.runs_tests else case
    return f"…{name[1 - SHORT_NAME :]}" if lane.run.setup.runs_tests and len(name) > SHORT_NAME else name


def build_lane_table(target: TargetOutcome) -> Table:
    """Return a row for each lane. The table has columns for cost and latency only if Lane B ran."""
    figure = _main_figure(shown_lane(target))
    header = ["Lane", "Result", formatting.column_title(figure)]
    recorded, live = ["A · recorded, blocking"], ["B · live, advisory"]
    if target.recorded:
        recorded += [_lane_result(target.recorded.decision, "❌"), _score(target.recorded.run, figure)]
    else:
        recorded += ["not gating yet" if target.change.adopting else "not run", ""]
    if target.live and target.recorded and target.live.run.narrowed and not target.recorded.run.narrowed:
        live += [f"✅ agrees on {pluralize(len(target.live.run.cases), 'case')}", ""]
    elif target.live:
        columns = _cost_and_latency(target, target.live.run)
        header += columns
        recorded += [""] * len(columns)
        live += [_lane_result(target.live.decision, "⚠️"), _score(target.live.run, figure)]
        live += columns.values()
    elif target.live_skipped and skip_reason_fits_table(target):
        live += [f"skipped: {target.live_skipped}", ""]
    else:
        live += ["skipped", ""]
    return Table(header, [recorded, live], (2, 3, 4))


def _main_figure(lane: LaneResult | None) -> str:
    if lane is None:
        return "score"
    change = leading_figure(lane)
    if change:
        return change.after.name
    return lane.run.figures[0].name if lane.run.figures else "score"


def _score(run: Run, figure_name: str) -> str:
    return format_score(next((figure.value for figure in run.figures if figure.name == figure_name), None))


def _lane_result(decision: GateDecision, failure_icon: str) -> str:
    if "worse" in decision.blocking_kinds:
        return f"{failure_icon} worse"
    if decision.blocking_kinds == {"outdated"}:
        return f"{failure_icon} needs recordings"
    if decision.blocking:
        return f"{failure_icon} {'could not judge' if decision.verdict == 'unjudged' else 'failed'}"
    if decision.verdict in ("worse", "unjudged"):
        effects = ", ".join(sorted(decision.effects))
        return f"⚠️ {decision.verdict} ({effects})" if effects else f"⚠️ {decision.verdict}"
    if decision.verdict == "no_reference":
        return "no reference to compare with"
    return f"✅ {decision.verdict}"


def _cost_and_latency(target: TargetOutcome, run: Run) -> dict[str, str]:
    """Return Lane B's cells by their column. There is no column for an unknown cost."""
    spends = [target.reference.spend, run.spend] if target.reference else [run.spend]
    columns, latency = {}, ""
    if run.spend.cost is not None:
        columns["Cost per run"] = " → ".join(formatting.money(spend.cost) for spend in spends)
    if run.spend.latency_ms is not None:
        latency = " → ".join(f"{spend.latency_ms:,}" for spend in spends if spend.latency_ms is not None) + " ms"
    return columns | {"Median latency": latency}
