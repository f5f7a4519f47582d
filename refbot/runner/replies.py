"""The three sources of replies: recordings only, recordings topped up with calls, and a live run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.calls import Call, LiveResponse, ReplySource
from refbot.core.errors import NOT_RECORDED, NotRecorded
from refbot.core.records.replies import Recording
from refbot.core.targets import AnyTarget, destination
from refbot.core.text import digest

Key = tuple[str, str, int]  # the case, the request's hash and the draw
Lookup = Callable[[str, Key], Recording | None]
"""Takes an address and a key, and returns a reply that is stored somewhere else, if there is one."""


class Caller(Protocol):
    """Gets a reply that is not recorded. See `runner/live_calls.py`."""

    def call(self, address: str, key: Key, call: Call) -> Recording: ...

    @property
    def unanswered(self) -> Sequence[LiveResponse | None]:
        """The tries that may be billed but gave no answer, each with its response if that holds token counts."""


def key_of(recording: Recording) -> Key:
    return (recording.case, recording.request, recording.draw)


def address_of(spec: AnyTarget, *, is_judge: bool = False) -> str:
    """Return a hash of whom a request is sent to, as the suite writes it. Variables are not resolved."""
    return digest([destination(spec), is_judge], 12)


class Replies:
    """Gives the reply to each request of one run, and remembers which replies were used."""

    run_id = "replay"
    is_live = False  # In a live run, latency is measured and every reply is new evidence.

    def __init__(
        self, recorded: Iterable[Recording], caller: Caller | None, lookup: Lookup | None, *, share: bool
    ) -> None:
        self._recorded = {key_of(one): one for one in recorded}
        self._caller, self._lookup, self._share = caller, lookup, share
        self._used: dict[Key, Recording] = {}
        self._new: set[Key] = set()
        self.looked_up = False  # Some replies came from the lookup.
        self.missed: dict[Key, str] = {}  # The requests that got no reply, each with its address.

    @property
    def can_call(self) -> bool:
        return self._caller is not None

    @property
    def used(self) -> list[Recording]:
        return [self._used[key] for key in sorted(self._used)]

    @property
    def unanswered(self) -> Sequence[LiveResponse | None]:
        return self._caller.unanswered if self._caller else ()

    def is_new(self, recording: Recording) -> bool:
        """Return True if this reply came from the caller."""
        return key_of(recording) in self._new

    def at(self, address: str) -> ReplySource:
        """Return the source that a provider at this address gets its replies from."""
        return _AddressedReplies(self, address)

    def get(self, address: str, key: Key, call: Call) -> Recording:
        """Return the stored reply to a request, or else make `call` if this source may."""
        recording = self._recorded.get(key) or self._used.get(key) or self._stored_elsewhere(address, key)
        if recording is None:
            if self._caller is None:
                self.missed[key] = address
                raise NotRecorded(NOT_RECORDED)
            recording = self._caller.call(address, key, call)
            self._new.add(key)
        self._used[key] = recording
        return recording

    def has(self, address: str, key: Key) -> bool:
        return bool(self._recorded.get(key) or self._used.get(key) or self._stored_elsewhere(address, key))

    @cached_property
    def by_case(self) -> dict[str, list[Recording]]:
        """The recordings that this source was given, by case."""
        found = defaultdict(list)
        for recording in self._recorded.values():
            found[recording.case].append(recording)
        return found

    @cached_property
    def _by_request(self) -> dict[tuple[str, int], Recording]:
        return {key[1:]: self._recorded[key] for key in sorted(self._recorded, reverse=True)}

    def _stored_elsewhere(self, address: str, key: Key) -> Recording | None:
        """Return another case's reply to the same request, so that a new id needs no call, or else the lookup's."""
        found = self._by_request.get(key[1:]) if self._share else None
        if found is None and self._lookup:
            found = self._lookup(address, key)
            self.looked_up |= found is not None
        return replace(found, case=key[0]) if found else None


class _AddressedReplies(Struct, frozen=True):
    replies: Replies
    address: str

    def get_reply(self, case: str, request: str, draw: int, call: Call) -> Recording:
        return self.replies.get(self.address, (case, request, draw), call)

    def has_reply(self, case: str, request: str, draw: int) -> bool:
        return self.replies.has(self.address, (case, request, draw))

    def recorded_for(self, case: str) -> list[Recording]:
        return self.replies.by_case.get(case, [])


class ReplayOnly(Replies):
    """Lane A's source. It cannot make a call, so a missing recording is an error for that case."""

    def __init__(self, recorded: Iterable[Recording], lookup: Lookup | None = None, *, share: bool = True) -> None:
        super().__init__(recorded, None, lookup, share=share)


class RecordMissing(Replies):
    """Replays what is recorded and calls the provider for the rest. The run is scored as Lane A will score it."""

    def __init__(
        self, recorded: Iterable[Recording], caller: Caller, lookup: Lookup | None = None, *, share: bool = True
    ) -> None:
        super().__init__(recorded, caller, lookup, share=share)


class Live(Replies):
    """Lane B's source. It calls the provider for every request, except those that were `prepaid` for this run."""

    is_live = True

    def __init__(self, run_id: str, caller: Caller | None, prepaid: Iterable[Recording] = ()) -> None:
        super().__init__(prepaid, caller, None, share=False)
        self.run_id = run_id
