"""Rewords a report for a test command, whose cases are tests."""

import re
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

_T = TypeVar("_T")
# These fields hold refbot's own sentences, or parts that do. In them, all other text is in code spans.
_WORDED = frozenset(
    {"headline", "explanation", "findings", "blocking", "message", "message_with_effect", "case_marks", "sections"}
    | {
        "title",
        "lead",
        "bullets",
        "noun",
        "notes",
        "next_step",
        "local_next_step",
        "detection_limits",
        "table",
        "header",
    }
    | {"blame", "sentences", "recorded", "live"}
)
_PHRASES = {
    "cases and checks": "tests",
    "cases or checks": "tests",
    "a recording of today's request": "a stored result",
    "needs new recordings": "needs its tests run",
    "If that changes a request": "If that changes a file",
    "the prompt, model or app": "the system",
    "cases": "tests",
    "case": "test",
    "Cases": "Tests",
    "Case": "Test",
    "these replies": "these results",
}
_PHRASE_OR_CODE = re.compile(rf"(`+).*?(?<!`)\1(?!`)|\b({'|'.join(_PHRASES)})\b")


def about_tests(report: _T) -> _T:
    """Return a copy of a report that says "test" where it said "case"."""
    return cast(_T, _reworded(report))


def _reworded(value: Any) -> Any:
    if isinstance(value, str):
        return _PHRASE_OR_CODE.sub(lambda match: _PHRASES.get(match[2], match[0]), value)
    if isinstance(value, list):
        return list(map(_reworded, value))
    if isinstance(value, Struct):
        return replace(value, **{n: _reworded(getattr(value, n)) for n in value.__struct_fields__ if n in _WORDED})
    return value
