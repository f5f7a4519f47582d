"""Gives an app the replies to its parallel calls in one fixed order, so that a race between them always ends alike.

A guardrail that runs beside the main call, and can cancel it, is such a race. The replies are handed over one at a
time, live and in a replay, and each only once the app has finished reacting to the last.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

POLL_SECONDS = 0.002
# How long an app must be idle before a call's companions are taken to have arrived, if it had some and if it had none.
GATHER_SECONDS, PAUSE_SECONDS = 0.1, 0.004
LONGEST_WAIT = 25  # An app that is never idle is waited for only so many times as long.


@dataclass(eq=False)
class Waiting:
    """One call that the app has made and not yet had the reply to."""

    rank: tuple[int, bool, int, str]  # its step, whether it offers tools, its length and its hash
    had_company: bool  # When its case was recorded, the app made calls in parallel.
    has_failed: bool = False  # A failure comes last, as the app may not even wait for this call.


@dataclass
class ReplyOrder:
    is_busy: Callable[[], bool] = lambda: False  # The runner sets this: the app computes, or has answered.
    lock: threading.RLock = field(default_factory=threading.RLock)
    is_over: bool = False
    waiting: list[Waiting] = field(default_factory=list)
    _gathered: int = 0  # The last step whose calls are all known.
    _being_served: int = 0  # The waiting calls, and those whose request is being read or whose reply is being written.

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Count a call from its arrival until its reply is written. The app is idle, but not finished, meanwhile."""
        with self.lock:
            self._being_served += 1
        try:
            yield
        finally:
            with self.lock:
                self._being_served -= 1

    def wait_for_turn(self, call: Waiting) -> bool:
        """Wait until this call's reply is due. Return False if the app finished without it."""
        started = idle_since = time.monotonic()
        while True:
            with self.lock:
                now = time.monotonic()
                if self.is_over:
                    return False
                if min(self.waiting, key=lambda one: (one.has_failed, one.rank)) is not call:
                    started = idle_since = now
                elif self._being_served > len(self.waiting) or self.is_busy():
                    idle_since = now
                has_company = call.had_company or len(self.waiting) > 1
                pause = GATHER_SECONDS if has_company and call.rank[0] > self._gathered else PAUSE_SECONDS
                if now - idle_since >= pause or now - started >= LONGEST_WAIT * (
                    GATHER_SECONDS if has_company else pause
                ):
                    self.waiting.remove(call)
                    self._gathered = max(self._gathered, call.rank[0])
                    return True
            time.sleep(POLL_SECONDS)


def is_computing(pid: int) -> bool:
    """Return True if a process or one of its descendants is doing anything but wait. Only Linux can tell."""
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            if (task / "stat").read_bytes().rpartition(b")")[2].split()[0] in (b"R", b"D"):
                return True
            if any(is_computing(int(child)) for child in (task / "children").read_bytes().split()):
                return True
    return False
