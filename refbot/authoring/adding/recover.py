"""Recovers a case's variables from logged JSON, by matching a request's messages against the suite's prompt."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from refbot.authoring.adding.logs import find_request, is_conversation, request_messages
from refbot.authoring.adding.new_case import LINE_END, by_name
from refbot.core.calls import Message
from refbot.core.errors import UsageError
from refbot.core.text import as_text, normalize_name
from refbot.core.wording import code_span, format_names
from refbot.suite.model import Suite

# The prompt is rendered with a numbered gap for each unknown variable. These two characters are for private use.
_GAP = re.compile("\ue000(\\d+)\ue001")
_SYSTEM = ("system", "developer")

_USUAL_NAMES = ("message", "question", "query", "input", "text")  # for what an app's user says
Warn = Callable[[str], None]


def read_entry(
    suite: Suite, name: str, data: Any, given: Mapping[str, Any], known: frozenset[str], warn: Warn
) -> dict[str, Any]:
    """Return a case's values from one entry of a log. The values that are `given` by hand take precedence.

    `known` holds the names that the suite and its cases use.
    """
    is_flat = isinstance(data, dict) and "model" not in data and suite.input_names & {"input", "messages"} & set(data)
    request = None if is_flat else find_request(name, data)
    if request:
        if request.get("previous_response_id") or request.get("conversation"):
            warn("The provider keeps this request's earlier turns, so the case does not have them.")
        found = _from_messages(suite, name, request_messages(name, request), by_name(given), warn)
    elif isinstance(data, dict):
        wanted = known | {"id", "tags", "history", "turns"}
        found = {key: value for key, value in data.items() if normalize_name(key) in wanted and value is not None}
        if unused := [key for key in data if normalize_name(key) not in wanted]:
            warn(f"Left out {format_names(unused)}, which the suite does not use.")
    else:
        raise UsageError(f"{name}: this is neither an object of variables nor the body of a request. Give one of them.")
    return {key: value for key, value in found.items() if normalize_name(key) not in by_name(given)} | dict(given)


class _Pairing(Struct, frozen=True):
    """Each of the prompt's messages with the logged text in its place, and the logged turns that are left over."""

    pairs: list[tuple[str, str]]
    history: list[Message]
    later: int = 0  # how many turns follow the one that the prompt ends with


def _from_messages(
    suite: Suite, name: str, logged: list[Message], given: Mapping[str, Any], warn: Warn
) -> dict[str, Any]:
    unknown = sorted(suite.input_names - given.keys())
    said = [message["content"] for message in logged if message["role"] == "user"]
    if not said and not suite.spec.prompt:
        raise UsageError(f"{name}: the request has no message from a user.")
    if suite.has_turns and (len(said) > 1 or not unknown):
        return {"turns": [{"user": text} for text in said]}
    if not (suite.spec.prompt or suite.spec.system):
        return _without_prompt(suite, name, logged, unknown, warn)
    # A value that is given by hand may be the logged one, or may replace it.
    attempts = [_solve(suite, logged, given), _solve(suite, logged, {}) | dict(given)]
    # An empty value may switch off a part of the prompt. That guess counts only if it explains the whole request.
    guesses = (_solve(suite, logged, {**given, empty: ""}) for empty in unknown)
    attempts += [guess for guess in guesses if _explains(suite, logged, guess)]
    values = next((attempt for attempt in attempts if attempt.keys() >= suite.input_names), None)
    if values is None:
        lacking = [variable for variable in unknown if variable not in attempts[0]]
        raise UsageError(
            f"{name}: {format_names(lacking)} cannot be told from the request, as its messages fit the suite's prompt "
            f"in no way or in several. Give {code_span(lacking[0] + '=...')} by hand."
        )
    pairing = _pair(suite.messages(values), logged)
    if not _explains(suite, logged, values):
        warn("The logged messages differ from those that the suite's prompt gives. The case uses the suite's prompt.")
    if pairing.later:
        warn("The request goes on after the message that the prompt ends with. The case leaves that part out.")
    found = {variable: values[variable] for variable in unknown}
    if pairing.history and "history" not in suite.input_names:
        found["history"] = pairing.history
    return found


def _without_prompt(
    suite: Suite, name: str, logged: list[Message], unknown: Sequence[str], warn: Warn
) -> dict[str, Any]:
    """Return the values for a suite whose app builds its own prompt, in the shape that its first case has."""
    example = by_name(next((case.variables for case in suite.cases.values() if not case.turns), {}))
    turns = [message for message in logged if message["role"] not in _SYSTEM]
    if listed := [variable for variable in unknown if is_conversation(example.get(variable)) and variable != "history"]:
        return {listed[0]: turns}
    if suite.conversations:
        return {"history": logged[: 1 + max(n for n, message in enumerate(logged) if message["role"] == "user")]}
    unknown = [variable for variable in unknown if variable != "history"]
    unknown = [variable for variable in unknown if variable in _USUAL_NAMES][:1] or unknown
    if len(unknown) > 1:
        raise UsageError(
            f"{name}: the suite has no prompt to match the request against. "
            f"Give all but one of {format_names(unknown)} by hand, and that one gets the last user message."
        )
    pairing = _pair([{"role": "user", "content": ""}], logged)
    found: dict[str, Any] = {"history": pairing.history} if pairing.history else {}
    if unknown:
        warn(f"The suite has no prompt, so the whole of the last user message became {code_span(unknown[0])}.")
        found[unknown[0]] = pairing.pairs[-1][1]
    return found


def _solve(suite: Suite, logged: list[Message], start: Mapping[str, Any]) -> dict[str, Any]:
    """Return `start` with each variable that has only one possible value. One that is found may settle another."""
    names, values = sorted(suite.input_names), dict(start)
    gaps = {name: f"\ue000{number}\ue001" for number, name in enumerate(names)}
    while not values.keys() >= gaps.keys():
        try:
            prompt = suite.messages(gaps | values)
        except UsageError:  # the prompt needs a number, a list or a map there
            break
        found: dict[str, str] = {}
        for pattern, text in _pair(prompt, logged).pairs:
            found |= {names[number]: value for number, value in _fill(pattern, text).items() if number < len(names)}
        if found.keys() <= values.keys():
            break
        values = found | values
    return values


def _explains(suite: Suite, logged: list[Message], values: Mapping[str, Any]) -> bool:
    """Return True if the prompt gives exactly the logged messages with these values."""
    try:
        return all(ours == theirs for ours, theirs in _pair(suite.messages(values), logged).pairs)
    except UsageError:
        return False


def _pair(prompt: list[Message], logged: list[Message]) -> _Pairing:
    ours = [message for message in prompt if message["role"] not in _SYSTEM]
    theirs = [message for message in logged if message["role"] not in _SYSTEM]
    pairs = [(_system_text(prompt), _system_text(logged))]
    if not ours:
        return _Pairing(pairs, theirs)
    last = max((index for index, turn in enumerate(theirs) if turn["role"] == ours[-1]["role"]), default=None)
    if last is None:
        return _Pairing([*pairs, (_content(ours[-1]), "")], [])
    earlier = theirs[:last]
    turns = [*zip(ours[:-1], earlier, strict=False), (ours[-1], theirs[last])]
    pairs += [(_content(one), _content(other)) for one, other in turns]
    return _Pairing(pairs, earlier[len(ours) - 1 :], len(theirs) - last - 1)


def _system_text(messages: list[Message]) -> str:
    return "\n\n".join(_content(message) for message in messages if message["role"] in _SYSTEM)


def _content(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(as_text(part.get("text", "") if isinstance(part, dict) else part) for part in content)
    return LINE_END.sub("\n", content).strip()


def _fill(pattern: str, text: str) -> dict[int, str]:
    """Return the text of each gap in the pattern that can be filled in only one way, by the gap's number."""
    pieces = _GAP.split(pattern)
    literals, gaps = pieces[::2], pieces[1::2]
    if not gaps or not text:
        return {}
    earliest = _earliest_fit(literals, text)
    latest = _earliest_fit([literal[::-1] for literal in reversed(literals)], text[::-1])
    if earliest is None or latest is None:
        return {}
    fits = zip(gaps, earliest, reversed(latest), strict=True)
    return {
        int(gap): text[start:end]
        for gap, (start, end), (after, before) in fits
        if (start, end) == (len(text) - before, len(text) - after)
    }


def _earliest_fit(literals: Sequence[str], text: str) -> list[tuple[int, int]] | None:
    """Return the spans between the literals when each is placed as early as it can be, or None if they do not fit."""
    position, end = len(literals[0]), len(text) - len(literals[-1])
    if position > end or not (text.startswith(literals[0]) and text.endswith(literals[-1])):
        return None
    spans = []
    for literal in literals[1:-1]:
        found = text.find(literal, position, end)
        if found < 0:
            return None
        spans.append((position, found))
        position = found + len(literal)
    return [*spans, (position, end)]
