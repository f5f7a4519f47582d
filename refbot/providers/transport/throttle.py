"""Limits how many calls go to one provider at once, and how often."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from refbot.core.errors import FatalProviderError


class Throttle:
    """Limits the calls in flight and their rate.

    The limit on calls in flight starts at `ceiling`. A 429 halves it, and it grows by one after as many successes as
    the current limit.
    """

    def __init__(self, ceiling: int, per_minute: float | None) -> None:
        self._ceiling = ceiling
        self._gap = 60 / per_minute if per_minute else 0.0
        self._limit = float(ceiling)
        self._in_flight = 0
        self._next_start = self._paused_until = 0.0
        self._halted = ""
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until a call may start, and count it as in flight inside the block. Raise if the throttle is halted."""
        with self._changed:
            while not self._halted:
                wait = self._next_start - time.monotonic()
                if wait <= 0 and self._in_flight < int(self._limit):
                    break
                self._changed.wait(wait if wait > 0 else None)
            if self._halted:
                raise FatalProviderError(self._halted)
            self._in_flight += 1
            self._next_start = time.monotonic() + self._gap
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def succeeded(self) -> None:
        """Raise the limit on calls in flight a little, up to the ceiling."""
        with self._changed:
            self._limit = min(self._ceiling, self._limit + 1 / int(self._limit))

    def back_off(self, seconds: float) -> None:
        """Halve the limit on calls in flight, and start no call for `seconds`."""
        with self._changed:
            now = time.monotonic()
            if now >= self._paused_until:  # several 429s from one burst halve the limit only once
                self._limit = max(1.0, self._limit / 2)
            self._paused_until = max(self._paused_until, now + seconds)
            self._next_start = max(self._next_start, self._paused_until)

    def halt(self, message: str) -> FatalProviderError:
        """Make every waiting and later call fail, and return their error. The first halt's message is the one kept."""
        with self._changed:
            self._halted = self._halted or message
            self._changed.notify_all()
            return FatalProviderError(self._halted)
