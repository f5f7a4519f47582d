"""OpenAI's Responses API."""

from collections.abc import Iterator, Sequence

from refbot.core.calls import Attachment, Message
from refbot.core.errors import CallError
from refbot.core.records.replies import Reply
from refbot.providers.apis.dialect import (
    CUT_OFF,
    Dialect,
    Json,
    data_url,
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


def _items(messages: Sequence[Message]) -> Iterator[Json]:
    for message in messages:
        if message["role"] == "tool":
            call_id = message.get("tool_call_id", "")
            yield {"type": "function_call_output", "call_id": call_id, "output": message["content"]}
        elif message.get("content") or not message.get("tool_calls"):
            yield {"type": "message", "role": message["role"], "content": message["content"]}
        for call_id, call in past_calls(message):
            yield {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": call.arguments}


def _request(messages: Sequence[Message], tools: Sequence[Tool]) -> Json:
    # Unlike the other two APIs, this one stores requests and uses strict tool schemas by default. Both are turned off.
    functions = [{"type": "function", "strict": False} | tool_definition(tool) for tool in tools]
    return {"input": list(_items(messages)), "store": False} | ({"tools": functions} if tools else {})


def _file_part(file: Attachment, base64: str) -> Json:
    if file.is_image:
        return {"type": "input_image", "image_url": data_url(file, base64), "detail": "auto"}
    return {"type": "input_file"} | pdf_fields(file, base64)


def _parse(body: Json) -> Reply:
    status = body.get("status")
    if status in ("queued", "in_progress", "failed", "cancelled"):
        raise CallError(f"the response has the status {status}, so it holds no answer")
    output = body["output"]
    messages = [item for item in output if item["type"] == "message"]
    answers = [message for message in messages if message.get("phase") != "commentary"]
    text = "".join(text_of(message["content"]) for message in answers)
    calls = tuple(tool_call(item["name"], item.get("arguments")) for item in output if item["type"] == "function_call")
    finish = "tool_calls" if calls else "stop"
    if messages and not (answers or calls):
        finish = "commentary"
    if any(has_refusal(message["content"]) for message in answers):
        finish = "refusal"
    if status == "incomplete":
        reason = (body.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
        finish = {"max_output_tokens": "length", "content_filter": "content_filter"}.get(reason, "incomplete")
    usage = None
    if counts := body.get("usage"):
        names = ("input_tokens", "output_tokens", "total_tokens", "input_tokens_details")
        usage = usage_with_thinking(*map(counts.get, names))
    return Reply(text, calls, finish, body.get("model") or "", usage)


def _join_stream(events: Sequence[Json]) -> Json:
    ends = [
        one for one in events if one.get("type") in ("response.completed", "response.incomplete", "response.failed")
    ]
    if not ends:
        raise CallError(CUT_OFF)
    return dict(ends[-1]["response"])


def _system_prompt(request: Json) -> str:
    items = request.get("input")
    return request.get("instructions") or system_text(items if isinstance(items, list) else [])


DIALECT = Dialect("/responses", _request, _parse, _join_stream, _system_prompt, _file_part, "input_text")
