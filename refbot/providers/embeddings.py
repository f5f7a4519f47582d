"""The provider behind the `meaning` check, which calls OpenAI's Embeddings API or one like it."""

import math
from dataclasses import dataclass

import msgspec

from refbot.core.calls import LiveResponse, Meter, ReplySource, Request, TargetOutput, fingerprint
from refbot.core.errors import CallError
from refbot.core.records.replies import Reply, Usage
from refbot.core.targets import EmbeddingTarget
from refbot.core.text import digest
from refbot.providers.apis.dialect import error_text
from refbot.providers.base import BaseProvider, reading_answer, unanswered

PATH = "/embeddings"


class _Item(msgspec.Struct):
    embedding: list[float]


class _Tokens(msgspec.Struct):
    prompt_tokens: int | None = None
    total_tokens: int | None = None


class _Response(msgspec.Struct):
    data: tuple[_Item, _Item]
    model: str | None = None
    usage: _Tokens | None = None


@dataclass
class EmbeddingProvider(BaseProvider):
    """Embeds two texts in one call. The reply's text is their cosine, so that no vector has to be recorded."""

    spec: EmbeddingTarget

    def answer(self, request: Request, replies: ReplySource) -> TargetOutput:
        """Return the cosine of the request's two messages. A failed call gives an output with an error."""
        texts = [message["content"] for message in request.messages]
        body = self.spec.params | {"model": self.spec.model, "input": texts}

        def call(meter: Meter) -> LiveResponse:
            response, latency = self.connection.send(meter, "POST", PATH, msgspec.json.encode(body))
            with reading_answer(meter):
                reply = msgspec.structs.replace(_read(response.body), served=response.served)
            return LiveResponse(reply, latency, self.cost)

        try:
            recording = replies.get_reply(request.case, digest([PATH, body]), request.draw, call)
        except CallError as error:
            return unanswered(error)
        return TargetOutput(recording.reply, (recording,), fingerprint(recording.reply))


def _read(body: str) -> Reply:
    """Parse a response into a reply that holds the cosine. Raise `CallError` unless it has two embeddings."""
    try:
        response = msgspec.json.decode(body, type=_Response)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise CallError(f"the response does not hold two lists of numbers: {error_text(body)}") from None
    counts = response.usage or _Tokens()
    tokens = counts.prompt_tokens or counts.total_tokens
    cosine = _cosine(response.data[0].embedding, response.data[1].embedding)
    return Reply(f"{cosine:.4f}", model=response.model or "", usage=Usage(tokens) if tokens else None)


def _cosine(first: list[float], second: list[float]) -> float:
    lengths = math.hypot(*first) * math.hypot(*second)
    if len(first) != len(second) or not 0 < lengths < math.inf:
        raise CallError("the two embeddings cannot be compared, because one is empty or their sizes differ")
    return sum(a * b for a, b in zip(first, second, strict=True)) / lengths
