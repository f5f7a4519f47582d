"""Inserts text into a file's content, keeping the file's own line ends."""

import re

LINE_END = re.compile(r"\r\n|\n|\r")


def line_end(text: str) -> str:
    """Return the first line end in the text, or a Unix one if it has none."""
    found = LINE_END.search(text)
    return found[0] if found else "\n"


def column(text: str, position: int) -> int:
    """Return how many characters come before `position` on its line."""
    return position - max(text.rfind("\n", 0, position), text.rfind("\r", 0, position)) - 1


def insert_lines(text: str, position: int, lines: list[str]) -> str:
    """Return the text with `lines` below the line that holds `position`, or above it if `position` starts it."""
    newline = line_end(text)
    added = newline.join(lines)
    if column(text, position) == 0:
        return text[:position] + added + newline + text[position:]
    found = LINE_END.search(text, position)
    end = found.start() if found else len(text)
    return text[:end] + newline + added + text[end:]
