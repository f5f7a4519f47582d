"""What sets one API apart from another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from refbot.core.calls import Message
from refbot.core.errors import CallError
from refbot.core.records.replies import Reply, ToolCall
from refbot.core.text import as_text, one_line
from refbot.suite.spec import Tool

Json = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    path: str
    request: Callable[[Sequence[Message], Sequence[Tool]], Json]  # the model and `params` go on top
    parse: Callable[[Json], Reply]
    gather: Callable[[Sequence[Json]], Json]  # a stream's events, as the body that no stream would have given
    system_prompt: Callable[[Json], str]  # of a request

    def read(self, body: str, streamed: bool = False) -> Reply:
        try:
            data = self.gather(_events(body)) if streamed else msgspec.json.decode(body)
            if data.get("error"):
                raise CallError(
                    f"the provider answered with an error: {error_text(body if not streamed else as_text(data))}"
                )
            # Decoding checks the types, which a compatible server may get wrong.
            return msgspec.json.decode(msgspec.json.encode(self.parse(data)), type=Reply)
        except (msgspec.DecodeError, LookupError, TypeError, AttributeError, RecursionError):
            raise CallError(f"the response holds no answer: {one_line(body, 200) or 'it is empty'}") from None


def _events(stream: str) -> list[Json]:
    lines = (line[5:].strip() for line in stream.split("\n") if line.startswith("data:"))
    return [msgspec.json.decode(line) for line in lines if line != "[DONE]"]


def error_text(body: str) -> str:
    try:
        data = msgspec.json.decode(body)
        data = data[0] if isinstance(data, list) else data
        error = data.get("error", data)
        return one_line(error if isinstance(error, str) else error["message"], 400)
    except (msgspec.DecodeError, LookupError, TypeError, AttributeError):
        return one_line(body, 200)


def text_of(content: Any) -> str:
    """Content may be null, text, or a list of parts of which some are text."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(
        part.get("text") or part.get("refusal") or "" for part in content if "reasoning" not in part.get("type", "")
    )


def system_text(messages: Sequence[Message]) -> str:
    return "\n\n".join(text_of(m.get("content")) for m in messages if m.get("role") in ("system", "developer"))


def tool_call(name: str, arguments: Any) -> ToolCall:
    return ToolCall(name, "" if arguments is None else as_text(arguments))


def past_calls(message: Mapping[str, Any]) -> list[tuple[str, ToolCall]]:
    """The tool calls in a history message, with their ids. Histories are written in the chat completions form."""
    return [
        (call.get("id", ""), tool_call(function.get("name", ""), function.get("arguments")))
        for call in message.get("tool_calls") or ()
        if isinstance(call, dict) and (function := call.get("function", call))
    ]


def declared(tool: Tool) -> Json:
    optional = {"description": tool.description or None, "strict": tool.strict}
    return {"name": tool.name, "parameters": tool.parameters} | {k: v for k, v in optional.items() if v is not None}
