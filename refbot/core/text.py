"""Hashes, and small operations on text."""

import hashlib
import re
from functools import lru_cache
from typing import Any

import msgspec

MAX_TEMPLATE_OUTPUT = 5_000_000  # characters in a rendered template, and in each value on the way to it
TEMPLATE_OUTPUT_TOO_LONG = f"the output exceeds the limit of {MAX_TEMPLATE_OUTPUT:,} characters"

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")  # These change the direction of the text around them.
# In JSON: an escaped backslash, a whole surrogate pair, or (in the group) half of one.
_SURROGATE_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_COMMAND_START = re.compile(r"^([^\S\n]*)::", re.MULTILINE)
_SORTED_JSON = msgspec.json.Encoder(order="sorted")


def digest(value: object, length: int = 16) -> str:
    """Return the first `length` hex digits of the SHA-256 of a JSON value. The order of keys does not matter."""
    return hashlib.sha256(_SORTED_JSON.encode(value)).hexdigest()[:length]


def as_text(value: Any) -> str:
    """Return a string unchanged, and any other value as one line of JSON."""
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def pretty_json(value: object) -> str:
    """Return the value as indented JSON with sorted keys."""
    return msgspec.json.format(_SORTED_JSON.encode(value), indent=2).decode()


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return a column or variable name in lower case, with underscores for spaces and hyphens."""
    return "_".join(name.replace("-", " ").casefold().split())


def mend_surrogates(json: str) -> str:
    """Return JSON text in which each escape for half a surrogate pair is replaced by U+FFFD, so that it can be read."""
    if "\\ud" not in json and "\\uD" not in json:
        return json
    return _SURROGATE_ESCAPE.sub(lambda match: "\ufffd" if match[1] else match[0], json)


def escape_reordering(text: str) -> str:
    """Return the text with each character that overrides the direction of text written as its JSON escape."""
    return text if text.isascii() else _REORDERING.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def printable(text: str) -> str:
    """Return the text with control characters replaced by U+FFFD, and text-direction overrides shown as escapes."""
    return escape_reordering(_UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n")))


def escape_workflow_commands(text: str) -> str:
    """Return text that is safe to print in a GitHub Actions log.

    The runner obeys `##[error]` anywhere and `::error` at the start of a line, so a space is put into both.
    """
    return _COMMAND_START.sub(r"\1: :", printable(text).replace("##[", "## ["))


def clip(text: str, width: int) -> str:
    """Cut the text to at most `width` characters, ending in an ellipsis if anything was cut."""
    return text if len(text) <= width else text[: width - 1] + "…"


def one_line(text: str, width: int) -> str:
    """Return the text as one printable line of at most `width` characters."""
    return clip(" ".join(printable(text[: width * 4]).split()), width)


def slug(text: str) -> str:
    """Return the start of the text as lower-case letters and digits joined by hyphens, for use as a name."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()[:48]))
