"""Explains a missing recording: where the app's request differs from a recorded one, or from the base branch's."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from refbot.core.errors import NOT_RECORDED
from refbot.core.personal_data import PersonalData
from refbot.core.records.replies import Recording
from refbot.core.text import as_text, digest
from refbot.core.wording import code_span

Requests = Sequence[Mapping[str, str]]
CONTEXT_WORDS = 2
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
# Text that changes from run to run, most specific first.
_VOLATILE = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"\d{4}-\d\d-\d\d[T ][\d:.]+",
    r"\d{4}-\d\d-\d\d",
    rf"\d\d? {_MONTH}",
    rf"{_MONTH} \d\d?",
    r"\d\d?:\d\d(?::[\d.]+)?",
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


def _difference(before: Requests, now: Requests) -> tuple[str, str, str] | None:
    """Return the place at which the first new request differs from an old one, and the words on both sides."""
    sent = next((one for one in now if one not in before), {})
    found = _nearest(sent, (one for one in before if one not in now))
    return found and (found[1], *_first_difference(found[0].get(found[1], ""), sent.get(found[1], "")))


def describe_difference(before: Requests, now: Requests) -> str:
    """Return the error for a missing recording, with the words that differ from the base branch's, or "" if none do."""
    found = _difference(before, now)
    if found is None:
        return ""
    place, was, is_now = found
    message = (
        f"{NOT_RECORDED}. The first request differs from the base branch's in {code_span(place, 40)}: "
        f"{code_span(was)} → {code_span(is_now)}"
    )
    return message + _advice(is_now) if _ANY_VOLATILE.sub("", was) == _ANY_VOLATILE.sub("", is_now) else message


def holds_a_time(requests: Requests) -> bool:
    """Return True if a request may hold the present time, which differs only once a second has passed."""
    now = re.compile(rf"\d:\d\d:\d\d|\b{str(int(time.time()))[:6]}\d{{4}}")
    return any(now.search(text) for request in requests for text in request.values())


def describe_replay_fault(first: Requests, again: Requests, personal: PersonalData) -> str:
    """Return why an app cannot be replayed, given its requests in two runs of one case, or "" if it can be."""
    today = time.strftime("%Y-%m-%d")
    if found := _difference(first, again):
        place, was, now = found
        cause = f"{code_span(place, 40)} was {code_span(was)} in one run and {code_span(now)} in the next"
        volatile = now if _ANY_VOLATILE.sub("", was) == _ANY_VOLATILE.sub("", now) else ""
    elif any(today in text for request in first for text in request.values()) and not personal.in_repository([today]):
        cause, volatile = f"its requests hold today's date, {today}", today
    else:
        return ""
    patterns = dict.fromkeys(f"'{_pattern_for(text)[1]}'" for text in _ANY_VOLATILE.findall(volatile))
    fix = f"`ignore: [{', '.join(patterns)}]`" if patterns else "`replay: false`"
    return personal.replace(f"the app cannot be replayed until its target has {fix}, because {cause}")


def _pattern_for(text: str) -> tuple[str, str]:
    """Return the first text that may change by itself, and the pattern that matches it. Both may be empty."""
    return next(((match[0], pattern) for pattern in _VOLATILE if (match := re.search(pattern, text))), ("", ""))


def _advice(text: str) -> str:
    """Return the pattern to ignore, for text that differs only in what changes by itself."""
    found, pattern = _pattern_for(text)
    return f". If {code_span(found)} changes by itself, add `'{pattern}'` to the target's `ignore`" if found else ""


def _first_difference(old: str, new: str) -> tuple[str, str]:
    """Return the first words that differ, on both sides, with a few words around them."""
    was, now = old.split(), new.split()
    start = next(
        (n for n, pair in enumerate(zip(was, now, strict=False)) if pair[0] != pair[1]), min(len(was), len(now))
    )
    first, last = max(0, start - CONTEXT_WORDS), start + CONTEXT_WORDS + 1
    return " ".join(was[first:last]), " ".join(now[first:last])
