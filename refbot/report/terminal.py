"""Reports for a terminal. Colour is added here, and Click drops it where it cannot be shown."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from click import style

from refbot.core.text import one_line, printable
from refbot.report import diffs
from refbot.report.model import CaseRow, PromotionReport, Report, TargetReport
from refbot.report.word_diff import from_first_difference

WIDTH = 80
COLUMN = 38
MAX_CASES = 10
_MARKS = {"bad": ("✗", "red"), "doubtful": ("!", "yellow"), "good": ("✓", "green"), "neutral": ("·", "cyan")}
_COLOURS = {"-": "red", "+": "green", "@": "cyan"}
_GLUED = re.compile(r"`refbot [^`]*`")


def paragraph(text: str, indent: str = "  ", hang: str = "") -> list[str]:
    """Return the text as wrapped lines. A refbot command stays on one line, so that it can be copied."""
    glued = _GLUED.sub(lambda match: match[0].replace(" ", "\0"), printable(text))
    lines = textwrap.wrap(
        glued,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=hang or indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def paragraphs(texts: Sequence[str]) -> list[str]:
    """Return the lines of several indented paragraphs, each with a hanging indent."""
    return [line for text in texts for line in paragraph(text, "  ", "    ")]


def render(report: Report, *, next_steps: bool = True) -> str:
    """Return the text for all targets."""
    return "\n\n".join("\n".join(_target(target, next_step=next_steps)) for target in report.targets)


def render_blame(report: Report) -> str:
    """Return what `refbot blame` prints: each target's result with its hunks, and the patch."""
    lines = []
    for target in report.targets:
        lines += [*_target(target, next_step=False, list_cases=False, notes=False), ""]
        blame = target.blame
        if blame is None and not target.blocking:
            lines += [
                *paragraph(
                    "This change edits no prompt, watched file, model or setting, so there is nothing to blame."
                ),
                "",
            ]
        if blame and blame.patch:
            lines += [
                *map(_coloured, printable(blame.patch).split("\n")),
                "  To apply it, run this command again with `--patch | git apply`.",
                "",
            ]
    lines += paragraph(f"This made {report.spent}.")
    return "\n".join(lines).rstrip()


def render_promotions(promotions: Sequence[PromotionReport]) -> str:
    """Return what `refbot promote` prints."""
    lines = []
    for promotion in promotions:
        lines += [*_target(promotion.target, next_step=False, list_cases=False), ""]
        if promotion.candidate:
            lines += paragraph(promotion.candidate.why_median)
        lines += [f"  Wrote {promotion.path}", ""]
    return "\n".join([*lines, "Next: commit the .refbot folder."])


def _without_bold(sentence: str) -> str:
    """Return a sentence without the marks that make its start bold in Markdown."""
    return sentence.replace("**", "", 2) if sentence.startswith("**") else sentence


def _coloured(line: str, width: int = 0) -> str:
    colour = _COLOURS.get(line[:1])
    return (style(line, fg=colour) if colour else line) + " " * (width - len(line))


def _side_by_side(target: TargetReport) -> Iterator[str]:
    edits = target.diff.prompt_edits
    scores_title = "Live scores" if target.diff.is_live else "Scores"
    if target.reference:
        scores_title += " · reference → now"
    elif target.shown_lane and target.shown_lane.comparison:
        scores_title += " · base branch → now"
    right = [scores_title, *diffs.score_diff(target.diff.scores, COLUMN + 1, 5)]
    if not edits:
        yield from (f"  {_coloured(line)}" for line in right)
        return
    prompt_title = f"Prompt · {edits[0].name}" if len(edits) == 1 else "Prompt"
    left = [one_line(prompt_title, COLUMN), *diffs.change_diff(target.diff, COLUMN, 30)]
    for prompt, scores in zip_longest(left, right, fillvalue=""):
        yield f"{_coloured(prompt, COLUMN)} │ {_coloured(scores)}".rstrip()


def _cases(rows: Sequence[CaseRow]) -> Iterator[str]:
    for row in rows[:MAX_CASES]:
        case = style(one_line(row.case, 30 if row.input else 300), bold=True)
        yield f"  {case} {one_line(row.input, WIDTH - 3 - min(30, len(row.case)))}".rstrip()
        old, new = from_first_difference("" if row.expected else row.old_answer, row.new_answer, 160)
        facts = (("expected", row.expected), ("was", old), ("got", new), ("why:", row.reason))
        described = ", ".join(f"{word} {one_line(text, 160)}" for word, text in facts if text)
        yield from paragraph(f"{one_line(row.check, 40)}: {described or 'it scores lower'}", "    ", "      ")
        yield from paragraph(row.parting, "    ", "      ")
    if len(rows) > MAX_CASES:
        yield f"  … and {len(rows) - MAX_CASES:,} more; `refbot report` lists them all."


def _target(target: TargetReport, *, next_step: bool, list_cases: bool = True, notes: bool = True) -> list[str]:
    mark, colour = _MARKS[target.mood]
    lines = [style(line, fg=colour, bold=True) for line in paragraph(target.headline, f"{mark} ", "  ")]
    lines += paragraphs([*target.key_warnings, *map(_without_bold, target.explanation)])
    if not target.removed:
        lines += ["", *_side_by_side(target)]
    if list_cases and target.main_cases:
        lines += ["", *_cases(target.main_cases)]
    ending = list(target.notes) if notes else []
    if next_step and target.local_next_step:
        ending.append(f"Next: {target.local_next_step}")
    if ending:
        lines += ["", *paragraphs(ending)]
    return lines
