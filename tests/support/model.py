"""A provider that speaks the three APIs, and answers as a test tells it to."""

import json
import re
from dataclasses import dataclass

from tests.support.server import Response, Server


@dataclass
class Calls:
    """An answer that calls tools: pairs of a name and its arguments."""

    calls: list


def sorts(text):
    """Right, unless the prompt says to call everything a delivery."""
    label = re.findall(r"about (?:a|the) (\w+)", text)[-1]
    return json.dumps({"label": "delivery" if "is delivery" in text else label})


def always_delivery(_):
    return '{"label": "delivery"}'


def said(request):
    messages = request.body.get("messages") or request.body.get("input") or []
    return "\n".join([request.body.get("system", ""), *(str(m.get("content", "")) for m in messages)]).strip()


class FakeModel(Server):
    def __init__(self):
        super().__init__()
        self.answer = sorts
        self.by_model = {}  # The models that answer in another way.
        self.version = "tiny-1"
        self.headers = {}
        self.input_tokens = 100
        self.listing = lambda _: Response({"error": "There is no list of models."}, 404)
        self.lookups = []  # The requests for that list, which are no calls.

    @property
    def calls(self):
        return len(self.requests)

    def note(self, request):
        (self.lookups if "/models" in request.path else self.requests).append(request)

    def respond(self, request):
        if "/models" in request.path:
            return self.listing(request)
        if request.path.endswith("/embeddings"):
            data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
            return Response({"object": "list", "model": "embedder", "data": data, "usage": {"prompt_tokens": 3}})
        answer = self.by_model.get(request.body.get("model"), self.answer)(said(request) or json.dumps(request.body))
        if isinstance(answer, Response):
            return answer
        text, calls = ("", answer.calls) if isinstance(answer, Calls) else (answer, [])
        if request.body.get("stream"):
            return self._stream(request.path, text)
        shape = {"completions": self._chat, "responses": self._responses, "messages": self._messages}
        version = self.version(request) if callable(self.version) else self.version
        body = {"id": "r1", "model": version} | shape[request.path.rpartition("/")[2]](text, calls)
        return Response(body, headers=self.headers)

    def _chat(self, text, calls):
        functions = [
            {"id": "c1", "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
            for name, arguments in calls
        ]
        message = {"role": "assistant", "content": text or None, "tool_calls": functions or None}
        return {
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {"prompt_tokens": self.input_tokens, "completion_tokens": 10, "total_tokens": 110},
        }

    def _responses(self, text, calls):
        output = [
            {"type": "function_call", "call_id": "c1", "name": name, "arguments": _text(given)} for name, given in calls
        ]
        output = output or [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        ]
        return {"status": "completed", "output": output, "usage": {"input_tokens": 100, "output_tokens": 10}}

    def _messages(self, text, calls):
        content = [{"type": "tool_use", "id": "c1", "name": name, "input": given} for name, given in calls]
        return {
            "type": "message",
            "role": "assistant",
            "content": content or [{"type": "text", "text": text}],
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": 100, "output_tokens": 10},
        }

    def _stream(self, path, text):
        halves = text[:5], text[5:]
        if path.endswith("/messages"):
            start = {"id": "r1", "model": self.version} | self._messages("", []) | {"content": []}
            events = [
                {"type": "message_start", "message": start},
                {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
                *(
                    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": h}}
                    for h in halves
                ),
                {"type": "content_block_stop", "index": 0},
                {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}},
                {"type": "message_stop"},
            ]
            body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        else:
            chunks = [{"model": self.version, "choices": [{"index": 0, "delta": {"content": h}}]} for h in halves]
            chunks[-1]["choices"][0]["finish_reason"] = "stop"
            body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
        return Response(body, headers={"content-type": "text/event-stream"})


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
