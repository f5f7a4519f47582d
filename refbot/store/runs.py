"""Live runs, each with the replies that would become the recordings if it were promoted."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import msgspec

from refbot.core.files import Files
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import FORMAT
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run
from refbot.core.secrets import Secrets
from refbot.store import recordings
from refbot.store.disk import DiskFiles
from refbot.store.formats import decode

# Local runs outlive the window by this long, so that `promote` can say why they no longer count.
GRACE = timedelta(days=30)


class StoredRun(msgspec.Struct, frozen=True):
    format: int
    run: Run
    replies: msgspec.Raw  # only the median's are ever read

    @classmethod
    def of(cls, run: Run, replies: Iterable[Recording]) -> "StoredRun":
        return cls(FORMAT, run, msgspec.Raw(msgspec.json.encode(recordings.sorted_without_latency(replies))))

    def recordings(self) -> list[Recording]:
        return msgspec.json.decode(self.replies, type=list[Recording])

    def encode(self, secrets: Secrets) -> bytes:
        return secrets.mask(msgspec.json.encode(self).decode()).encode() + b"\n"


def read_all(files: Files, folder: str) -> dict[str, StoredRun]:
    """By id."""
    stored = (decode(files.read(p) or b"", StoredRun, p, "Delete it.") for p in files.glob(f"{folder}/*.json"))
    return {one.run.id: one for one in stored}


def keep(files: DiskFiles, paths: TargetPaths, stored: StoredRun, secrets: Secrets, expiry: datetime) -> None:
    """Stores a local run, and clears away runs and journals that are long past `expiry`."""
    folder = files.private_folder(paths.runs, paths.scratch)
    for file in folder.iterdir():
        if file.stat().st_mtime < (expiry - GRACE).timestamp():
            file.unlink(missing_ok=True)
    files.write(f"{paths.runs}/{stored.run.id}.json", stored.encode(secrets))
