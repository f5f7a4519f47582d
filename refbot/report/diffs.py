"""The prompt diff and the score diff, as narrow lines that start with `+`, `-` or a space."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

from refbot.core.compare import CaseScoreChange, Comparison
from refbot.core.outcome import LaneResult
from refbot.core.prompt_edits import PromptEdit
from refbot.core.text import clip, one_line, printable
from refbot.report import formatting
from refbot.wording import format_score

CONTEXT = 70  # characters of unchanged text on each side of an edit
LONGEST = 1200  # characters of one sentence
MAX_FIGURES = 12
_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=\S)|(?<=[。！？])")  # noqa: RUF001
_SIGNS = {"worse": "-", "improved": "+"}


def wrapped(sign: str, text: str, width: int) -> list[str]:
    return [f"{sign} {line}" for line in textwrap.wrap(clip(printable(text), LONGEST), width - 2, tabsize=2) or [""]]


def _sentences(lines: Sequence[str]) -> list[str]:
    """A prompt's paragraph is often one long line, of which one sentence changed."""
    return [part for line in lines for part in (filter(None, _SENTENCE_END.split(line)) if len(line) > 40 else [line])]


def _alike(one: str, other: str) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, one, other)))


def _trimmed(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Brings the edit in a very long sentence into view."""
    if len(old) == len(new) == 1 and max(len(old[0]), len(new[0])) > 4 * CONTEXT:
        start = max(0, _alike(old[0], new[0]) - CONTEXT)
        end = max(0, _alike(old[0][start:][::-1], new[0][start:][::-1]) - CONTEXT)
        old, new = (["…" * (start > 0) + text[start : len(text) - end] + "…" * (end > 0)] for text in (old[0], new[0]))
    return old, new


def _edit_lines(edit: PromptEdit, width: int) -> Iterator[str]:
    old, new = edit.old, edit.new
    if edit.name.endswith((".yml", ".yaml")):  # a list's dashes would read as deletions
        old, new = ([line.lstrip().removeprefix("- ") for line in side] for side in (old, new))
    old, new = _sentences(old), _sentences(new)
    groups = list(SequenceMatcher(None, old, new).get_grouped_opcodes(1))
    if not groups:
        yield "  (only spaces or line breaks changed)"
    for number, group in enumerate(groups):
        if number:
            yield "  …"
        for position, (operation, old_start, old_end, new_start, new_end) in enumerate(group):
            if operation != "equal":
                for sign, side in zip("-+", _trimmed(old[old_start:old_end], new[new_start:new_end]), strict=True):
                    yield from (line for text in side for line in wrapped(sign, text, width))
                continue
            for text in old[old_start:old_end] if len(groups) <= 2 or number == position == 0 else ():
                near = clip(text[::-1], CONTEXT)[::-1] if position == 0 else clip(text, CONTEXT)
                yield from wrapped(" ", near, width)


def prompt_diff(edits: Sequence[PromptEdit], width: int, limit: int) -> list[str]:
    lines: list[str] = []
    for edit in edits:
        if len(edits) > 1 or edit.on_base:
            lines.append(f"@@ {clip(one_line(edit.name, 200)[::-1], width - 6)[::-1]} @@")
        if edit.on_base:
            lines.append("  (already on the base branch)")
        own = list(_edit_lines(edit, width))
        room = max(4, (limit - len(lines)) // (2 if edit is not edits[-1] else 1))
        room = min(room, max(4, limit // 4)) if edit.on_base or not edit.old else room  # these only set the scene
        lines += own if len(own) <= room + 1 else [*own[:room], f"  … {len(own) - room:,} more lines"]
        if len(lines) > limit and edit is not edits[-1]:
            return [*lines, "  … and more files"]
    return lines or ["  (no change)"]


def tally(shift: CaseScoreChange) -> tuple[str, str]:
    """How often it passed, then and now; for a graded score, the mean."""
    binary = all(value in (0, 1) for value in (*shift.past, *shift.now))
    then, now = (
        f"{sum(side):.0f}/{len(side)}" if binary else f"{sum(side) / len(side):.2f}" for side in (shift.past, shift.now)
    )
    return then, now


def score_diff(lane: LaneResult | None, width: int, cases: int) -> list[str]:
    if lane is None:
        return ["  (no scores yet)"]
    rows: list[tuple[str, str, str]] = []
    movements = {moved.after.name: moved for moved in lane.comparison.movements} if lane.comparison else {}
    for moved in list(movements.values())[:MAX_FIGURES]:
        rows.append(
            (_SIGNS.get(moved.status, " "), moved.after.name, formatting.scores(moved.before.value, moved.after.value))
        )
    for figure in [one for one in lane.run.figures if one.name not in movements][:MAX_FIGURES]:
        value = "–" if figure.value is None else f"{format_score(figure.value)}  {formatting.ratio(figure)}"
        rows.append(("-" if figure.under_floor else " ", figure.name, value))
    floors = {f.name: f"  floor {format_score(f.threshold)}" for f in lane.run.figures if f.threshold is not None}
    rows = [(sign, label, value + floors.get(label, "")) for sign, label, value in rows]
    rows += _case_rows(lane.comparison, cases) if lane.comparison else []
    column = min(width - 16, max((len(label) for _, label, value in rows if value), default=0))
    lines = []
    for sign, label, value in rows:
        line = f"{sign} {one_line(label, column if value else width - 2):<{column}}  {value}".rstrip()
        head, _, floor = line.rpartition("  floor ")
        lines += [head, f"{sign} {'':<{column}}  floor {floor}"] if len(line) > width and head else [line]
    counts = (
        re.sub("(?<!,) ", "_", formatting.counts(lane.comparison)) if lane.comparison else ""
    )  # each stays on its line
    return lines + [f"  {line.replace('_', ' ')}" for line in textwrap.wrap(counts, width - 2)]


def _case_rows(comparison: Comparison, limit: int) -> Iterator[tuple[str, str, str]]:
    for sign, shifts, verb in (
        ("-", comparison.leading("worse"), "broke"),
        ("+", comparison.leading("improved"), "improved"),
    ):
        shown = shifts if len(shifts) <= limit + 1 else shifts[:limit]
        yield from ((sign, shift.case, "{:<4} → {}".format(*tally(shift))) for shift in shown)
        if len(shown) < len(shifts):
            yield sign, f"{len(shifts) - len(shown):,} more {verb}", ""
