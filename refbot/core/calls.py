"""What goes to a model and what comes back, in one shape for every provider."""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from refbot.core.text import digest

Message = dict[str, Any]


class ToolCall(Struct, frozen=True):
    name: str
    arguments: str  # as the model wrote them, which may not be JSON


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    input: int = 0  # includes `cached`
    output: int = 0
    cached: int = 0


class Reply(Struct, frozen=True, omit_defaults=True, gc=False):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: str = ""  # stop, length, tool_calls, or the provider's own word
    model: str = ""
    usage: Usage | None = None


class RawResponse(Struct, frozen=True):
    """A response as the user's own application must receive it again."""

    content_type: str
    body: str
    status: int = 200


class Recording(Struct, omit_defaults=True, gc=False):
    """One paid call. `draw` tells apart the samples and second looks of one request."""

    case: str
    request: str
    draw: int
    reply: Reply
    raw: RawResponse | None = None
    cost: float | None = None  # from the price list on the day of the call
    latency_ms: int | None = None


class Request(Struct, frozen=True, gc=False):
    """One sample of one case."""

    case: str
    draw: int
    messages: list[Message]
    variables: dict[str, Any]

    def for_application(self) -> dict[str, Any]:
        """The case's variables, with the rendered prompt and the history if there are any."""
        if not self.messages:
            return self.variables
        return {"prompt": self.messages[-1]["content"], "messages": self.messages} | self.variables


class Answer(Struct, frozen=True, gc=False):
    """The reply that checks read, and the calls that it took."""

    reply: Reply
    calls: tuple[Recording, ...]
    fingerprint: str
    error: str = ""
    unrecorded: bool = False
    system_prompts: tuple[str, ...] = ()  # those that an application sent
    latency_ms: int | None = None  # of an application; otherwise that of the one call


def fingerprint(*replies: Reply) -> str:
    return digest([(reply.text, reply.tool_calls) for reply in replies], 8)


class Paid(Struct, frozen=True):
    """What one live call brought."""

    reply: Reply
    latency_ms: int
    price: Callable[[Reply], float | None]  # not yet called, as the price list is slow to load
    raw: RawResponse | None = None


Call = Callable[[], Paid]


class Tape(Protocol):
    """Answers from what it holds and, outside Lane A, makes the call otherwise."""

    def play(self, case: str, request: str, draw: int, call: Call) -> Recording: ...


class Provider(Protocol):
    runs_code: bool  # it takes time even when every call is recorded

    def answer(self, request: Request, tape: Tape) -> Answer: ...

    def unavailable(self) -> str:
        """Why no live call can be made, such as a missing key; empty if one can."""

    def cost(self, reply: Reply) -> float | None:
        """By the target's own price, or else the price list."""

    def close(self) -> None: ...
