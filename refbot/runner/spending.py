"""Counts what one command spends on a suite, and stops it at the suite's limits."""

import threading
from collections.abc import Callable

from refbot.core.errors import FatalProviderError


class SpendingLimit:
    def __init__(self, max_calls: int | None, max_cost: float | None, name: str = "max_calls") -> None:
        self._max_calls, self._max_cost, self._name = max_calls, max_cost, name
        self._lock = threading.Lock()
        self._cost: float | None = 0.0
        self.calls = 0

    def admit(self) -> None:
        """Count one more call, or raise an error if a limit is reached."""
        with self._lock:
            if self._max_calls is not None and self.calls >= self._max_calls:
                raise FatalProviderError(
                    f"stopped at {self._name} ({self._max_calls:,}); raise it, or run again to go on"
                )
            if self._max_cost is not None:
                if self._cost is None:
                    raise FatalProviderError(
                        "max_cost cannot be kept, as the cost of a call is unknown; give the target a price"
                    )
                if self._cost >= self._max_cost:
                    raise FatalProviderError(
                        f"stopped at max_cost (${self._max_cost:g}); raise it, or run again to go on"
                    )
            self.calls += 1

    def charge(self, cost: Callable[[], float | None]) -> None:
        """Add the cost of a call. The price list is slow to load, so it is read only under a cost limit."""
        if self._max_cost is not None:
            amount = cost()
            with self._lock:
                self._cost = None if amount is None or self._cost is None else self._cost + amount
