"""Hashes, and small operations on text."""

import hashlib
import re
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
def normalize_name(name: str) -> str:
    """The form in which two spellings of a column or variable name meet."""
    return "_".join(name.replace("-", " ").casefold().split())


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def escape_workflow_commands(text: str) -> str:
    """For a log, in which GitHub's runner would obey `##[error]` anywhere and `::error` at the start of a line."""
    return _COMMAND_START.sub(r"\1: :", printable(text).replace("##[", "## ["))


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def one_line(text: str, width: int) -> str:
    return clip(" ".join(printable(text[: width * 4]).split()), width)


def slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()[:48]))
