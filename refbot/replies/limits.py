"""Counts what one command spends on a suite, and stops it at the suite's limits."""

import threading
from collections.abc import Callable, Sized
from dataclasses import dataclass, field

from refbot.core.errors import LimitReached
from refbot.core.records.replies import Reply

ALLOWED_RUNS = 15  # For a comparison with its second looks, and for blame.
SPARE_CALLS = 300
TOKEN_GROWTH = 4  # How many times as many tokens a call may take on average.

Price = Callable[[Reply], float | None]


class SpendingLimit:
    def __init__(self, max_calls: int | None, max_cost: float | None) -> None:
        self._max_calls, self._max_cost = max_calls, max_cost
        self._lock = threading.Lock()
        self._cost: float | None = 0.0
        self._unpriced: list[tuple[Price, Reply]] = []
        self.calls = 0

    def admit(self) -> None:
        """Count one more call, or raise an error if a limit is reached."""
        cost = None if self._max_cost is None else self.cost()
        with self._lock:
            if self._max_calls is not None and self.calls >= self._max_calls:
                raise LimitReached(f"stopped at max_calls ({self._max_calls:,}); raise it, or run again to go on")
            if self._max_cost is not None:
                if cost is None:
                    raise LimitReached(
                        "max_cost cannot be kept, as the cost of a call is unknown; give a price or use max_calls"
                    )
                if cost >= self._max_cost:
                    raise LimitReached(f"stopped at max_cost (${self._max_cost:g}); raise it, or run again to go on")
            self.calls += 1

    def refund(self) -> None:
        """Take back a call that cannot have been billed."""
        with self._lock:
            self.calls -= 1

    def charge(self, price: Price, reply: Reply) -> None:
        """Note a finished call. The price list is slow to load, so the call is priced only when `cost` is asked for."""
        with self._lock:
            self._unpriced.append((price, Reply(model=reply.model, usage=reply.usage)))

    def cost(self) -> float | None:
        """Return what the calls so far have cost, or None if the price of one is unknown."""
        with self._lock:
            while self._unpriced:
                price, reply = self._unpriced.pop()
                amount = None if self._cost is None else price(reply)
                self._cost = None if amount is None or self._cost is None else self._cost + amount
            return self._cost


@dataclass
class DefaultLimit:
    """What a job may spend on one target if the user has set no limit, in runs of the size that is last known."""

    run_calls: int
    run_tokens: int
    cases: Sized = ()  # A test command's cases are known only once it has run, and a run is never smaller than they.
    runs: int = ALLOWED_RUNS
    calls: int = 0
    tokens: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def admit(self) -> None:
        """Count one more call, or raise an error if the calls or the tokens have reached their limit."""
        max_calls = self.runs * max(self.run_calls, len(self.cases)) + SPARE_CALLS
        max_tokens = TOKEN_GROWTH * max_calls * self.run_tokens // self.run_calls
        with self._lock:
            if self.calls >= max_calls or self.tokens >= max_tokens:
                reached = f"{max_calls:,} calls" if self.calls >= max_calls else f"{max_tokens:,} tokens"
                raise LimitReached(f"stopped at the default limit of {reached}; set the input max_calls to go further")
            self.calls += 1

    def refund(self) -> None:
        with self._lock:
            self.calls -= 1

    def charge(self, reply: Reply) -> None:
        with self._lock:
            self.tokens += reply.usage.input + reply.usage.output if reply.usage else 0
