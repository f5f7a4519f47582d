"""The `Dialect` that describes one model API, and helpers that the APIs share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from refbot.core.calls import Attachment, Message
from refbot.core.errors import CallError
from refbot.core.records.replies import FILTERED, Reply, ToolCall, Usage
from refbot.core.text import as_text, mend_surrogates, one_line
from refbot.suite.spec import Tool

Json = dict[str, Any]
CUT_OFF = "the stream ended before the reply was finished"
_FINISHES = {
    "stop": ("end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed", "normal"),
    "length": ("max_tokens", "max_output_tokens"),
    "tool_calls": ("tool_use", "tool_call", "function_call"),
    FILTERED: (
        *("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety"),  # Gemini
        *("content_filtered", "guardrail_intervened", "sensitive"),  # Bedrock and GLM
    ),
}


class Dialect(Struct, frozen=True):
    """The path of one model API, and the functions that write its requests and parse its responses."""

    path: str
    request: Callable[[Sequence[Message], Sequence[Tool]], Json]  # builds the body, without the model and `params`
    parse: Callable[[Json], Reply]
    join_stream: Callable[[Sequence[Json]], Json]  # joins a stream's events into an ordinary response body
    system_prompt: Callable[[Json], str]  # finds the system prompt in a request body
    file_part: Callable[[Attachment, str], Json]  # builds the part of a message for a file, from its Base64 text
    text_part: str = "text"  # the `type` of a part that holds text

    def attach(self, messages: Sequence[Message], parts: Sequence[Json]) -> list[Message]:
        """Return the messages with these parts at the start of the user's last one."""
        last = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=None)
        if last is None:
            return [*messages, {"role": "user", "content": list(parts)}]
        content = messages[last].get("content") or []
        if isinstance(content, str):
            content = [{"type": self.text_part, "text": content}]
        return [*messages[:last], messages[last] | {"content": [*parts, *content]}, *messages[last + 1 :]]

    def read(self, body: str, streamed: bool = False) -> Reply:
        """Parse a response body into a reply. Raise `CallError` if it holds an error or no answer."""
        body = mend_surrogates(body)
        try:
            data = self.join_stream(_events(body)) if streamed else msgspec.json.decode(body)
            if data.get("error"):
                reason = error_text(as_text(data) if streamed else body)
                raise CallError(f"the provider answered with an error: {reason}")
            # Decoding checks the types, which a compatible server may get wrong.
            return msgspec.json.decode(msgspec.json.encode(self.parse(data)), type=Reply)
        except (msgspec.DecodeError, LookupError, TypeError, AttributeError, RecursionError):
            raise CallError(f"the response holds no answer: {one_line(body, 200) or 'it is empty'}") from None


def _events(stream: str) -> list[Json]:
    lines = (line[5:].strip() for line in stream.split("\n") if line.startswith("data:"))
    return [msgspec.json.decode(line) for line in lines if line != "[DONE]"]


def error_text(body: str) -> str:
    """Return the message in an error response as one short line, or the start of the body if it has no message."""
    try:
        data = msgspec.json.decode(mend_surrogates(body))
        data = data[0] if isinstance(data, list) else data
        error = data.get("error", data)
        return one_line(error if isinstance(error, str) else error["message"], 400)
    except (msgspec.DecodeError, LookupError, TypeError, AttributeError):
        return one_line(body, 200)


def usage_with_thinking(input_tokens: int | None, output: int | None, total: int | None, details: Json | None) -> Usage:
    """Return the token counts. Gemini bills its thinking as output, but reports it only as part of the total."""
    if input_tokens and isinstance(total, int):
        output = max(output or 0, total - input_tokens)
    cached, written = ((details or {}).get(name) or 0 for name in ("cached_tokens", "cache_write_tokens"))
    return Usage(input_tokens or 0, output or 0, cached, written)


def finish_of(reason: str) -> str:
    """Return refbot's word for a reason to stop, or the reason itself if it has none."""
    word = reason.partition(":")[0].lower()  # Gemini adds the filter's name, as in `content_filter: SPII`.
    return next((own for own, words in _FINISHES.items() if word == own or word in words), reason)


def has_refusal(content: Any) -> bool:
    """Return True if the provider marks a part of a message's content as a refusal."""
    return isinstance(content, list) and any(part.get("type") == "refusal" for part in content)


def text_of(content: Any) -> str:
    """Return the text of a message's content, which may be null, text or a list of parts. Reasoning is left out."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(
        part.get("text") or part.get("refusal") or "" for part in content if "reasoning" not in part.get("type", "")
    )


def system_text(messages: Sequence[Message]) -> str:
    """Return the text of all system and developer messages, joined by blank lines."""
    return "\n\n".join(text_of(m.get("content")) for m in messages if m.get("role") in ("system", "developer"))


def tool_call(name: str, arguments: Any) -> ToolCall:
    """Return a `ToolCall` with its arguments as text, whether the API gave them as text or as JSON."""
    return ToolCall(name, "" if arguments is None else as_text(arguments))


def past_calls(message: Mapping[str, Any]) -> list[tuple[str, ToolCall]]:
    """Return the id and the call for each tool call in a message, which is in the chat completions format."""
    calls = []
    for call in message.get("tool_calls") or ():
        function = call.get("function", call) if isinstance(call, dict) else None
        if function:
            calls.append((call.get("id", ""), tool_call(function.get("name", ""), function.get("arguments"))))
    return calls


def data_url(file: Attachment, base64: str) -> str:
    return f"data:{file.media_type};base64,{base64}"


def pdf_fields(file: Attachment, base64: str) -> Json:
    """Return a PDF as OpenAI's APIs take it."""
    return {"filename": file.path.rpartition("/")[2], "file_data": data_url(file, base64)}


def tool_definition(tool: Tool) -> Json:
    """Return the tool's definition as OpenAI's APIs take it, leaving out the fields that are not set."""
    optional = {"description": tool.description or None, "strict": tool.strict}
    return {"name": tool.name, "parameters": tool.parameters} | {k: v for k, v in optional.items() if v is not None}
