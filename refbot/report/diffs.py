"""Lays out the prompt diff and the score diff as narrow lines that start with `+`, `-` or a space."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from refbot.core.text import clip, one_line, printable
from refbot.report.model import Diff, ScoreDiff, ScoreRow
from refbot.report.prompt_edits import PromptEdit
from refbot.report.word_diff import common_prefix_length

CONTEXT = 70  # characters of unchanged text on each side of an edit
LONGEST = 1200  # characters of one sentence
_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=\S)|(?<=[。！？])")  # noqa: RUF001


def prompt_diff(edits: Sequence[PromptEdit], width: int, limit: int) -> list[str]:
    """Return about `limit` lines at most, which show the edited sentences of each prompt."""
    lines: list[str] = []
    for edit in edits:
        is_last = edit is edits[-1]
        if len(edits) > 1 or edit.on_base:
            lines.append(f"@@ {_clip_start(one_line(edit.name, 200), width - 6)} @@")
        if edit.on_base:
            lines.append("  (already on the base branch)")
        room = limit - len(lines)
        if not is_last:
            room //= 2
        if edit.on_base or not edit.old:  # An earlier edit or a whole new prompt is only background.
            room = min(room, limit // 4)
        room = max(4, room)
        own = list(_edit_lines(edit, width))
        lines += own if len(own) <= room + 1 else [*own[:room], f"  … {len(own) - room:,} more lines"]
        if len(lines) > limit and not is_last:
            return [*lines, "  … and more files"]
    return lines or ["  (no change)"]


def change_diff(diff: Diff, width: int, limit: int) -> list[str]:
    """Return the lines of the prompt column: the hunks with their effects if blame found them, or else the edits."""
    if not diff.hunks:
        return prompt_diff(diff.prompt_edits, width, limit)
    lines: list[str] = []
    room, several_files = max(3, limit // len(diff.hunks)), len({hunk.file for hunk in diff.hunks}) > 1
    for number, hunk in enumerate(diff.hunks, 1):
        effect = (
            f"fixed {len(hunk.fixed):,} · broke {len(hunk.broke):,}" if hunk.fixed or hunk.broke else "no effect seen"
        )
        lines.append(f"@@ hunk {number}: {effect} @@")
        if several_files:
            lines.append(f"  in {_clip_start(one_line(hunk.file, 200), width - 5)}")
        old, new = (_sentences(hunk.file, hunk.lines(sign)) for sign in "-+")
        own = list(_replacement_lines(old, new, width))
        lines += own if len(own) <= room + 1 else [*own[:room], f"  … {len(own) - room:,} more lines"]
    return lines


def _edit_lines(edit: PromptEdit, width: int) -> Iterator[str]:
    old, new = _sentences(edit.name, edit.old), _sentences(edit.name, edit.new)
    groups = list(SequenceMatcher(None, old, new).get_grouped_opcodes(1))
    if not groups:
        yield "  (only spaces or line breaks changed)"
    for number, group in enumerate(groups):
        if number:
            yield "  …"
        for position, (operation, old_start, old_end, new_start, new_end) in enumerate(group):
            if operation != "equal":
                yield from _replacement_lines(old[old_start:old_end], new[new_start:new_end], width)
            elif len(groups) <= 2 or number == position == 0:
                shorten = _clip_start if position == 0 else clip
                yield from _wrapped(" ", [shorten(text, CONTEXT) for text in old[old_start:old_end]], width)


def _replacement_lines(old: list[str], new: list[str], width: int) -> Iterator[str]:
    """Yield removed and added lines. A sentence that only moved to another line is not marked."""
    was, now = (list(filter(None, _SENTENCE_END.split(" ".join(" ".join(side).split())))) for side in (old, new))
    if was == now or set(was).isdisjoint(now):
        was, now = old, new
    for operation, old_start, old_end, new_start, new_end in SequenceMatcher(None, was, now, False).get_opcodes():
        if operation == "equal":
            yield from _wrapped(" ", [clip(" ".join(was[old_start:old_end]), CONTEXT)], width)
        else:
            removed, added = _trimmed(was[old_start:old_end], now[new_start:new_end])
            yield from _wrapped("-", removed, width)
            yield from _wrapped("+", added, width)


def _sentences(file_name: str, lines: Sequence[str]) -> list[str]:
    """Return the lines with the long ones split into sentences, since a paragraph is often one line."""
    if file_name.endswith((".yml", ".yaml")):  # A list's dashes would look like deletions.
        lines = [line.lstrip().removeprefix("- ") for line in lines]
    sentences: list[str] = []
    for line in lines:
        if len(line) > 40:
            sentences += filter(None, _SENTENCE_END.split(line))
        else:
            sentences.append(line)
    return sentences


def _trimmed(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Return both sides. If each is one very long sentence, return only the text around the edit."""
    if len(old) != 1 or len(new) != 1 or max(len(old[0]), len(new[0])) <= 4 * CONTEXT:
        return old, new
    start = max(0, common_prefix_length(old[0], new[0]) - CONTEXT)
    end = max(0, common_prefix_length(old[0][start:][::-1], new[0][start:][::-1]) - CONTEXT)
    before = "…" if start else ""
    after = "…" if end else ""
    return [before + old[0][start : len(old[0]) - end] + after], [before + new[0][start : len(new[0]) - end] + after]


def _clip_start(text: str, limit: int) -> str:
    return clip(text[::-1], limit)[::-1]


def _wrapped(sign: str, texts: Sequence[str], width: int) -> Iterator[str]:
    for text in texts:
        for line in textwrap.wrap(clip(printable(text), LONGEST), width - 2, tabsize=2) or [""]:
            yield f"{sign} {line}"


def score_diff(scores: ScoreDiff | None, width: int, max_cases: int) -> list[str]:
    """Return the lines that show the figures, the first cases that changed, and the counts of cases."""
    if scores is None:
        return ["  (no scores yet)"]
    rows = list(scores.figures)
    for verb, cases in scores.cases.items():
        if len(cases) <= max_cases + 1:
            rows += cases
        else:
            rows += [*cases[:max_cases], ScoreRow(cases[0].sign, f"{len(cases) - max_cases:,} more {verb}", "")]
    label_width = min(width - 16, max((len(row.label) for row in rows if row.value), default=0))
    lines = [line for row in rows for line in _score_lines(row, label_width, width)]
    # Underscores keep the words of one count on the same line.
    counts = ", ".join(count.replace(" ", "_") for count in scores.counts)
    return lines + [f"  {line.replace('_', ' ')}" for line in textwrap.wrap(counts, width - 2)]


def _score_lines(row: ScoreRow, label_width: int, width: int) -> list[str]:
    label = one_line(row.label, label_width if row.value else width - 2)
    line = f"{row.sign} {label:<{label_width}}  {row.value}".rstrip()
    if not row.floor:
        return [line]
    floor = f"  floor {row.floor}"
    if len(line + floor) <= width:
        return [line + floor]
    return [line, f"{row.sign} {'':<{label_width}}{floor}"]
