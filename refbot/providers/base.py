"""What every provider has: a connection, and a price."""

from dataclasses import dataclass

from refbot.core.calls import TargetOutput
from refbot.core.errors import CallError, NotRecorded
from refbot.core.records.replies import Recording, Reply
from refbot.core.targets import AnyTarget
from refbot.providers.prices import listed_cost
from refbot.providers.transport.connection import Connection
from refbot.providers.transport.endpoint import maker


@dataclass
class BaseProvider:
    spec: AnyTarget
    connection: Connection

    runs_code = False

    def unavailable(self) -> str:
        return self.connection.unavailable()

    def cost(self, reply: Reply) -> float | None:
        if reply.usage is None:
            return None
        if self.spec.price:
            return self.spec.price.of(reply.usage)
        url = "" if self.unavailable() else self.connection.endpoint.url
        return listed_cost(reply.model or self.spec.model, reply.usage, url, maker(self.spec))

    def close(self) -> None:
        self.connection.close()


def unanswered(
    error: CallError, calls: tuple[Recording, ...] = (), system_prompts: tuple[str, ...] = ()
) -> TargetOutput:
    return TargetOutput(Reply(), calls, "", str(error), isinstance(error, NotRecorded), system_prompts)
