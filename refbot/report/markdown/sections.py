"""Lays out the parts that the comment, the promotion pull request and the issue share."""

from refbot.core.wording import code_span, format_names
from refbot.report import diffs
from refbot.report.markdown.syntax import SizeLimits, blocks, bullets, details, side_by_side, table, tag
from refbot.report.model import CaseList, CaseRow, NameList, Section, Table, TableSection, TargetReport, TextSection
from refbot.report.word_diff import from_first_difference

WIDTH = 38  # Two such columns fit GitHub's 780 pixels.


def diff_table(target: TargetReport, sizes: SizeLimits, compared: str) -> str:
    """Return the prompt diff beside the score diff. `compared` names the new side, such as "this change"."""
    diff = target.diff
    prompt_title = "Prompt"
    if len(diff.prompt_edits) == 1:
        prompt_title += f" · {tag(diff.prompt_edits[0].name)}"
    scores_title = "Live scores" if diff.is_live and target.recorded else "Scores"
    if target.reference:
        scores_title += f" · reference → {compared}"
    elif target.shown_lane and target.shown_lane.comparison:
        scores_title += f" · base branch → {compared}"
    return side_by_side(
        (prompt_title, diffs.change_diff(diff, WIDTH, sizes.diff_lines)),
        (scores_title, diffs.score_diff(diff.scores, WIDTH, min(5, sizes.rows))),
    )


def render_sections(target: TargetReport, sizes: SizeLimits) -> str:
    """Return each section that is not empty as a block that can be folded."""
    parts = []
    for section in target.sections:
        opened = isinstance(section, CaseList) and section.opened
        parts.append(details(section.title, _body(section, sizes), opened=opened))
    return blocks(*parts)


def render_table(data: Table, max_rows: int | None = None) -> str:
    """Return the table, or an empty string if no row is shown."""
    rows = data.rows[:max_rows]
    return table(data.header, rows, data.number_columns) if rows else ""


def _body(section: Section, sizes: SizeLimits) -> str:
    match section:
        case CaseList():
            return _case_table(section, sizes)
        case TextSection():
            return blocks(section.text, bullets(section.bullets, sizes.rows))
        case NameList():
            return f"{section.lead} {format_names(section.names, max(1, sizes.rows))}." if section.names else ""
        case TableSection():
            return render_table(section.table, 4 * sizes.rows)


def _case_table(cases: CaseList, sizes: SizeLimits) -> str:
    """Return the first cases as a table, without the columns that would be empty."""
    shown = cases.rows[: sizes.rows]
    hidden = len(cases.rows) - len(shown)
    more = f"… and {hidden:,} more, in the full report." if hidden else ""
    if not shown:
        return more
    rows = [_cells(row, cases.names_checks, sizes.cell) for row in shown]
    steps = [f"{code_span(row.case, 60)}, {row.parting}." for row in shown if row.parting]
    widest = min(14, max(len(row.case) for row in shown))
    padding = "&nbsp;" * (2 * widest - 6)  # Without this, a browser breaks ids at their hyphens.
    header = [f"{cases.noun}{padding}", "Check", "Input", "Expected", "Was", "Now", "Why", "Score"]
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    return blocks(
        table([header[column] for column in used], ([row[column] for column in used] for row in rows)),
        bullets(steps),
        more,
    )


def _cells(row: CaseRow, names_check: bool, width: int) -> list[str]:
    check = row.check if names_check else ""
    answers = from_first_difference(row.old_answer, row.new_answer, width)
    texts = [row.case, check, row.input, row.expected, *answers, row.reason]
    scores = "&nbsp;→&nbsp;".join(row.scores or ())
    widths = [max(width, 160), *[width] * 5, 3 * width if row.reason and not row.input else width]  # for a test
    return [*(code_span(text, most) if text else "" for text, most in zip(texts, widths, strict=True)), scores]
