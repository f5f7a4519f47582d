"""Writes every paid call to disk before it is used, so that an interrupted command resumes where it stopped."""

import threading
import uuid
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from refbot.core.records.replies import Recording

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
        except Timeout:  # The same command is running in another process, so use a separate file.
            path = path.with_name(f"{path.stem}-{self.batch}{path.suffix}")
        self._path, self._file = path, path.open("a+b")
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
