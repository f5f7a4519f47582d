"""The parts that all providers share, such as the price of a reply."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache

from refbot.core.calls import Meter, ReplySource, TargetOutput
from refbot.core.errors import CallError, FatalProviderError, NotRecorded
from refbot.core.personal_data import PersonalData
from refbot.core.records.replies import Recording, Reply, Usage
from refbot.core.targets import CalledTarget
from refbot.providers.transport.connection import Connection
from refbot.providers.transport.endpoint import vendor_of


@lru_cache(maxsize=4096)
def listed_cost(model: str, usage: Usage, url: str, vendor: str) -> float | None:
    """Return the cost of `usage` in US dollars, or None if the model is not in the price list.

    The prices of the host at `url` are used if the list has them, and otherwise those of the model's vendor.
    """
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.written or None,
    )
    try:
        return float(genai_prices.calc_price(counts, model, provider_api_url=url).total_price)
    except (LookupError, ValueError):
        pass
    try:
        return float(genai_prices.calc_price(counts, model, provider_id=vendor).total_price)
    except (LookupError, ValueError):
        return None


@dataclass
class BaseProvider:
    """Holds a target's connection and prices its replies. Each subclass adds `answer`."""

    spec: CalledTarget
    connection: Connection

    runs_code = False
    replay_fault: str | None = field(default=None, init=False)

    def restart(self) -> None:
        return None

    def set_up(self, personal: PersonalData, replies: ReplySource) -> CallError | None:
        return None

    def unavailable(self) -> str:
        """Return why no live call can be made, such as a missing key, or "" if one can."""
        return self.connection.unavailable()

    def cost(self, reply: Reply) -> float | None:
        """Return the reply's cost in US dollars, or None if its token counts or price are unknown.

        A `price` on the target takes precedence over the price list.
        """
        if reply.usage is None:
            return None
        if self.spec.price:
            return self.spec.price.of(reply.usage)
        url = ""
        with suppress(FatalProviderError):
            url = self.connection.endpoint.url
        return listed_cost(reply.model or self.spec.model, reply.usage, url, vendor_of(self.spec))

    def close(self) -> None:
        self.connection.close()


@contextmanager
def reading_answer(meter: Meter) -> Iterator[None]:
    """Tell the meter if the block finds no answer in a response, since that call may be billed all the same."""
    try:
        yield
    except CallError:
        meter.charge_unanswered()
        raise


def unanswered(
    error: CallError, calls: tuple[Recording, ...] = (), system_prompts: tuple[str, ...] = ()
) -> TargetOutput:
    """Return the output for a case that got no reply because of `error`."""
    return TargetOutput(Reply(), calls, "", str(error), isinstance(error, NotRecorded), system_prompts)
