"""The recordings that jobs make in CI. They are kept in a git ref that no branch holds and no clone fetches.

The ref has a folder for each address that was asked, with one file for each batch of replies. `pins/` says which
batches the default branch replays.
"""

import posixpath
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache

from msgspec import Struct

from refbot.core.files import Changes
from refbot.core.paths import TargetPaths
from refbot.core.records.replies import Recording
from refbot.core.text import digest
from refbot.git.refs import update_ref
from refbot.git.remote import Remote
from refbot.git.repository import CommitFiles, Git, GitError
from refbot.store.formats import CorruptFileError
from refbot.store.recordings import encode_recordings, parse_recordings

CI_RECORDINGS_REF = "refs/refbot/replies"
KEPT_FOR = timedelta(days=30)
BATCH_SIZE = 5000  # Replies in one file, which keeps it far under the forge's limit on a file's size.
FETCH_TIMEOUT = 60
_MESSAGE = "Keep the replies that CI recorded"
_STAMP = "%Y%m%dT%H%M%S%fZ"
_FIX = f"Delete the ref with `git push origin :{CI_RECORDINGS_REF}`, and run the job again."


class CiRecording(Struct, frozen=True):
    recording: Recording
    at: datetime
    batch: str  # The path of its file.


IsFresh = Callable[[str, CiRecording], bool]
"""Takes an address and a reply from it, and says whether the reply may still be used."""


class CiRecordings:
    """One version of the ref. It is fetched only when a reply is first looked for."""

    def __init__(self, fetch: Callable[[], CommitFiles | None]) -> None:
        self._fetch = cache(fetch)
        self._by_address: dict[str, dict[tuple[str, int], CiRecording]] = {}
        self._lock = threading.Lock()

    def find(self, address: str, request: str, draw: int) -> CiRecording | None:
        """Return the reply to a request. Where an expired reply was asked for again, return the newer one."""
        with self._lock:
            if address not in self._by_address:
                self._by_address[address] = self._read(address)
        return self._by_address[address].get((request, draw))

    def _read(self, address: str) -> dict[tuple[str, int], CiRecording]:
        files, found = self._fetch(), {}
        for path in files.glob(f"{address}/*.jsonl") if files else ():
            at, content = _written_at(path), files.read(path) if files else None
            for one in parse_recordings(content or b"", f"{CI_RECORDINGS_REF}:{path}", _FIX):
                found[one.request, one.draw] = CiRecording(one, at, path)
        return found


def _written_at(path: str) -> datetime:
    try:
        return datetime.strptime(posixpath.basename(path).partition("-")[0], _STAMP).replace(tzinfo=UTC)
    except ValueError:
        raise CorruptFileError(f"{CI_RECORDINGS_REF}:{path}: refbot did not write this file. {_FIX}") from None


def fetch_into_clone(git: Git | None) -> CommitFiles | None:
    """Fetch the ref into the user's clone with their own credentials. If that fails, return what was last fetched."""
    if git is None:
        return None
    remotes, refspec = git.try_run("remote").split(), f"+{CI_RECORDINGS_REF}:{CI_RECORDINGS_REF}"
    for remote in ("upstream", "origin"):  # In a fork's clone, CI runs in `upstream`.
        if remote in remotes:
            with suppress(GitError):
                git.run(
                    "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", remote, refspec, timeout=FETCH_TIMEOUT
                )
                break
    commit = git.resolve(CI_RECORDINGS_REF)
    return CommitFiles(git, commit) if commit else None


def add_ci_recordings(
    remote: Remote, new: Mapping[tuple[str, str, int], Recording], is_fresh: IsFresh, now: datetime
) -> CiRecordings:
    """Push new replies, given by address, request and draw, and return the ref as it then is.

    The first writer wins: a reply that another job has pushed meanwhile stays, so a re-run cannot draw again.
    """

    def change(files: CommitFiles | None) -> Changes:
        current, by_address = CiRecordings(lambda: files), defaultdict(list)
        for (address, request, draw), recording in sorted(new.items()):
            other = current.find(address, request, draw)
            if other is None or not is_fresh(address, other):
                by_address[address].append(recording)
        changes = {}
        for address, replies in by_address.items():
            for start in range(0, len(replies), BATCH_SIZE):
                content = encode_recordings(replies[start : start + BATCH_SIZE])
                changes[f"{address}/{now.astimezone(UTC):{_STAMP}}-{digest(content, 8)}.jsonl"] = content
        return changes

    pushed = update_ref(remote, CI_RECORDINGS_REF, _MESSAGE, change)
    return CiRecordings(lambda: pushed)


def pin_and_prune(remote: Remote, replayed: Mapping[TargetPaths, Collection[str]], now: datetime) -> None:
    """Note the batches that the default branch replays for each target, and drop old batches that no target does."""

    def change(files: CommitFiles | None) -> Changes:
        if files is None:
            return {}
        old = {path: files.read(path) for path in files.glob("pins/*.txt")}
        pins = old | {
            f"pins/{digest(paths.key)}.txt": "".join(f"{batch}\n" for batch in sorted(batches)).encode() or None
            for paths, batches in replayed.items()
        }
        pinned = {batch for content in pins.values() if content for batch in content.decode().split()}
        expired = (
            path for path in files.glob("*/*.jsonl") if path not in pinned and _written_at(path) < now - KEPT_FOR
        )
        return {path: content for path, content in pins.items() if content != old.get(path)} | dict.fromkeys(expired)

    update_ref(remote, CI_RECORDINGS_REF, _MESSAGE, change, contents=False)
