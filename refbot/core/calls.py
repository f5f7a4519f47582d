"""What goes to a model and what comes back, in one shape for every provider."""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from refbot.core.records.replies import RawResponse, Recording, Reply
from refbot.core.text import digest

Message = dict[str, Any]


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


class TargetOutput(Struct, frozen=True, gc=False):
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


class LiveResponse(Struct, frozen=True):
    """What one live call brought."""

    reply: Reply
    latency_ms: int
    price: Callable[[Reply], float | None]  # not yet called, as the price list is slow to load
    raw: RawResponse | None = None


Call = Callable[[], LiveResponse]


class ReplySource(Protocol):
    """Answers from what it holds and, outside Lane A, makes the call otherwise."""

    def get_reply(self, case: str, request: str, draw: int, call: Call) -> Recording: ...


class Provider(Protocol):
    runs_code: bool  # it takes time even when every call is recorded

    def answer(self, request: Request, replies: ReplySource) -> TargetOutput: ...

    def unavailable(self) -> str:
        """Why no live call can be made, such as a missing key; empty if one can."""

    def cost(self, reply: Reply) -> float | None:
        """By the target's own price, or else the price list."""

    def close(self) -> None: ...
