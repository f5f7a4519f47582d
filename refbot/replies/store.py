"""The one store of replies. It looks in the recordings, then among the replies kept elsewhere, and then calls."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.calls import Call, LiveResponse, ReplySource
from refbot.core.errors import NOT_RECORDED, NotRecorded
from refbot.core.records.replies import ANY_SCOPE, Recording

Key = tuple[str, str, str, int, str]  # the case, the address, the request's hash, the draw and the scope
Asked = tuple[str, str, int, str]  # the same without the case
Lookup = Callable[[Key], Recording | None]
"""Returns a reply that is kept outside the recordings file, if there is one."""


class Caller(Protocol):
    """Gets a reply that is not recorded. See `replies/live_calls.py`."""

    def call(self, key: Key, call: Call) -> Recording: ...

    @property
    def unanswered(self) -> Sequence[LiveResponse | None]:
        """The tries that may be billed but gave no answer, each with its response if that holds token counts."""


def key_of(recording: Recording) -> Key:
    return (recording.case, recording.address, recording.request, recording.draw, recording.scope or "")


@dataclass
class ReplyStore:
    """The replies of one piece of work. All of its runs share the reply to an identical request.

    Without a caller it cannot make a call, so a missing recording is an error for that case. That is Lane A's store.
    """

    lookup: Lookup | None = None
    caller: Caller | None = None
    new: dict[Asked, Recording] = field(default_factory=dict)  # What this work has paid for.
    looked_up: bool = False  # Some replies came from the lookup.
    on_scored: Callable[[Iterable[Recording]], None] | None = None  # It gets the replies of each case that has scores.

    def open(self, recorded: Iterable[Recording], *, may_call: bool = True) -> "Replies":
        """Return the replies for one run. Of several recordings of one request, the last is used."""
        caller = self.caller if may_call else None
        return Replies(self, {key_of(one): one for one in recorded}, caller)


def replay(recorded: Iterable[Recording], lookup: Lookup | None = None) -> "Replies":
    """Return replies that come only from these recordings and this lookup."""
    return ReplyStore(lookup).open(recorded)


def live(run_id: str, caller: Caller | None, prepaid: Iterable[Recording] = ()) -> "Replies":
    """Return Lane B's replies. They are this run's own, so each is called for unless it was `prepaid`."""
    recorded = {key_of(replace(one, scope="")): replace(one, scope="") for one in prepaid}
    return Replies(ReplyStore(), recorded, caller, run_id=run_id)


@dataclass
class Replies:
    """Gives the reply to each request of one run, and remembers which replies were used."""

    store: ReplyStore
    recorded: Mapping[Key, Recording]
    caller: Caller | None
    is_base: bool = False  # Another day's second looks would not show how the base branch stands today.
    is_on_old_tests: bool = False
    run_id: str = ""  # Only a live run has one.
    missed: set[Key] = field(default_factory=set)  # The requests that got no reply.
    _used: dict[Key, Recording] = field(default_factory=dict)
    _asked: list[Key] = field(default_factory=list)
    _new: set[Key] = field(default_factory=set)

    @property
    def is_live(self) -> bool:
        """Whether latency is measured, and every reply is new evidence."""
        return bool(self.run_id)

    @property
    def used(self) -> list[Recording]:
        return [self._used[key] for key in sorted(self._used)]

    @property
    def unanswered(self) -> Sequence[LiveResponse | None]:
        return self.caller.unanswered if self.caller else ()

    def without_calls(self) -> "Replies":
        """Return replies that give whatever is stored, and that make no call."""
        return Replies(self.store, self.recorded, None, run_id=self.run_id)

    def first_requests(self, address: str) -> dict[str, set[str]]:
        """Return the hashes of the requests that each case's first look sent to this address."""
        found = defaultdict(set)
        for case, sent_to, request, _, scope in self._asked:
            if sent_to == address and not scope:
                found[case].add(request)
        return found

    def cases_without_scope(self) -> set[str]:
        """Return the cases whose first look was stored before second looks had a scope."""
        return {key[0] for key, recording in self._used.items() if recording.scope is None}

    def is_new(self, recording: Recording) -> bool:
        """Return True if this reply came from the caller."""
        return key_of(recording) in self._new

    def at(self, address: str, scope: str = "") -> ReplySource:
        """Return the source that a provider at this address gets its replies from."""
        return _AddressedReplies(self, address, "" if self.is_live else scope)

    def get(self, key: Key, call: Call) -> Recording:
        """Return the stored reply to a request, or else make `call` if that is allowed."""
        self._asked.append(key)
        recording = self.find(key)
        if recording is None:
            if self.caller is None:
                self.missed.add(key)
                raise NotRecorded(NOT_RECORDED)
            recording = self.caller.call(key, call)
            if not self.is_live:  # Of two calls for one request that were in flight together, the first is kept.
                recording = _for_case(self.store.new.setdefault(key[1:], recording), key[0])
            self._new.add(key_of(recording))
        self._used[key] = recording
        return recording

    def find(self, key: Key) -> Recording | None:
        """Return the stored reply to a request. Another case's reply to it will do, so a new id needs no call.

        A second look with no scope was taken together with its first look, so it serves any comparison.
        Where no call can be made, so does one that was taken for another pair of systems.
        """
        found = stored_under(key, self.recorded) or self._used.get(key)
        if found or self.is_live:
            return found
        found = self._find_elsewhere(key)
        if found is None and key[4] and not self.is_base:
            found = self._find_elsewhere((*key[:4], "" if self.caller else ANY_SCOPE))
        return found and _for_case(found, key[0])

    def _find_elsewhere(self, key: Key) -> Recording | None:
        store = self.store
        found = stored_under(key, self.recorded) or stored_under(key, self._by_request)
        found = found or stored_under(("", *key[1:]), self._by_request) or store.new.get(key[1:])
        if found is None and store.lookup and (found := store.lookup(key)):
            store.looked_up = True
            return replace(found, address=key[1])
        return found

    @cached_property
    def _by_request(self) -> dict[Key, Recording]:
        """The recordings under every key by which they may be wanted: with no case, with any scope, or with both."""
        found: dict[Key, Recording] = {}
        for key in sorted(self.recorded, reverse=True):
            found["", *key[1:]] = self.recorded[key]
            if key[3]:
                found["", *key[1:4], ANY_SCOPE] = found[*key[:4], ANY_SCOPE] = self.recorded[key]
        return found

    @cached_property
    def by_case(self) -> dict[str, list[Recording]]:
        """The recordings that this run was given, by case."""
        found = defaultdict(list)
        for recording in self.recorded.values():
            found[recording.case].append(recording)
        return found


def stored_under(key: Key, recordings: Mapping[Key, Recording]) -> Recording | None:
    """Return the recording with this key. One that names no address serves any."""
    return recordings.get(key) or recordings.get((key[0], "", *key[2:]))


def _for_case(recording: Recording, case: str) -> Recording:
    return recording if recording.case == case else replace(recording, case=case)


class _AddressedReplies(Struct, frozen=True):
    replies: Replies
    address: str
    scope: str

    def get_reply(self, case: str, request: str, draw: int, call: Call) -> Recording:
        return self.replies.get((case, self.address, request, draw, self.scope), call)

    def has_reply(self, case: str, request: str, draw: int) -> bool:
        return self.replies.find((case, self.address, request, draw, self.scope)) is not None

    def recorded_for(self, case: str) -> list[Recording]:
        return self.replies.by_case.get(case, [])
