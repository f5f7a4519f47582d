"""Puts a judge's agreement with people into words, tables and JSON."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from refbot.calibration.agreement import Agreement, Calibration, JudgeChange
from refbot.core.text import one_line
from refbot.core.wording import code_span, pluralize
from refbot.report.tables import Table

MAX_DISAGREEMENTS = 50
_WORDS = {True: "pass", False: "fail", None: None}


def _kappa(figures: Agreement) -> str:
    if figures.kappa is None or figures.interval is None:
        return "undefined"
    low, high = figures.interval
    return f"{figures.kappa:.2f} ({low:.2f} to {high:.2f})"


def _warnings(result: Calibration) -> list[str]:
    figures, name = result.agreement(), code_span(result.check)
    if result.call_error:
        return [f"{name} is not fully measured: {code_span(result.call_error, 300)}."]
    if figures.should_fail in (0, figures.rows):
        return [f"People gave every row of {name} the same verdict, so kappa says nothing. Add rows of the other kind."]
    if figures.false_passes == figures.should_fail:
        return [f"{name} passed every reply that people failed, so it cannot catch a regression."]
    if figures.interval and figures.interval[0] <= 0:
        return [f"These rows do not show that {name} does better than chance."]
    return []


def calibration_tables(results: Sequence[Calibration]) -> list[Table]:
    """Return the table of figures, and for each check a table of the rows on which the judge disagrees."""
    rows = []
    for result in results:
        figures = result.agreement()
        rows.append(
            [
                result.check,
                f"{figures.agreed:,} of {figures.rows:,} ({figures.share:.0%})",
                _kappa(figures),
                f"{figures.false_passes:,} of {figures.should_fail:,}",
                f"{figures.false_fails:,} of {figures.rows - figures.should_fail:,}",
                f"{figures.unjudged:,}",
            ]
        )
    columns = ["check", "agreement", "kappa (95% interval)", "false passes", "false fails", "no verdict"]
    notes = [warning for result in results for warning in _warnings(result)]
    disagreements = (_disagreements(result) for result in results if result.disagreements)
    return [Table("The judge against people", columns, rows, notes, range(1, 6)), *disagreements]


def _disagreements(result: Calibration) -> Table:
    found = result.disagreements
    rows = [
        [
            row.place,
            str(_WORDS[row.person]),
            _WORDS[row.judge] or "–",
            one_line(row.reply, 40),
            one_line(row.reason, 70),
        ]
        for row in found[:MAX_DISAGREEMENTS]
    ]
    notes = [f"`--json` lists all {len(found):,}."] if len(found) > len(rows) else []
    title = f"{result.check} disagrees on {pluralize(len(found), 'row')}"
    return Table(title, ["row", "person", "judge", "reply", "reason"], rows, notes)


def calibration_json(results: Sequence[Calibration]) -> dict[str, Any]:
    """Return the value that `refbot calibrate --json` prints."""
    checks = []
    for result in results:
        figures = result.agreement()
        disagreements = [
            {
                "row": row.place,
                "case": row.case or None,
                "person": _WORDS[row.person],
                "judge": _WORDS[row.judge],
                "reply": row.reply,
                "reason": row.reason,
            }
            for row in result.disagreements
        ]
        checks.append(
            {"check": result.check, "agreement": figures.share, **asdict(figures), "disagreements": disagreements}
        )
    return {"checks": checks, "errors": list(dict.fromkeys(one.call_error for one in results if one.call_error))}


def describe_judge_change(change: JudgeChange) -> str:
    """Return the sentences that say how an edit changed a judge's agreement with people."""
    name, before, after = code_span(change.check), change.before, change.after
    if not (before and after):
        return f"The agreement of the judge {name} with people was not measured: {code_span(change.stopped, 300)}."
    counts = [
        f"false passes {before.false_passes:,} → {after.false_passes:,}",
        f"false fails {before.false_fails:,} → {after.false_fails:,}",
    ]
    if before.unjudged or after.unjudged:
        counts.append(f"no verdict {before.unjudged:,} → {after.unjudged:,}")
    return (
        f"**The judge {name} agrees with people on {before.share:.0%} → {after.share:.0%}** "
        f"of {pluralize(after.rows, 'labelled reply', 'labelled replies')}: "
        f"kappa {_kappa(before)} → {_kappa(after)}, {', '.join(counts)}."
    )
