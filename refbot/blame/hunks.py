"""Splits the difference between two texts into hunks, undoes some of them, and writes the result as a patch."""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher, unified_diff
from itertools import accumulate

from msgspec import Struct

LONG_LINE = 40  # A changed line of more characters than this is compared sentence by sentence.
SENTENCE_START = re.compile(r"(?<=[.!?])(?= +\S)|(?<=[。！？])(?=\S)|(?=\r?\n)")  # noqa: RUF001
SETTING_START = re.compile(r"(?=[,{}]|\r?\n)")


class Span(Struct, frozen=True):
    """A stretch of a file's new text, and the old text that it replaced."""

    file: str
    line: int  # The new text's line on which it starts, counted from 1. It is the last one if the end was removed.
    start: int
    new: str
    old: str


class Hunk(Struct, frozen=True):
    """The smallest edit that can be undone by itself. It is usually one span."""

    spans: tuple[Span, ...]

    @property
    def file(self) -> str:
        return self.spans[0].file

    @property
    def line(self) -> int:
        return self.spans[0].line

    @property
    def diff(self) -> str:
        """The hunk's removed and added lines, each led by `-` or `+`."""
        sides = (side for span in self.spans for side in (("-", span.old), ("+", span.new)))
        return "\n".join(f"{sign}{line}" for sign, text in sides for line in text.strip("\r\n").splitlines() if text)


def split_lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def find_spans(file: str, old: str, new: str, piece_start: re.Pattern[str] = SENTENCE_START) -> list[Span]:
    """Return each run of changed lines. Within a long line that was edited, return each changed piece instead."""
    old_lines, new_lines = split_lines(old), split_lines(new)
    starts = list(accumulate(map(len, new_lines), initial=0))
    spans: list[Span] = []
    for operation, old_start, old_end, first, last in SequenceMatcher(None, old_lines, new_lines, False).get_opcodes():
        was, now = old_lines[old_start:old_end], new_lines[first:last]
        if operation == "equal":
            continue
        line_by_line = piece_start is SETTING_START or all(
            _has_pieces(*pair, piece_start) for pair in zip(was, now, strict=False)
        )
        if len(was) == len(now) and line_by_line:
            for offset, pair in enumerate(zip(was, now, strict=True)):
                spans += _spans_in_line(file, first + offset + 1, starts[first + offset], *pair, piece_start)
        else:
            line = min(first + 1, len(new_lines) or 1)
            spans.append(Span(file, line, starts[first], "".join(now), "".join(was)))
    return spans


def _has_pieces(old: str, new: str, piece_start: re.Pattern[str]) -> bool:
    return any(len(line) > LONG_LINE and len(piece_start.split(line.rstrip())) > 1 for line in (old, new))


def _spans_in_line(
    file: str, line: int, start: int, old: str, new: str, piece_start: re.Pattern[str]
) -> Iterator[Span]:
    old_pieces, new_pieces = piece_start.split(old), piece_start.split(new)
    starts = list(accumulate(map(len, new_pieces), initial=start))
    matcher = SequenceMatcher(
        None, [piece.strip(" ") for piece in old_pieces], [p.strip(" ") for p in new_pieces], False
    )
    groups: list[list[int]] = []  # Each has the start and end of some old pieces, and of the new ones in their place.
    for operation, old_start, old_end, first, last in matcher.get_opcodes():
        if old_end - old_start == last - first:
            for was, now in zip(range(old_start, old_end), range(first, last), strict=True):
                if old_pieces[was] == new_pieces[now]:
                    continue
                # A piece that differs only by its leading space belongs to the edit just before it.
                if operation == "equal" and groups and groups[-1][1::2] == [was, now]:
                    groups[-1][1::2] = [was + 1, now + 1]
                else:
                    groups.append([was, was + 1, now, now + 1])
        elif operation == "insert" and first:
            groups += ([old_start, old_start, now, now + 1] for now in range(first, last))
        else:
            groups.append([old_start, old_end, first, last])
    for old_start, old_end, first, last in groups:
        was_text, now_text = "".join(old_pieces[old_start:old_end]), "".join(new_pieces[first:last])
        kept = new_pieces[last - 1].lstrip(" ") if last > first else ""
        if old_end > old_start and old_pieces[old_end - 1].lstrip(" ") == kept:  # Only its space belongs to the edit.
            was_text, now_text = was_text.removesuffix(kept), now_text.removesuffix(kept)
        yield Span(file, line, starts[first], now_text, was_text)


def undo(texts: Mapping[str, str], hunks: Iterable[Hunk]) -> dict[str, str]:
    """Return the text of each file that these hunks touch, with the hunks undone. The hunks are in file order."""
    undone: dict[str, str] = {}
    spans = sorted((span for hunk in hunks for span in hunk.spans), key=lambda span: span.start)
    for span in reversed(spans):
        text = undone.get(span.file, texts[span.file])
        undone[span.file] = text[: span.start] + span.old + text[span.start + len(span.new) :]
    return undone


def make_patch(texts: Mapping[str, str], changed: Mapping[str, str]) -> str:
    """Return a patch for `git apply` that turns these files' texts into the changed ones."""
    lines = []
    for file in sorted(changed):
        lines.append(f"diff --git a/{file} b/{file}\n")
        for line in unified_diff(split_lines(texts[file]), split_lines(changed[file]), f"a/{file}", f"b/{file}"):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)
