"""The providers that call a model's API themselves, for a reply or for embeddings."""

import math
import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import msgspec

from refbot.core.calls import Attachment, LiveResponse, Meter, ReplySource, Request, TargetOutput, fingerprint
from refbot.core.errors import CallError, RequestRefused
from refbot.core.records.replies import FILTERED, Reply, Usage
from refbot.core.targets import EmbeddingTarget, ModelTarget
from refbot.core.text import digest
from refbot.providers.apis.catalog import DIALECTS
from refbot.providers.apis.dialect import Json, error_text
from refbot.providers.apis.openai_chat import image_part
from refbot.providers.base import BaseProvider, reading_answer, unanswered
from refbot.providers.stand_ins import with_stand_ins
from refbot.suite.spec import Tool

# Any other reason to stop leaves the turn open, or breaks it off through no choice of the model or the suite.
_FINISHED = ("stop", "length", "tool_calls", FILTERED, "refusal")
# The error codes with which Azure, OpenAI, LiteLLM and Alibaba refuse a request for its content.
_FILTER_CODE = re.compile(
    r'"(?:code|type)"\s*:\s*"(?:content_filter|content_policy_violation|ResponsibleAIPolicyViolation|invalid_prompt'
    r'|data_inspection_failed|bio_policy)"'
)
# OpenAI also sends this one for every request while an account is suspended.
_CYBER_CODE = re.compile(r'"code"\s*:\s*"cyber_policy"')
PATH = "/embeddings"


def _why_unfinished(reply: Reply) -> str:
    """Return why the reply is not an answer that can be scored, or "" if it is one."""
    if reply.finish not in _FINISHED:
        return f"the model stopped before its final answer ({reply.finish})"
    if reply.finish == "length" and not (reply.text.strip() or reply.tool_calls):
        return "the model spent its whole token limit before any answer; raise the limit in params"
    return ""


def _as_base64(file: Attachment) -> str:
    return b64encode(file.read()).decode()


@dataclass
class ModelProvider(BaseProvider):
    """Answers a case with one call to a model's API."""

    spec: ModelTarget
    tools: Sequence[Tool]

    def answer(self, request: Request, replies: ReplySource) -> TargetOutput:
        """Return the model's reply to the request's messages. A failed call gives an output with an error."""
        dialect = DIALECTS[self.spec.provider]
        # In the body that identifies the request, a file's hash stands for its bytes.
        body = self._body(request, attrgetter("hash"))

        def call(meter: Meter) -> LiveResponse:
            content = msgspec.json.encode(
                self._body(request, _as_base64, self._is_gemini()) if request.attachments else body
            )
            try:
                response, latency = self.connection.send(meter, "POST", dialect.path, content)
            except RequestRefused as refusal:
                if _CYBER_CODE.search(refusal.response.body):
                    self._require_access(meter)
                elif not _FILTER_CODE.search(refusal.response.body):
                    raise
                return LiveResponse(Reply(finish=FILTERED, usage=Usage()), 0, lambda _: 0.0)
            with reading_answer(meter):
                reply = msgspec.structs.replace(dialect.read(response.body), served=response.served)
            if reason := _why_unfinished(reply):
                meter.charge_unanswered(LiveResponse(reply, latency, self.cost) if reply.usage else None)
                raise CallError(reason)
            return with_stand_ins(LiveResponse(reply, latency, self.cost), request.personal)

        try:
            recording = replies.get_reply(request.case, digest([dialect.path, body]), request.draw, call)
        except CallError as error:
            return unanswered(error)
        return TargetOutput(recording.reply, (recording,), fingerprint(recording.reply))

    def _require_access(self, meter: Meter) -> None:
        """Raise an error if a harmless request is refused too, as a refusal then says nothing about its case."""
        dialect = DIALECTS[self.spec.provider]
        body = {"model": self.spec.model} | dialect.request([{"role": "user", "content": "Say OK."}], self.tools)
        self.connection.send(meter, "POST", dialect.path, msgspec.json.encode(body | self.spec.params))
        meter.charge_unanswered()

    def _is_gemini(self) -> bool:
        is_googles = self.spec.model.startswith("gemini") or self.connection.endpoint.host.endswith(".googleapis.com")
        return is_googles and self.spec.provider == "openai"

    def _body(self, request: Request, file_text: Callable[[Attachment], str], for_gemini: bool = False) -> Json:
        dialect, messages = DIALECTS[self.spec.provider], request.messages
        if request.attachments:
            as_part = image_part if for_gemini else dialect.file_part  # Gemini takes a PDF only in an image's place.
            parts = [as_part(file, file_text(file)) for file in request.attachments]
            messages = dialect.attach(messages, parts)
        return {"model": self.spec.model} | dialect.request(messages, request.tools or self.tools) | self.spec.params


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
