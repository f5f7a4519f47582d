"""The recordings that jobs make in CI. They are kept in a git ref that no branch holds and no clone fetches.

The ref has a folder for each address that was asked, with one file for each batch of replies and an index of them.
`pins/` says which batches the default branch replays, `scores/` how its apps score, and `spent/` what jobs paid.
"""

import posixpath
import re
import struct
import threading
import uuid
import zlib
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache

from msgspec import Struct

from refbot.core.files import Changes
from refbot.core.paths import TargetPaths
from refbot.core.records.formats import CorruptFileError
from refbot.core.records.replies import ANY_SCOPE, Recording
from refbot.core.records.status import Spent
from refbot.core.text import digest
from refbot.git.remote import Remote, update_ref
from refbot.git.repository import CommitFiles, Git, GitError
from refbot.store.recordings import encode_recordings, parse_recordings

CI_RECORDINGS_REF = "refs/refbot/replies"
KEPT_FOR = timedelta(days=30)
BATCH_SIZE = 5000  # Replies in one file, which keeps it far under the forge's limit on a file's size.
FETCH_TIMEOUT = 60
_MESSAGE = "Keep the replies that CI recorded"
_STAMP = "%Y%m%dT%H%M%S%fZ"
_SPENT = re.compile(r"\w+-\w+-([a-z]+)-(\d+)(?:-(\d+\.\d+))?")  # A time, an id, the purpose, the calls and the cost.
_FIX = f"Delete the ref with `git push origin :{CI_RECORDINGS_REF}`, and run the job again."


class CiRecording(Struct, frozen=True):
    recording: Recording
    at: datetime
    batch: str  # The path of its file.


IsFresh = Callable[[str, CiRecording], bool]
"""Takes an address and a reply from it, and says whether the reply may still be used."""


_Asked = tuple[str, int, str]  # A request's hash, the draw and the scope.


def _ways_to_ask(one: Recording) -> list[_Asked]:
    own = (one.request, one.draw, one.scope or "")
    return [own, (one.request, one.draw, ANY_SCOPE)] if one.draw else [own]


def _checksum(asked: _Asked) -> int:
    return zlib.crc32(f"{asked[0]} {asked[1]} {asked[2]}".encode())


def _checksums(replies: Iterable[Recording]) -> Sequence[int]:
    return array("I", sorted({_checksum(asked) for one in replies for asked in _ways_to_ask(one)}))


def _index_path(address: str) -> str:
    return f"{address}/index.txt"


def _encode_index(index: Mapping[str, Sequence[int]]) -> bytes | None:
    """Return a line for each batch, with its path and the sorted checksums of the requests that it answers."""
    lines = (f"{path} {struct.pack(f'>{len(sums)}I', *sums).hex()}\n" for path, sums in sorted(index.items()))
    return "".join(lines).encode() or None


class CiRecordings:
    """One version of the ref. It is fetched when a reply is first looked for, and a batch when it may hold one."""

    def __init__(self, fetch: Callable[[], CommitFiles | None]) -> None:
        self._fetch = cache(fetch)
        self._indexes: dict[str, dict[str, Sequence[int]]] = {}
        self._batches: dict[str, dict[_Asked, Recording]] = {}
        self._lock = threading.Lock()

    def find(self, address: str, request: str, draw: int, scope: str) -> CiRecording | None:
        """Return the reply to a request. Where an expired reply was asked for again, return the newer one."""
        asked = (request, draw, scope)
        wanted = _checksum(asked)
        with self._lock:
            for path, sums in self.index(address).items():
                if (position := bisect_left(sums, wanted)) == len(sums) or sums[position] != wanted:
                    continue
                if path not in self._batches:
                    self._batches[path] = {key: one for one in self._read(path) for key in _ways_to_ask(one)}
                if asked in self._batches[path]:
                    return CiRecording(self._batches[path][asked], _written_at(path), path)
        return None

    def index(self, address: str) -> dict[str, Sequence[int]]:
        """Return the checksums of each batch, the newest first. A batch that the index lacks is read for them."""
        if address not in self._indexes:
            files, stored = self._fetch(), {}
            for line in ((files and files.read_once(_index_path(address))) or b"").decode().splitlines():
                path, _, digits = line.partition(" ")
                with suppress(ValueError, struct.error):
                    stored[path] = array("I", struct.unpack(f">{len(digits) // 8}I", bytes.fromhex(digits)))
            batches = files.glob(f"{address}/*.jsonl")[::-1] if files else []
            self._indexes[address] = {path: stored.get(path) or _checksums(self._read(path)) for path in batches}
        return self._indexes[address]

    def _read(self, path: str) -> list[Recording]:
        files = self._fetch()
        return parse_recordings((files and files.read_once(path)) or b"", f"{CI_RECORDINGS_REF}:{path}", _FIX)

    def spent(self, paths: TargetPaths, now: datetime) -> list[Spent]:
        """Return what each job of the last 30 days has spent on a target."""
        files, found = self._fetch(), []
        for path in files.glob(f"spent/{digest(paths.key)}/*") if files else ():
            note = _SPENT.fullmatch(posixpath.basename(path))
            if note and _written_at(path) >= now - KEPT_FOR:
                found.append(Spent(note[1], int(note[2]), float(note[3]) if note[3] else None))
        return found

    def is_approved(self, route: tuple[str, str]) -> bool:
        """Return True if somebody has allowed this key to be sent to this origin."""
        files = self._fetch()
        return bool(files and f"approved/{digest(route)}" in files.listing)

    def scores(self, paths: TargetPaths, commit: str) -> list[Recording]:
        """Return the scores that an app had on this commit of the default branch, if its job stored them."""
        files, path = self._fetch(), f"{_scores_prefix(paths)}{commit}"
        return parse_recordings((files and files.read(path)) or b"", f"{CI_RECORDINGS_REF}:{path}", _FIX)


def _scores_prefix(paths: TargetPaths) -> str:
    return f"scores/{digest(paths.key)}-"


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
    remote: Remote, new: Mapping[tuple[str, str, int, str], Recording], is_fresh: IsFresh, now: datetime
) -> tuple[CiRecordings, bool]:
    """Push new replies, given by address, request, draw and scope. Return the ref, and whether all were kept.

    The first writer wins: a reply that another job has pushed meanwhile stays, so a re-run cannot draw again.
    """
    by_address: dict[str, list[Recording]] = defaultdict(list)

    def change(files: CommitFiles | None) -> Changes:
        current = CiRecordings(lambda: files)
        by_address.clear()
        for asked, recording in sorted(new.items()):
            other = current.find(*asked)
            if other is None or not is_fresh(asked[0], other):
                by_address[asked[0]].append(recording)
        changes: dict[str, bytes | None] = {}
        for address, replies in by_address.items():
            index = current.index(address)
            for start in range(0, len(replies), BATCH_SIZE):
                content = encode_recordings(replies[start : start + BATCH_SIZE])
                path = f"{address}/{now.astimezone(UTC):{_STAMP}}-{digest(content, 8)}.jsonl"
                changes[path], index[path] = content, _checksums(replies[start : start + BATCH_SIZE])
            changes[_index_path(address)] = _encode_index(index)
        return changes

    pushed = _update(remote, change)
    return CiRecordings(lambda: pushed), sum(map(len, by_address.values())) == len(new)


def _update(remote: Remote, change: Callable[[CommitFiles | None], Changes]) -> CommitFiles | None:
    return update_ref(remote, CI_RECORDINGS_REF, _MESSAGE, change, contents=False)


def add_spending(remote: Remote, spent: Iterable[tuple[TargetPaths, Spent]], now: datetime) -> None:
    """Note what this job has spent. It is all in the names of empty files, so that no file has to be fetched."""
    changes = {}
    for paths, one in spent:
        cost = "" if one.cost is None else f"-{one.cost:.6f}"
        name = f"{now.astimezone(UTC):{_STAMP}}-{uuid.uuid4().hex[:8]}-{one.purpose}-{one.calls}{cost}"
        changes[f"spent/{digest(paths.key)}/{name}"] = b""
    if changes:
        _update(remote, lambda _: changes)


def approve_routes(remote: Remote, routes: Iterable[tuple[str, str]], by: str) -> CiRecordings:
    """Note that a person allows these keys to be sent to these origins, and return the ref as it then is."""
    changes = {f"approved/{digest(route)}": f"{route[0]} was approved by {by}\n".encode() for route in routes}
    pushed = _update(remote, lambda _: changes)
    return CiRecordings(lambda: pushed)


def pin_and_prune(
    remote: Remote,
    replayed: Mapping[TargetPaths, Collection[str]],
    scores: Mapping[TargetPaths, Sequence[Recording]],
    commit: str,
    now: datetime,
) -> None:
    """Note the batches that the default branch replays, and its apps' scores. Drop old batches that no target uses."""
    new_scores = {f"{_scores_prefix(paths)}{commit}": encode_recordings(own) for paths, own in scores.items() if own}

    def change(files: CommitFiles | None) -> Changes:
        if files is None:
            return new_scores
        stored = {path for paths in replayed for path in files.glob(f"{_scores_prefix(paths)}*")}
        changes: dict[str, bytes | None] = dict.fromkeys(stored - new_scores.keys())
        changes |= {path: content for path, content in new_scores.items() if path not in stored}
        old = {path: files.read(path) for path in files.glob("pins/*.txt")}
        pins = old | {
            f"pins/{digest(paths.key)}.txt": "".join(f"{batch}\n" for batch in sorted(batches)).encode() or None
            for paths, batches in replayed.items()
        }
        pinned = {batch for content in pins.values() if content for batch in content.decode().split()}
        dated = (*files.glob("*/*.jsonl"), *files.glob("spent/*/*"))
        expired = {path for path in dated if path not in pinned and _written_at(path) < now - KEPT_FOR}
        in_use = {_index_path(posixpath.dirname(path)) for path in dated if path not in expired}
        changes |= {path: content for path, content in pins.items() if content != old.get(path)}
        return changes | dict.fromkeys(expired.union(files.glob(_index_path("*"))) - in_use)

    _update(remote, change)
