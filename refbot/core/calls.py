"""The requests and replies that all providers and checks share, and the reasoning inside a reply."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from refbot.core.errors import CallError
from refbot.core.personal_data import PersonalData
from refbot.core.records.replies import FromRequest, RawResponse, Recording, Reply, ToolCall
from refbot.core.text import digest

Message = dict[str, Any]
SETUP = "(setup)"  # The case under which the model calls of an app's `setup` are recorded.
# The marks that models are trained to write. A tag that a prompt asks for, such as `<reasoning>`, is not one.
_MARKS = (
    ("<think>", "</think>"),  # DeepSeek, Qwen, GLM and most others
    ("<thought>", "</thought>"),  # Gemini and EXAONE
    ("[THINK]", "[/THINK]"),  # Mistral
    ("◁think▷", "◁/think▷"),  # Kimi
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere
    ("<|channel>thought", "<channel|>"),  # Gemma
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),  # gpt-oss
)
_OPENINGS = tuple(opening for opening, _ in _MARKS)
_UNOPENED = re.compile(r"(?<![`\"' ])</think>|(?<= )</think>(?= *\n)")  # As a word of a sentence, it is only text.


class Attachment(Struct, frozen=True):
    """An image or a PDF that is sent with a case. Its bytes are read again when they are needed."""

    path: str  # in the repository
    media_type: str
    size: int
    hash: str
    read: Callable[[], bytes]

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")


class Request(Struct, frozen=True, gc=False):
    """The input for one sample of one case."""

    case: str
    draw: int
    messages: list[Message]
    variables: dict[str, Any]
    personal: PersonalData  # It takes personal data out of the reply.
    tools: Sequence[Any] | None = None  # The case's own tools, which are sent in place of the suite's.
    attachments: Sequence[Attachment] = ()
    turn: int = 0  # In a conversation, this turn's number from 1.
    has_next_turn: bool = False

    def for_application(self) -> dict[str, Any]:
        """Return the input for the user's app: the case's variables, and the rendered prompt if there is one."""
        if not self.messages:
            return self.variables
        return {"prompt": self.messages[-1]["content"], "messages": self.messages} | self.variables


class Step(Struct, frozen=True):
    """One model call of an app, with the tool calls that it made and the results that came back. It is never stored."""

    sent: Mapping[str, str]  # The parts of the request, by their place.
    text: str
    tool_calls: Sequence[ToolCall] = ()
    results: Sequence[str] = ()
    turn: int = 0


class TargetOutput(Struct, frozen=True, gc=False):
    """A target's reply to one request, with the model calls that produced it."""

    reply: Reply
    calls: tuple[Recording, ...]
    fingerprint: str
    error: str = ""
    unrecorded: bool = False
    system_prompts: tuple[str, ...] = ()  # The system prompts that the user's app sent.
    latency_ms: int | None = None  # Set for the user's app. A model's latency is in its one call.
    ignored: frozenset[str] = frozenset()  # The words in the app's requests that `ignore` matched.
    requests: Sequence[dict[str, str]] = ()  # The parts of each request of the app. They are never stored.
    steps: Sequence[Step] = ()
    tools: Mapping[str, str] = {}  # The definition of each tool that the app sent, by its name.


def fingerprint(*replies: Reply) -> str:
    """Return a short hash of the replies' text and tool calls."""
    return digest([(reply.text, reply.tool_calls) for reply in replies], 8)


class LiveResponse(Struct, frozen=True):
    """The reply to one live call, with its latency and a function that prices it."""

    reply: Reply
    latency_ms: int
    price: Callable[[Reply], float | None]  # Called only when needed, because the price list loads slowly.
    raw: RawResponse | None = None
    parts: dict[str, str] | None = None
    from_request: FromRequest | None = None


class Meter(Protocol):
    """Counts the tries of live calls that may be billed, and holds them to the spending limits."""

    def admit(self) -> None:
        """Count a try that is about to be made, or raise `LimitReached`."""

    def refund(self) -> None:
        """Take back a try that was never sent, or that the provider turned away."""

    def charge_unanswered(self, response: LiveResponse | None = None) -> None:
        """Note a try that may be billed but gave no answer. Pass its response if that holds token counts."""


Call = Callable[[Meter], LiveResponse]


class ReplySource(Protocol):
    """Returns the recorded reply to a request. Outside Lane A, it makes a live call if there is none."""

    def get_reply(self, case: str, request: str, draw: int, call: Call) -> Recording: ...

    def has_reply(self, case: str, request: str, draw: int) -> bool:
        """Return True if the reply to this request is recorded."""

    def recorded_for(self, case: str) -> list[Recording]:
        """Return the recorded calls of a case, whatever their requests were."""


class Provider(Protocol):
    """Gets a target's replies from a model API, the user's app or a service."""

    runs_code: bool  # True if it runs the user's code, which takes time even in a replay.
    replay_fault: str | None  # Why the app cannot be replayed. It is empty if it can be, and None until that is tried.

    def set_up(self, personal: PersonalData, replies: ReplySource) -> CallError | None:
        """Do what must be done before a run's first case. Return the error if that fails."""

    def answer(self, request: Request, replies: ReplySource) -> TargetOutput: ...

    def restart(self) -> None:
        """End the processes of the user's app, so that the next case starts in a new one."""

    def unavailable(self) -> str:
        """Return why no live call can be made, such as a missing key, or an empty string if one can."""

    def cost(self, reply: Reply) -> float | None:
        """Return a reply's cost in US dollars, from the target's `price` or the price list, or None if unknown."""

    def close(self) -> None: ...


def split_reasoning(text: str) -> tuple[str, str] | None:
    """Return the reasoning and the answer, or None if the text does not start with reasoning.

    If the reasoning never ends, the answer is empty.
    """
    rest, thoughts = text.lstrip(), []
    while rest.startswith(_OPENINGS):
        opening, closing = next(marks for marks in _MARKS if rest.startswith(marks[0]))
        thought, _, rest = rest.removeprefix(opening).partition(closing)
        thoughts.append(_without_leftovers(thought).strip())
        rest = rest.lstrip()
    if thoughts:
        return "\n".join(thoughts), _without_leftovers(rest)
    # Some chat templates put the opening mark in the prompt, so the reply has only the closing one.
    end = _UNOPENED.search(rest) if "</think>" in rest and not rest.startswith(("{", "[", "`")) else None
    if end and "<think>" not in rest[: end.start()]:
        return rest[: end.start()].strip(), rest[end.end() :].lstrip()
    return None


def _without_leftovers(text: str) -> str:
    """Remove the marks with which gpt-oss ends a message."""
    return text.removesuffix("<|return|>").removesuffix("<|start|>assistant").removesuffix("<|end|>")
