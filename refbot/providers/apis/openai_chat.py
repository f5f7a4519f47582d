"""OpenAI's Chat Completions API, which many other servers also offer."""

from collections.abc import Sequence

from refbot.core.calls import Attachment, Message
from refbot.core.errors import CallError
from refbot.core.records.replies import FILTERED, Reply, Usage
from refbot.providers.apis.dialect import (
    CUT_OFF,
    Dialect,
    Json,
    data_url,
    finish_of,
    has_refusal,
    past_calls,
    pdf_fields,
    system_text,
    text_of,
    tool_call,
    tool_definition,
    usage_with_thinking,
)
from refbot.suite.spec import Tool


def _message(message: Message) -> Message:
    if "tool_calls" not in message:
        return message
    calls = [
        {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        | {key: given[key] for key in given if key == "extra_content"}  # Gemini wants its signature back.
        for given in message["tool_calls"] or ()
        for call_id, call in past_calls({"tool_calls": [given]})
    ]
    return message | {"tool_calls": calls} if calls else message


def _request(messages: Sequence[Message], tools: Sequence[Tool]) -> Json:
    request: Json = {"messages": list(map(_message, messages))}
    if tools:
        request["tools"] = [{"type": "function", "function": tool_definition(tool)} for tool in tools]
    return request


def image_part(file: Attachment, base64: str) -> Json:
    return {"type": "image_url", "image_url": {"url": data_url(file, base64)}}


def _file_part(file: Attachment, base64: str) -> Json:
    return image_part(file, base64) if file.is_image else {"type": "file", "file": pdf_fields(file, base64)}


def usage_of(body: Json) -> Usage | None:
    """Return the token counts in a response body, or None if it has none."""
    if not (usage := body.get("usage")):
        return None
    names = ("prompt_tokens", "completion_tokens", "total_tokens", "prompt_tokens_details")
    return usage_with_thinking(*map(usage.get, names))


def _parse(body: Json) -> Reply:
    choice = body["choices"][0]
    if choice.get("error") or choice.get("finish_reason") == "error":
        raise LookupError
    reason = finish_of(choice.get("finish_reason") or "")
    message = (choice.get("message") or {}) if reason == FILTERED else choice["message"]
    calls = tuple(
        tool_call(c["function"]["name"], c["function"].get("arguments")) for c in message.get("tool_calls") or ()
    )
    text = text_of(message.get("content")) or message.get("refusal") or ""
    finish = reason or ("tool_calls" if calls else "stop")
    if message.get("refusal") or has_refusal(message.get("content")):
        finish = "refusal"
    return Reply(text, calls, finish, body.get("model") or "", usage_of(body))


def _join_stream(events: Sequence[Json]) -> Json:
    body: Json = {}
    message, finish = {"content": "", "refusal": ""}, None
    calls: list[Json] = []
    latest: dict[int | None, Json] = {}  # Some servers give every call the same index, so a new id starts a new call.
    for event in events:
        body |= {key: event[key] for key in ("model", "usage", "error") if event.get(key)}
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            message = {key: text + text_of(delta.get(key)) for key, text in message.items()}
            finish = choice.get("finish_reason") or finish
            for piece in delta.get("tool_calls") or ():
                call, function = latest.get(piece.get("index")), piece.get("function") or {}
                if call is None or _starts_another(piece, call):
                    calls.append(call := {"id": piece.get("id"), "name": "", "arguments": ""})
                    latest[piece.get("index")] = call
                for key in ("name", "arguments"):
                    call[key] += function.get(key) or ""
    if not (finish or "error" in body):
        raise CallError(CUT_OFF)
    whole = {**message, "tool_calls": [{"function": call} for call in calls]}
    return body | {"choices": [{"message": whole, "finish_reason": finish}]}


def _starts_another(piece: Json, call: Json) -> bool:
    """Return True if a piece of a stream that names a tool belongs to another call than the one before it."""
    if not (piece.get("function") or {}).get("name"):
        return False
    return piece["id"] != call["id"] if piece.get("id") else bool(call["arguments"])


DIALECT = Dialect(
    "/chat/completions", _request, _parse, _join_stream, lambda request: system_text(request["messages"]), _file_part
)
