"""Splits a log of many requests into its entries: JSON lines, Langfuse's export or OpenTelemetry's GenAI spans."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from refbot.authoring.adding.logs import is_conversation
from refbot.checks.base import NOT_JSON, parse_json
from refbot.core.text import as_text, mend_surrogates
from refbot.suite.documents import refuse_too_many_values

_LISTS = ("data", "observations", "traces", "spans", "scopeSpans", "resourceSpans")
_NUMBERED = re.compile(r"gen_ai\.prompt\.(\d+)\.(role|content)")
Entry = tuple[str, Any]  # A place for messages, and the entry's data, which is `NOT_JSON` if it cannot be read.


def read_entries(name: str, text: str) -> Iterator[Entry]:
    """Yield each entry of a log. A span becomes the request that it describes, and other spans are left out."""
    if name.lower().endswith(".csv"):
        csv.field_size_limit(len(text) + 1)
        rows = csv.DictReader(io.StringIO(text, newline=""))
        yield from ((f"{name}:{rows.line_num}", {key: cell for key, cell in row.items() if key}) for row in rows)
        return
    first, _, rest = text.strip().partition("\n")
    is_one_value = not rest or first.rstrip().endswith(("{", "[", ",", ":"))
    whole = _parse(name, text) if is_one_value else NOT_JSON
    if whole is not NOT_JSON or is_one_value:
        yield from ((f"{name}, entry {number}", entry) for number, entry in enumerate(_inside(whole), 1))
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield from ((f"{name}:{number}", entry) for entry in _inside(_parse(f"{name}:{number}", line)))


def _parse(place: str, text: str) -> Any:
    refuse_too_many_values(place, text)
    return parse_json(mend_surrogates(text))


def _inside(data: Any) -> Iterator[Any]:
    waiting = [data]
    while waiting:
        value = waiting.pop()
        lists = [value[key] for key in _LISTS if isinstance(value.get(key), list)] if isinstance(value, dict) else []
        if isinstance(value, list) and not is_conversation(value):
            waiting += reversed(value)
        elif lists and not any(map(is_conversation, lists)):
            waiting += reversed(lists[0])
        elif (
            isinstance(value, dict) and "attributes" in value and not {"spanId", "span_id", "context"}.isdisjoint(value)
        ):
            yield from filter(None, [_request_of_span(value["attributes"])])
        else:
            yield value


def _request_of_span(attributes: Any) -> dict[str, Any] | None:
    if isinstance(attributes, list):  # OTLP's own form
        attributes = _plain({"kvlistValue": {"values": attributes}})
    if not isinstance(attributes, dict):
        return None
    numbered: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if found := _NUMBERED.fullmatch(key):
            numbered.setdefault(int(found[1][:9]), {})[found[2]] = value
    messages = _decoded(attributes.get("gen_ai.input.messages")) or [numbered[n] for n in sorted(numbered)]
    if not is_conversation(messages):
        return None
    return {
        "system": _parts(_decoded(attributes.get("gen_ai.system_instructions"))),
        "messages": list(map(_message, messages)),
    }


def _plain(value: Any) -> Any:
    """Return an OTLP value, such as `{"stringValue": "a"}`, as plain JSON."""
    match value:
        case {"kvlistValue": {"values": list(pairs)}}:
            return {as_text(one.get("key")): _plain(one.get("value")) for one in pairs if isinstance(one, dict)}
        case {"arrayValue": {"values": list(items)}}:
            return list(map(_plain, items))
    return next(iter(value.values()), None) if isinstance(value, dict) else value


def _decoded(value: Any) -> Any:
    return value if not isinstance(value, str) or (data := parse_json(value)) is NOT_JSON else data


def _message(message: dict[str, Any]) -> dict[str, Any]:
    if "parts" not in message:
        return message
    return {
        "role": "user" if message.get("role") == "tool" else message.get("role"),
        "content": _parts(message["parts"]),
    }


def _parts(parts: Any) -> Any:
    """Return OpenTelemetry's parts of a message in the form of Anthropic's, which `logs.py` reads."""

    def converted(part: Any) -> Any:
        match part:
            case {"type": "text", "content": text}:
                return {"type": "text", "text": text}
            case {"type": "tool_call"}:
                return part | {"type": "tool_use"}
            case {"type": "tool_call_response"}:
                result = as_text(part.get("response", part.get("result", "")))
                return {"type": "tool_result", "tool_use_id": part.get("id"), "content": result}
        return part

    return list(map(converted, parts)) if isinstance(parts, list) else parts
