"""Finds a request to OpenAI's or Anthropic's API in logged JSON, and returns its messages in the chat format."""

from collections.abc import Iterator
from typing import Any

from refbot.checks.base import parse_json
from refbot.core.calls import Message
from refbot.core.errors import UsageError
from refbot.core.text import as_text
from refbot.core.wording import code_span, format_names
from refbot.suite.prompts import ROLES

_TEXT_PARTS = ("text", "input_text", "output_text")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


def find_request(name: str, data: Any) -> dict[str, Any] | None:
    """Return the request body that lies nearest the top of the data, or None if there is none."""
    if is_conversation(data):
        return {"messages": data}
    level = [data]
    while level:
        requests = [value for value in map(_with_messages_parsed, level) if _is_request(value)]
        if any(request != requests[0] for request in requests):
            raise UsageError(f"{name}: this holds {len(requests)} requests. Keep the one that should become a case.")
        if requests:
            return dict(requests[0])
        level = [child for value in level for child in _children(value)]
    return None


def request_messages(name: str, request: dict[str, Any]) -> list[Message]:
    """Return a request's system prompt and turns. Raise `UsageError` if one holds more than text and tool calls."""
    system = request.get("system") or request.get("instructions")
    items = request["messages"] if is_conversation(request.get("messages")) else request["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    messages: list[Message] = [{"role": "system", "content": _text(name, system)}] if system else []
    for item in items:
        for message in _messages(name, item):
            if message.get("tool_calls") and messages and messages[-1]["role"] == "assistant":
                messages[-1]["tool_calls"] = [*messages[-1].get("tool_calls", []), *message["tool_calls"]]
                messages[-1]["content"] += message["content"]
            else:
                messages.append(message)
    return messages


def is_conversation(value: Any) -> bool:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return False
    return any("role" in item for item in value)


def _with_messages_parsed(value: Any) -> Any:
    """Return a request whose messages were logged as JSON inside a string with those messages in its place."""
    for key in ("messages", "input") if isinstance(value, dict) else ():
        if isinstance(value.get(key), str) and value[key].lstrip().startswith(("[", "{")):
            inner = parse_json(value[key])
            if is_conversation(inner):
                return value | {key: inner}
            if _is_request(inner):
                return inner
        elif _is_request(value.get(key)):
            return value[key]
    return value


def _is_request(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if isinstance(value.get("input"), str) and ("model" in value or "instructions" in value):
        return True
    return is_conversation(value.get("messages")) or is_conversation(value.get("input"))


def _children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):  # a body that was logged as text
        return [parse_json(value)]
    return value if isinstance(value, list) else []


def _messages(name: str, item: dict[str, Any]) -> Iterator[Message]:
    """Yield the chat messages that one message or item of a request stands for."""
    kind, content = item.get("type"), item.get("content")
    if kind in _THOUGHTS:
        return
    if kind in ("function_call", "tool_use"):
        function = {"name": item.get("name"), "arguments": as_text(item.get("arguments", item.get("input", {})))}
        call = {"id": item.get("call_id") or item.get("id"), "type": "function", "function": function}
        yield {"role": "assistant", "content": "", "tool_calls": [call]}
    elif kind in ("function_call_output", "tool_result") or item.get("role") == "tool":
        call_id = item.get("call_id") or item.get("tool_use_id") or item.get("tool_call_id")
        yield {"role": "tool", "tool_call_id": call_id, "content": _text(name, item.get("output", content))}
    elif kind not in (None, "message"):
        raise _not_text(name, kind)
    elif item.get("role") not in ROLES:
        role = code_span(item.get("role") or "")
        raise UsageError(f"{name}: a message has the role {role}. Give it one of {format_names(ROLES)}.")
    else:
        parts = content if isinstance(content, list) else [content]
        results, calls = _of_type(parts, "tool_result"), _of_type(parts, "tool_use")
        text = _text(name, [part for part in parts if part not in (*results, *calls)])
        for result in results:
            yield from _messages(name, result)
        if text or not (results or calls or item.get("tool_calls")):
            yield {"role": item["role"], "content": text}
        for block in calls:
            yield from _messages(name, block)
        if isinstance(item.get("tool_calls"), list) and item["tool_calls"]:
            yield {"role": "assistant", "content": "", "tool_calls": item["tool_calls"]}


def _of_type(parts: list[Any], kind: str) -> list[dict[str, Any]]:
    return [part for part in parts if isinstance(part, dict) and part.get("type") == kind]


def _text(name: str, content: Any) -> str:
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append("" if part is None else as_text(part))
        elif part.get("type", "text") in _TEXT_PARTS and "text" in part:
            texts.append(as_text(part["text"]))
        elif part.get("type") not in _THOUGHTS:
            raise _not_text(name, part.get("type"))
    return "\n".join(texts)


def _not_text(name: str, kind: object) -> UsageError:
    return UsageError(
        f"{name}: the request has a part of the type {code_span(kind or 'unknown')}, "
        "but a case holds only text and tool calls. Take that part out."
    )
