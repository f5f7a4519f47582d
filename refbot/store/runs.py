"""Stores live runs, each with the replies that become the recordings if that run is promoted."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refbot.core.paths import TargetPaths
from refbot.core.records.formats import decode
from refbot.core.records.reference import FORMAT
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run
from refbot.core.secrets import Secrets
from refbot.core.text import digest
from refbot.git.working_tree import DiskFiles, write_masked
from refbot.store import recordings
from refbot.store.recordings import PACKED_FORMAT, pack, unpack

# Local runs are kept this long after they expire, so that `promote` can say why they no longer count.
GRACE = timedelta(days=30)
BLAME_REPLIES_KEPT = timedelta(days=1)
_FIX = "Delete it."


class StoredRun(msgspec.Struct, frozen=True, omit_defaults=True):
    format: int
    run: Run
    replies: msgspec.Raw  # Left undecoded, because only the median run's replies are ever read.
    shared: msgspec.Raw = msgspec.Raw(b"{}")  # The texts that the replies share. See `recordings.py`.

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


class _WithoutReplies(msgspec.Struct):
    run: Run


class SavedRun(Struct, frozen=True):
    """A run that was read from a file. Its replies stay in the file until they are asked for."""

    run: Run
    read: Callable[[], bytes]

    def recordings(self) -> list[Recording]:
        return decode(self.read(), StoredRun, f"The run {self.run.id}", _FIX, PACKED_FORMAT).recordings()


def read_all(
    read: Callable[[str], bytes | None], paths: Iterable[str], *, excerpts: bool = True
) -> dict[str, SavedRun]:
    """Read the runs in these files, and return them by id. `excerpts` keeps the start of each input and reply."""

    def saved(path: str) -> SavedRun:
        run = decode(read(path) or b"", _WithoutReplies, path, _FIX, PACKED_FORMAT).run
        if not excerpts:
            run = replace(run, cases={case: replace(one, input="", reply="") for case, one in run.cases.items()})
        return SavedRun(run, lambda: read(path) or b"")

    return {one.run.id: one for one in map(saved, paths)}


class LocalRuns(Struct, frozen=True):
    """The runs that are stored beside a suite, outside git."""

    files: DiskFiles
    secrets: Secrets

    def read(self, paths: TargetPaths, *, excerpts: bool = True) -> dict[str, SavedRun]:
        return read_all(self.files.read, self.files.glob(f"{paths.runs}/*.json"), excerpts=excerpts)

    def save(self, paths: TargetPaths, stored: StoredRun, expiry: datetime) -> None:
        """Store a run with secrets masked, and delete the runs and journals that are long past `expiry`."""
        folder = self.files.private_folder(paths.runs, paths.scratch)
        for file in folder.iterdir():
            if file.stat().st_mtime < (expiry - GRACE).timestamp():
                file.unlink(missing_ok=True)
        self.files.write(f"{paths.runs}/{stored.run.id}.json", self.secrets.mask(stored.encode().decode()).encode())

    def read_blame_replies(self, paths: TargetPaths, now: datetime) -> dict[tuple[str, str, int, str], Recording]:
        """Return the replies that `refbot blame` paid for in the last day, and delete the older ones."""
        found: dict[tuple[str, str, int, str], Recording] = {}
        for file in map(self.files.locate, self.files.glob(f"{paths.runs}/blame*.replies")):
            with suppress(OSError, msgspec.DecodeError):  # They only save calls, so a lost file does no harm.
                if file.stat().st_mtime < (now - BLAME_REPLIES_KEPT).timestamp():
                    file.unlink()
                    continue
                saved = msgspec.json.decode(file.read_bytes(), type=list[tuple[str, Recording]])
                found |= {(address, one.request, one.draw, one.scope or ""): one for address, one in saved}
        return found

    def save_blame_replies(self, paths: TargetPaths, replies: Mapping[tuple[str, str, int, str], Recording]) -> None:
        """Store new replies in a file of their own, whose age is then theirs."""
        text = msgspec.json.encode([(asked[0], one) for asked, one in replies.items()]).decode()
        folder = self.files.private_folder(paths.runs, paths.scratch)
        write_masked(folder / f"blame-{digest(text, 8)}.replies", text, self.secrets)
