"""Hashes, and the few ways in which messages spell things.

A message is one line of Markdown in which everything that came from a user or a model
has gone through `code`. It then reads well in a terminal and stays text on GitHub.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import msgspec

# Control characters, and those that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COMMAND_START = re.compile(r"^([^\S\n]*)::", re.MULTILINE)
_SORTED_JSON = msgspec.json.Encoder(order="sorted")


def digest(value: object, length: int = 16) -> str:
    """A hash of a JSON value that does not depend on the order of keys."""
    return hashlib.sha256(_SORTED_JSON.encode(value)).hexdigest()[:length]


def as_text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def pretty_json(value: object) -> str:
    return msgspec.json.format(_SORTED_JSON.encode(value), indent=2).decode()


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """The form in which two spellings of a column or variable name meet."""
    return "_".join(name.replace("-", " ").casefold().split())


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def inert(text: str) -> str:
    """For a log, in which GitHub's runner would obey `##[error]` anywhere and `::error` at the start of a line."""
    return _COMMAND_START.sub(r"\1: :", printable(text).replace("##[", "## ["))


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def one_line(text: str, width: int) -> str:
    return clip(" ".join(printable(text[: width * 4]).split()), width)


def fence_for(text: str, shortest: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest + 1)


def code(value: object, width: int = 120) -> str:
    """A Markdown code span that nothing inside can close."""
    text = one_line(str(value), width) or '""'
    fence = fence_for(text, 1)
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def some(names: Sequence[str], shown: int = 5) -> str:
    listed = ", ".join(code(name, 60) for name in names[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown:,} more"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def suggestion(typed: str, valid: Iterable[str]) -> str:
    """The nearest valid name, or all of them when none is near."""
    names = sorted(valid)
    if near := get_close_matches(typed.lower(), names, n=1):
        return f"Did you mean {code(near[0])}?"
    return f"Choose from {some(names, 24)}." if names else "There is none to choose from."


def slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()[:48]))


def score(value: float | None, places: int = 2) -> str:
    """Halves round up, as people expect."""
    return "–" if value is None else f"{value + 1e-12:.{places}f}"


def told_apart(one: float | None, other: float | None) -> tuple[str, str]:
    places = 4 if one != other and score(one) == score(other) else 2
    return score(one, places), score(other, places)
