"""Formats names, counts and scores for messages.

A message is one line of Markdown in which everything that came from a user or a model
has gone through `code_span`. It then reads well in a terminal and stays text on GitHub.
"""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from refbot.core.text import one_line


def fence_for(text: str, shortest: int) -> str:
    """Return a run of at least `shortest` backticks that is longer than any run inside `text`."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest + 1)


def code_span(value: object, width: int = 120) -> str:
    """Return the value as a one-line Markdown code span, cut to `width`. Backticks in the value cannot end it."""
    text = one_line(str(value), width) or '""'
    fence = fence_for(text, 1)
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def format_names(names: Sequence[str], shown: int = 5) -> str:
    """Return the first `shown` names as code spans, followed by "and N more" if there are others."""
    listed = ", ".join(code_span(name, 60) for name in names[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown:,} more"


def pluralize(number: int, noun: str, plural: str = "") -> str:
    """Return the number with its noun, such as "1 case" or "1,200 cases"."""
    if number != 1:
        noun = plural or noun + "s"
    return f"{number:,} {noun}"


def closest_name(typed: str, valid: Iterable[str]) -> str | None:
    """Return the valid name that `typed` is most likely a misspelling of, or None if none is close."""
    close = get_close_matches(typed.lower(), sorted(valid), n=1)
    return close[0] if close else None


def suggestion(typed: str, valid: Iterable[str]) -> str:
    """Return a sentence that suggests the closest valid name, or lists the valid names if none is close."""
    names = sorted(valid)
    closest = closest_name(typed, names)
    if closest is not None:
        return f"Did you mean {code_span(closest)}?"
    return f"Choose from {format_names(names, 24)}." if names else "There is none to choose from."


def format_score(value: float | None, places: int = 2) -> str:
    """Return the score to `places` decimals with halves rounded up, or a dash for None."""
    return "–" if value is None else f"{value + 1e-12:.{places}f}"


def format_score_pair(one: float | None, other: float | None) -> tuple[str, str]:
    """Format two scores to two decimals, or to four if they differ but would look the same at two."""
    places = 4 if one != other and format_score(one) == format_score(other) else 2
    return format_score(one, places), format_score(other, places)
