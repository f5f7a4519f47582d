"""Paces all calls to one provider together."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from refbot.core.errors import FatalProviderError


class Throttle:
    """Halves the calls in flight on a 429, and adds one back after each round of successes."""

    def __init__(self, ceiling: int, per_minute: float | None) -> None:
        self._ceiling = ceiling
        self._gap = 60 / per_minute if per_minute else 0.0
        self._limit = float(ceiling)
        self._busy = 0
        self._opens = self._paused_until = 0.0
        self._halted = ""
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._changed:
            while not self._halted and ((wait := self._opens - time.monotonic()) > 0 or self._busy >= int(self._limit)):
                self._changed.wait(wait if wait > 0 else None)
            if self._halted:
                raise FatalProviderError(self._halted)
            self._busy += 1
            self._opens = time.monotonic() + self._gap
        try:
            yield
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def succeeded(self) -> None:
        with self._changed:
            self._limit = min(self._ceiling, self._limit + 1 / int(self._limit))

    def back_off(self, seconds: float) -> None:
        with self._changed:
            now = time.monotonic()
            if now >= self._paused_until:  # the other calls of the same burst are no further news
                self._limit = max(1.0, self._limit / 2)
            self._paused_until = max(self._paused_until, now + seconds)
            self._opens = max(self._opens, self._paused_until)

    def halt(self, message: str) -> FatalProviderError:
        """Fails every waiting and later call with the first such message."""
        with self._changed:
            self._halted = self._halted or message
            self._changed.notify_all()
            return FatalProviderError(self._halted)
