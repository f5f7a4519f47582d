"""The three sources of replies: recordings only, recordings topped up with calls, and a live run."""

from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

from msgspec.structs import replace

from refbot.core.calls import Call
from refbot.core.errors import NotRecorded
from refbot.core.records.replies import Recording

Key = tuple[str, str, int]  # the case, the request's hash and the draw


class Caller(Protocol):
    """Makes live calls. `runner/live_calls.py` has the one implementation."""

    def resumed(self) -> list[Recording]:
        """Return the replies that an interrupted attempt at the same work has already paid for."""

    def call(self, key: Key, call: Call) -> Recording:
        """Make the call, and return its recording."""


def key_of(recording: Recording) -> Key:
    return (recording.case, recording.request, recording.draw)


class Replies:
    """Gives the reply to each request of one run, and remembers which replies were used."""

    run_id = "replay"
    is_live = False  # In a live run, latency is measured and every reply is new evidence.

    def __init__(self, recorded: Iterable[Recording], caller: Caller | None, *, share: bool) -> None:
        resumed = caller.resumed() if caller else []
        self._recorded = {key_of(one): one for one in (*recorded, *resumed)}
        self._caller, self._share = caller, share
        self._used: dict[Key, Recording] = {}
        self._new = set(map(key_of, resumed))

    @property
    def can_call(self) -> bool:
        return self._caller is not None

    @property
    def used(self) -> list[Recording]:
        return [self._used[key] for key in sorted(self._used)]

    @property
    def new(self) -> list[Recording]:
        """The used replies that this command paid for."""
        return [self._used[key] for key in sorted(self._new & self._used.keys())]

    def is_new(self, recording: Recording) -> bool:
        return key_of(recording) in self._new

    def get_reply(self, case: str, request: str, draw: int, call: Call) -> Recording:
        """Return the recorded reply to a request, or else make `call` if this source may."""
        key = (case, request, draw)
        recording = self._recorded.get(key) or self._used.get(key) or self._shared(key)
        if recording is None:
            if self._caller is None:
                raise NotRecorded("there is no recording of this request")
            recording = self._caller.call(key, call)
            self._new.add(key)
        self._used[key] = recording
        return recording

    @cached_property
    def _by_request(self) -> dict[tuple[str, int], Recording]:
        return {key[1:]: self._recorded[key] for key in sorted(self._recorded, reverse=True)}

    def _shared(self, key: Key) -> Recording | None:
        """Return another case's reply to the same request, so that a new case id needs no new call."""
        other = self._by_request.get(key[1:]) if self._share else None
        return replace(other, case=key[0]) if other else None


class ReplayOnly(Replies):
    """Lane A's source. It cannot make a call, so a missing recording is an error for that case."""

    def __init__(self, recorded: Iterable[Recording], *, share: bool = True) -> None:
        super().__init__(recorded, None, share=share)


class RecordMissing(Replies):
    """Replays what is recorded and calls the provider for the rest. The run is scored as Lane A will score it."""

    def __init__(self, recorded: Iterable[Recording], caller: Caller, *, share: bool = True) -> None:
        super().__init__(recorded, caller, share=share)


class Live(Replies):
    """Lane B's source. It calls the provider for every request, except those that were `prepaid` for this run."""

    is_live = True

    def __init__(self, run_id: str, caller: Caller | None, prepaid: Iterable[Recording] = ()) -> None:
        super().__init__(prepaid, caller, share=False)
        self.run_id = run_id
