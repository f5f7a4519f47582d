"""Anthropic's Messages API."""

from collections.abc import Sequence

from refbot.checks.base import parse_json
from refbot.core.calls import Attachment, Message
from refbot.core.errors import CallError
from refbot.core.records.replies import Reply, Usage
from refbot.providers.apis.dialect import (
    CUT_OFF,
    Dialect,
    Json,
    finish_of,
    past_calls,
    system_text,
    text_of,
    tool_call,
    tool_definition,
)
from refbot.suite.spec import Tool

# Version 2026-10-21 rejects `temperature`. A suite can choose it under `headers`.
VERSION = "2023-06-01"
MAX_TOKENS = 4096


def _message(message: Message) -> Json:
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id", ""), "content": message["content"]}
        return {"role": "user", "content": [result]}
    blocks: list[Json] = []
    for call_id, call in past_calls(message):
        arguments = parse_json(call.arguments)
        if not isinstance(arguments, dict):
            arguments = {}
        blocks.append({"type": "tool_use", "id": call_id, "name": call.name, "input": arguments})
    if not blocks:
        return {"role": message["role"], "content": message["content"]}
    if text := text_of(message.get("content")):
        blocks.insert(0, {"type": "text", "text": text})
    return {"role": "assistant", "content": blocks}


def _request(messages: Sequence[Message], tools: Sequence[Tool]) -> Json:
    turns = [_message(message) for message in messages if message["role"] not in ("system", "developer")]
    functions = [
        {"input_schema" if k == "parameters" else k: v for k, v in tool_definition(tool).items()} for tool in tools
    ]
    optional = {"system": system_text(messages), "tools": functions}
    return {"messages": turns, "max_tokens": MAX_TOKENS} | {key: value for key, value in optional.items() if value}


def _file_part(file: Attachment, base64: str) -> Json:
    source = {"type": "base64", "media_type": file.media_type, "data": base64}
    return {"type": "image" if file.is_image else "document", "source": source}


def _parse(body: Json) -> Reply:
    blocks = body["content"]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = tuple(tool_call(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use")
    usage = None
    if counts := body.get("usage"):
        cached = counts.get("cache_read_input_tokens") or 0
        fresh, written = counts.get("input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
        usage = Usage(fresh + written + cached, counts.get("output_tokens") or 0, cached, written)
    reason = body.get("stop_reason") or "end_turn"
    return Reply(text, calls, finish_of(reason), body.get("model") or "", usage)


def _join_stream(events: Sequence[Json]) -> Json:
    body: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        delta = event.get("delta") or {}
        match event["type"]:
            case "message_start":
                body = event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta" if "text" in delta:
                blocks[event["index"]]["text"] += delta["text"]
            case "content_block_delta" if delta.get("partial_json"):
                block = blocks[event["index"]]
                block["input"] = (block.get("input") or "") + delta["partial_json"]
            case "message_delta":
                counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                body |= delta | {"usage": (body.get("usage") or {}) | counts}
            case "error":
                return event
    if not any(event["type"] == "message_delta" and event["delta"].get("stop_reason") for event in events):
        raise CallError(CUT_OFF)
    return body | {"content": list(blocks.values())}


DIALECT = Dialect(
    "/messages", _request, _parse, _join_stream, lambda request: text_of(request.get("system")), _file_part
)
