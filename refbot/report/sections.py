"""The parts that the comment, the promotion pull request, the issue and the report are built from."""

from collections.abc import Sequence

from refbot.core.compare import CaseStatus, Comparison
from refbot.core.outcome import LaneResult, TargetOutcome
from refbot.core.records.runs import CaseResult, Score
from refbot.report import diffs, formatting
from refbot.report.markdown import SizeLimits, blocks, bullets, details, side_by_side, table, tag
from refbot.report.messages import describe_edits
from refbot.report.selection import lists_failures, shown_lane
from refbot.wording import code_span, format_names, format_score, pluralize

WIDTH = 38  # two such columns fit GitHub's 780 pixels


def diff_table(target: TargetOutcome, sizes: SizeLimits, against: str) -> str:
    edits, lane = target.explanation.prompt_edits, shown_lane(target)
    left = "Prompt" + (f" · {tag(edits[0].name)}" if len(edits) == 1 else "")
    right = "Live scores" if lane and lane is target.live and target.recorded else "Scores"
    return side_by_side(
        (left, diffs.prompt_diff(edits, WIDTH, sizes.diff_lines)),
        (
            right + f" · reference → {against}" * bool(target.reference),
            diffs.score_diff(lane, WIDTH, min(5, sizes.rows)),
        ),
    )


def case_cells(target: TargetOutcome, case: str, check: str, result: CaseResult, was: float | None) -> list[str]:
    """The case's input, what was expected, the old answer and the new one."""
    note = (result.notes or {}).get(check, Score(1))
    lane = shown_lane(target)
    compares = lane and any(r.name == check and r.compares_labels for r in lane.run.setup.rules)
    old = note.expected if compares and was == 1 and note.expected else target.explanation.old_replies.get(case, "")
    new = note.got if compares and note.got else result.reply
    return [result.input, note.expected, old, new, note.reason]


def _cases_table(
    target: TargetOutcome, lane: LaneResult, listed: Sequence[tuple[str, str, str]], sizes: SizeLimits
) -> str:
    """Each case comes with the check to show and its scores. A column that would be empty is left out."""
    several = len({check for _, check, _ in listed}) > 1 or sum(r.kind == "check" for r in lane.run.setup.rules) > 1
    rows = []
    for case, check, scores in listed[: sizes.rows]:
        row = target.reference.cases.get(case) if target.reference else None
        was = row.checks[check].score if row and check in row.checks else None
        texts = [case, check * several, *case_cells(target, case, check, lane.run.cases[case], was)]
        rows.append([code_span(text, sizes.cell) if text else "" for text in texts] + [scores])
    widest = min(14, max((len(case) for case, _, _ in listed[: sizes.rows]), default=0))
    pad = "&nbsp;" * (2 * widest - 6)  # or a browser would break ids at their hyphens
    header = [f"Case{pad}", "Check", "Input", "Expected", "Was", "Now", "Why", "Score"]
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    more = f"… and {len(listed) - len(rows):,} more, in the full report." * (len(listed) > len(rows))
    return blocks(table([header[c] for c in used], ([row[c] for c in used] for row in rows)) if rows else "", more)


def _moved(
    target: TargetOutcome, lane: LaneResult, comparison: Comparison, status: CaseStatus, sizes: SizeLimits
) -> str:
    listed = [
        (shift.case, shift.check, "" if status == "worse" and "/" in then else f"{then}&nbsp;→&nbsp;{now}")
        for shift in comparison.leading(status)
        for then, now in [diffs.tally(shift)]
    ]
    verb = {"worse": "broke", "improved": "improved"}.get(status, "moved within noise")
    return details(
        f"{pluralize(len(listed), 'case')} {verb}", _cases_table(target, lane, listed, sizes), opened=status == "worse"
    )


def _failing(target: TargetOutcome, lane: LaneResult, kind: str, sizes: SizeLimits) -> str:
    rules = {rule.name: rule for rule in lane.run.setup.rules if rule.kind == kind}
    listed = [
        (case, failed[0], "")
        for case, result in lane.run.cases.items()
        if (failed := [n for n, note in (result.notes or {}).items() if n in rules and not rules[n].passes(note.value)])
    ]
    title = f"{pluralize(len(listed), 'case')} {'broke a contract' if kind == 'contract' else 'failed a check'}"
    opened = any(
        finding.kind == ("contract" if kind == "contract" else "floor") for finding in target.decision.findings
    )
    return details(title, _cases_table(target, lane, listed, sizes), opened=opened)


def case_lists(target: TargetOutcome, sizes: SizeLimits) -> str:
    lane = shown_lane(target)
    if lane is None:
        return ""
    contracts = _failing(target, lane, "contract", sizes)
    if not (comparison := lane.comparison):
        return blocks(contracts, _failing(target, lane, "check", sizes))
    statuses: tuple[CaseStatus, ...] = ("worse", "improved", "within noise")
    edits, unstable = describe_edits(comparison.edits), comparison.limits.unstable
    return blocks(
        contracts,
        _failing(target, lane, "check", sizes) if lists_failures(lane) else "",
        *(_moved(target, lane, comparison, status, sizes) for status in statuses),
        details("Edits to the suite since the reference: listed, not compared", bullets(edits, sizes.rows)),
        details(
            f"{pluralize(len(unstable), 'case')} too unstable to tell anything",
            f"The reference's own runs disagree on {format_names(unstable, max(1, sizes.rows))}." * bool(unstable),
        ),
        figure_table(comparison, sizes),
    )


def figure_table(comparison: Comparison, sizes: SizeLimits) -> str:
    rows = [
        [
            formatting.name(moved.after.name),
            *(f"{format_score(figure.value)} ({formatting.ratio(figure)})" for figure in (moved.before, moved.after)),
            f"{moved.after.cases:,}",
            moved.status,
        ]
        for moved in comparison.movements[: 4 * sizes.rows]
    ]
    header = ["Figure", "Reference", "Now", "Cases in common", "Result"]
    return details("All figures, with their counts", table(header, rows, (1, 2, 3)) if rows else "")
