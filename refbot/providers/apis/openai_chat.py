"""OpenAI's Chat Completions API, which many other servers also offer."""

from collections.abc import Sequence

from refbot.core.calls import Attachment, Message
from refbot.core.records.replies import Reply, Usage
from refbot.providers.apis.dialect import (
    Dialect,
    Json,
    data_url,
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
        for call_id, call in past_calls(message)
    ]
    return message | {"tool_calls": calls} if calls else message


def _request(messages: Sequence[Message], tools: Sequence[Tool]) -> Json:
    request: Json = {"messages": list(map(_message, messages))}
    if tools:
        request["tools"] = [{"type": "function", "function": tool_definition(tool)} for tool in tools]
    return request


def _file_part(file: Attachment, base64: str) -> Json:
    if file.is_image:
        return {"type": "image_url", "image_url": {"url": data_url(file, base64)}}
    return {"type": "file", "file": pdf_fields(file, base64)}


def usage_of(body: Json) -> Usage | None:
    """Return the token counts in a response body, or None if it has none."""
    if not (usage := body.get("usage")):
        return None
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return usage_with_thinking(
        usage.get("prompt_tokens"), usage.get("completion_tokens"), usage.get("total_tokens"), cached
    )


def _parse(body: Json) -> Reply:
    choice = body["choices"][0]
    if choice.get("error") or choice.get("finish_reason") == "error":
        raise LookupError
    message = choice["message"]
    calls = tuple(
        tool_call(c["function"]["name"], c["function"].get("arguments")) for c in message.get("tool_calls") or ()
    )
    text = text_of(message.get("content")) or message.get("refusal") or ""
    finish = choice.get("finish_reason") or ("tool_calls" if calls else "stop")
    return Reply(text, calls, finish, body.get("model") or "", usage_of(body))


def _join_stream(events: Sequence[Json]) -> Json:
    body: Json = {}
    text, finish = "", None
    calls: dict[int, Json] = {}
    for event in events:
        body |= {key: event[key] for key in ("model", "usage", "error") if event.get(key)}
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            text += text_of(delta.get("content"))
            finish = choice.get("finish_reason") or finish
            for piece in delta.get("tool_calls") or ():
                call = calls.setdefault(piece.get("index", len(calls)), {"name": "", "arguments": ""})
                for key in call:
                    call[key] += (piece.get("function") or {}).get(key) or ""
    message = {"content": text, "tool_calls": [{"function": call} for call in calls.values()]}
    return body | {"choices": [{"message": message, "finish_reason": finish}] if events else []}


DIALECT = Dialect(
    "/chat/completions", _request, _parse, _join_stream, lambda request: system_text(request["messages"]), _file_part
)
