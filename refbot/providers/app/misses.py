"""Explains a missing recording: where the app's request differs from a recorded one, or from the base branch's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from refbot.core.errors import NOT_RECORDED
from refbot.core.records.replies import Recording
from refbot.core.text import as_text, digest
from refbot.core.wording import code_span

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
_ANY_VOLATILE = re.compile("|".join(_VOLATILE))


def request_parts(data: Any) -> dict[str, str]:
    """Return the parts of a JSON request by their place, such as "message 1" or "tools"."""
    if not isinstance(data, dict):
        return {}
    parts = {}
    for key, value in data.items():
        if key in ("messages", "input") and isinstance(value, list):
            for number, item in enumerate(value, 1):
                is_plain = isinstance(item, dict) and item.keys() <= {"role", "content", "type"} and "content" in item
                parts[f"message {number}"] = as_text(item["content"] if is_plain else item)
        else:
            parts[key] = as_text(value)
    return parts


def hash_parts(parts: Mapping[str, str]) -> dict[str, str] | None:
    """Return what is stored of a request: each part's hash, and its hash without the text that changes by itself."""
    return {place: digest(text, 4) + digest(_ANY_VOLATILE.sub("", text), 4) for place, text in parts.items()} or None


def _nearest(parts: Mapping[str, str], others: Iterable[Mapping[str, str]]) -> tuple[Mapping[str, str], str] | None:
    """Return the other request with the fewest different parts, and the place of the first of them."""

    def differing(other: Mapping[str, str]) -> list[str]:
        return [place for place in {**parts, **other} if other.get(place) != parts.get(place)]

    nearest = min((other for other in others if other != parts), key=lambda other: len(differing(other)), default=None)
    return (nearest, differing(nearest)[0]) if nearest and parts else None


def explain_miss(sent: Mapping[str, str], recorded: Iterable[Recording]) -> str:
    """Return the error for a request with no recording, with the part in which it differs from a recorded one."""
    hashes = hash_parts(sent) or {}
    found = _nearest(hashes, (one.parts for one in recorded if one.parts))
    if found is None:
        return NOT_RECORDED
    nearest, place = found
    message = f"{NOT_RECORDED}. The first request differs from the recorded one in {code_span(place, 40)}"
    if place in hashes and nearest.get(place, "")[4:] == hashes[place][4:]:
        return message + _advice(sent[place])
    return message


def describe_difference(before: Sequence[Mapping[str, str]], now: Sequence[Mapping[str, str]]) -> str:
    """Return the same error with the words that differ from the base branch's requests, or "" if none do."""
    sent = next((one for one in now if one not in before), {})
    found = _nearest(sent, (one for one in before if one not in now))
    if found is None:
        return ""
    nearest, place = found
    old, new = nearest.get(place, ""), sent.get(place, "")
    was, is_now = _first_difference(old, new)
    message = (
        f"{NOT_RECORDED}. The first request differs from the base branch's in {code_span(place, 40)}: "
        f"{code_span(was)} → {code_span(is_now)}"
    )
    return message + _advice(is_now) if _ANY_VOLATILE.sub("", was) == _ANY_VOLATILE.sub("", is_now) else message


def _advice(text: str) -> str:
    """Return the pattern to ignore, for text that differs only in what changes by itself."""
    match, pattern = next(((m, pattern) for pattern in _VOLATILE if (m := re.search(pattern, text))), (None, ""))
    return f". If {code_span(match[0])} changes by itself, add `'{pattern}'` to the target's `ignore`" if match else ""


def _first_difference(old: str, new: str) -> tuple[str, str]:
    """Return the first words that differ, on both sides, with a few words around them."""
    was, now = old.split(), new.split()
    start = next(
        (n for n, pair in enumerate(zip(was, now, strict=False)) if pair[0] != pair[1]), min(len(was), len(now))
    )
    first, last = max(0, start - CONTEXT_WORDS), start + CONTEXT_WORDS + 1
    return " ".join(was[first:last]), " ".join(now[first:last])
