"""Stores live runs, each with the replies that become the recordings if that run is promoted."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec

from refbot.core.files import Files
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import FORMAT
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run
from refbot.core.secrets import Secrets
from refbot.store import recordings
from refbot.store.disk import DiskFiles, write_masked
from refbot.store.formats import decode
from refbot.store.shared_text import PACKED_FORMAT, pack, unpack

# Local runs are kept this long after they expire, so that `promote` can say why they no longer count.
GRACE = timedelta(days=30)
BLAME_REPLIES_KEPT = timedelta(days=1)
_BLAME_FILE = "blame.replies"


class StoredRun(msgspec.Struct, frozen=True, omit_defaults=True):
    format: int
    run: Run
    replies: msgspec.Raw  # Left undecoded, because only the median run's replies are ever read.
    shared: msgspec.Raw = msgspec.Raw(b"{}")  # The texts that the replies share. See `shared_text.py`.

    @classmethod
    def of(cls, run: Run, replies: Iterable[Recording]) -> "StoredRun":
        shared, packed = pack(recordings.sorted_without_latency(replies))
        if shared:
            return cls(PACKED_FORMAT, run, *(msgspec.Raw(msgspec.json.encode(part)) for part in (packed, shared)))
        return cls(FORMAT, run, msgspec.Raw(msgspec.json.encode(packed)))

    def recordings(self) -> list[Recording]:
        replies = msgspec.json.decode(self.replies, type=list[Recording])
        shared = msgspec.json.decode(self.shared, type=dict[str, str])
        return [unpack(one, shared) for one in replies] if shared else replies

    def encode(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


def read_all(files: Files, folder: str) -> dict[str, StoredRun]:
    """Read every run in a folder, and return them by id."""
    stored = (
        decode(files.read(p) or b"", StoredRun, p, "Delete it.", PACKED_FORMAT) for p in files.glob(f"{folder}/*.json")
    )
    return {one.run.id: one for one in stored}


@dataclass(frozen=True)
class LocalRuns:
    """The runs that are stored beside a suite, outside git."""

    files: DiskFiles
    secrets: Secrets

    def read(self, paths: TargetPaths) -> dict[str, StoredRun]:
        return read_all(self.files, paths.runs)

    def save(self, paths: TargetPaths, stored: StoredRun, expiry: datetime) -> None:
        """Store a run with secrets masked, and delete the runs and journals that are long past `expiry`."""
        folder = self.files.private_folder(paths.runs, paths.scratch)
        for file in folder.iterdir():
            if file.stat().st_mtime < (expiry - GRACE).timestamp():
                file.unlink(missing_ok=True)
        write_masked(self.files.locate(f"{paths.runs}/{stored.run.id}.json"), stored.encode().decode(), self.secrets)

    def read_blame_replies(self, paths: TargetPaths, now: datetime) -> dict[tuple[str, str, int], Recording]:
        """Return the replies that `refbot blame` paid for in the last day, by address, request and draw."""
        file = self.files.locate(f"{paths.runs}/{_BLAME_FILE}")
        with suppress(OSError, msgspec.DecodeError):  # They only save calls, so a lost file does no harm.
            if file.stat().st_mtime >= (now - BLAME_REPLIES_KEPT).timestamp():
                saved = msgspec.json.decode(file.read_bytes(), type=list[tuple[str, Recording]])
                return {(address, one.request, one.draw): one for address, one in saved}
        return {}

    def save_blame_replies(self, paths: TargetPaths, replies: Mapping[tuple[str, str, int], Recording]) -> None:
        text = msgspec.json.encode([(asked[0], one) for asked, one in replies.items()]).decode()
        write_masked(self.files.private_folder(paths.runs, paths.scratch) / _BLAME_FILE, text, self.secrets)
