"""Makes live calls within the spending limits, and keeps a journal so that an interrupted command resumes."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
from msgspec import Struct

from refbot.core.calls import Call, LiveResponse
from refbot.core.errors import FatalProviderError, LimitReached
from refbot.core.records.replies import Recording
from refbot.git.working_tree import chown_like_parent
from refbot.replies.limits import DefaultLimit, SpendingLimit
from refbot.replies.store import Caller, Key, key_of, stored_under

# Replies older than this may not show how the provider answers today.
MAX_AGE = timedelta(hours=24)


class _Head(msgspec.Struct):
    batch: str
    started: datetime


class Journal:
    """A file of the live calls that one command has made.

    Run ids come from the journal, so a resumed run keeps its id and is counted only once.
    """

    def __init__(self, path: Path, now: datetime) -> None:
        from filelock import FileLock, Timeout

        self._lock = threading.Lock()
        self._resumed: dict[int, list[Recording]] = defaultdict(list)
        self.batch = uuid.uuid4().hex[:10]
        self._claim = FileLock(path.with_suffix(".lock"), blocking=False, thread_local=False)
        try:
            self._claim.acquire()
            chown_like_parent(Path(self._claim.lock_file))
        except Timeout:  # The same command is running in another process, so use a separate file.
            path = path.with_name(f"{path.stem}-{self.batch}{path.suffix}")
        self._path, self._file = path, path.open("a+b")
        chown_like_parent(path)
        if not self._resume(now):
            self._file.truncate(0)
            self._write(_Head(self.batch, now))

    def _resume(self, now: datetime) -> bool:
        self._file.seek(0)
        try:
            head = msgspec.json.decode(self._file.readline(), type=_Head)
        except msgspec.DecodeError:
            return False
        if now - head.started > MAX_AGE:
            return False
        decoder = msgspec.json.Decoder(tuple[int, Recording])
        for line in self._file:
            with suppress(msgspec.DecodeError):  # Skip a line that was half written when the process died.
                run, recording = decoder.decode(line)
                self._resumed[run].append(recording)
        self._file.write(b"\n")
        self.batch = head.batch
        return True

    def _write(self, value: object) -> None:
        line = msgspec.json.encode(value) + b"\n"
        with self._lock:
            if not self._file.closed:
                self._file.write(line)
                self._file.flush()

    @property
    def size(self) -> int:
        return sum(map(len, self._resumed.values()))

    def take(self, run: int) -> list[Recording]:
        """Return the replies that an interrupted attempt already got for this run, and drop them from memory."""
        return self._resumed.pop(run, [])

    def add(self, run: int, recording: Recording) -> None:
        self._write((run, recording))

    def close(self, *, finished: bool) -> None:
        with self._lock:
            self._file.close()
            if finished:
                self._path.unlink(missing_ok=True)
            self._claim.release()


@dataclass
class LiveCalls:
    """The live calls of one piece of work, which may hold several runs."""

    journal: Journal
    limit: SpendingLimit
    allowance: DefaultLimit | None = None
    halted: bool = False  # The work was cut short, so the journal is kept for the next attempt.

    def run_id(self, number: int) -> str:
        return f"{self.journal.batch}-{number}"

    def caller(self, run: int = 0, prepaid: Iterable[Recording] = ()) -> Caller:
        """Return the object that makes the live calls of this work's n-th run, where the first run is 0.

        It makes no call for a reply that is `prepaid`, or that an interrupted attempt left in the journal.
        """
        return _RunCaller(self, run, {key_of(one): one for one in (*prepaid, *self.journal.take(run))})


class _RunCaller(Struct, frozen=True):
    """Makes one run's calls, and is the `Meter` of their tries."""

    calls: LiveCalls
    run: int
    paid: Mapping[Key, Recording]
    unanswered: list[LiveResponse | None] = []

    def call(self, key: Key, call: Call) -> Recording:
        if paid := stored_under(key, self.paid):
            return paid
        try:
            response = call(self)
        except FatalProviderError:
            self.calls.halted = True
            raise
        case, address, request, draw, scope = key
        recording = Recording(
            case,
            request,
            draw,
            response.reply,
            response.raw,
            latency_ms=response.latency_ms,
            parts=response.parts,
            scope=scope,
            address=address,
            from_request=response.from_request,
        )
        self.calls.journal.add(self.run, recording)
        self.calls.limit.charge(response.price, response.reply)
        if self.calls.allowance:
            self.calls.allowance.charge(response.reply)
        return recording

    def admit(self) -> None:
        allowance = self.calls.allowance
        if allowance:
            allowance.admit()
        try:
            self.calls.limit.admit()
        except LimitReached:
            if allowance:
                allowance.refund()
            raise

    def refund(self) -> None:
        self.calls.limit.refund()
        if self.calls.allowance:
            self.calls.allowance.refund()

    def charge_unanswered(self, response: LiveResponse | None = None) -> None:
        self.unanswered.append(response)
        if response:
            self.calls.limit.charge(response.price, response.reply)
