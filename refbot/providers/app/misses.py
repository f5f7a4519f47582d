"""Explains a missing recording: where the app's request first differs from the one that was recorded."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from refbot.core.errors import NOT_RECORDED
from refbot.core.records.replies import Recording
from refbot.core.text import as_text
from refbot.wording import code_span

CONTEXT_WORDS = 2
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
# Text that changes from run to run, most specific first.
_VOLATILE = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"\d{4}-\d\d-\d\d[T ][\d:.]+",
    r"\d{4}-\d\d-\d\d",
    rf"\d\d? {_MONTH}",
    rf"{_MONTH} \d\d?",
    r"\d\d?:\d\d(?::\d\d)?",
    r"\d{9,}(?:\.\d+)?",
    r"[0-9a-f]{12,}",
)


def request_parts(data: Any) -> dict[str, str] | None:
    """Return the parts of a JSON request by their place, such as "message 1" or "tools"."""
    if not isinstance(data, dict):
        return None
    parts = {}
    for key, value in data.items():
        if key in ("messages", "input") and isinstance(value, list):
            for number, item in enumerate(value, 1):
                is_plain = isinstance(item, dict) and item.keys() <= {"role", "content", "type"} and "content" in item
                parts[f"message {number}"] = as_text(item["content"] if is_plain else item)
        else:
            parts[key] = as_text(value)
    return parts


def explain_miss(sent: Mapping[str, str] | None, recorded: Iterable[Recording]) -> str:
    """Return the error for a request with no recording, with how it differs from the nearest recorded request."""
    others = [one.sent for one in recorded if one.sent and one.sent != sent]
    if not (sent and others):
        return NOT_RECORDED
    nearest = min(others, key=lambda other: sum(other.get(place) != sent.get(place) for place in {*other, *sent}))
    place = next(place for place in (*sent, *nearest) if nearest.get(place) != sent.get(place))
    old, new = nearest.get(place, ""), sent.get(place, "")
    was, now = _first_difference(old, new)
    message = (
        f"{NOT_RECORDED}. The first request differs from the recorded one in {code_span(place, 40)}: "
        f"{code_span(was)} → {code_span(now)}"
    )
    for pattern in _VOLATILE:
        if re.findall(pattern, old) != re.findall(pattern, new) and re.sub(pattern, "", was) == re.sub(
            pattern, "", now
        ):
            return f"{message}. If that changes by itself, add `'{pattern}'` to the target's `ignore`"
    return message


def _first_difference(old: str, new: str) -> tuple[str, str]:
    """Return the first words that differ, on both sides, with a few words around them."""
    was, now = old.split(), new.split()
    start = next(
        (n for n, pair in enumerate(zip(was, now, strict=False)) if pair[0] != pair[1]), min(len(was), len(now))
    )
    first, last = max(0, start - CONTEXT_WORDS), start + CONTEXT_WORDS + 1
    return " ".join(was[first:last]), " ".join(now[first:last])
