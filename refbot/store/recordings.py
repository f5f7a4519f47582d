"""The committed recordings: one file for each target, with a header line and then one line for each reply.

In a packed recording, each shared stretch of `raw.body` is replaced by its id between two markers.

The recordings that jobs make in CI are in `ci_recordings.py`.
"""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refbot.core.files import Changes, Files
from refbot.core.paths import TargetPaths
from refbot.core.records.formats import BOM, CorruptFileError, Versioned, decode, refuse_lfs_pointer
from refbot.core.records.reference import FORMAT
from refbot.core.records.replies import Recording
from refbot.core.text import digest
from refbot.git.repository import same_file

PACKED_FORMAT = 2
MARKER = "\ue000"  # A character for private use. Text that holds it is escaped by doubling it.
SHORTEST_SHARED = 120
_PIECE_START = re.compile(r'(?<=,)(?=\s*")|(?<=\n\n)')
_REFERENCE = re.compile(f"{MARKER}([0-9a-f]*){MARKER}")
_FIX = "Run `refbot record`, which rebuilds it."


def _chunks(text: str) -> Iterator[str]:
    """Cut text at places that depend only on its content, so that equal stretches are cut in the same way."""
    chunk = ""
    for piece in _PIECE_START.split(text):
        if len(piece) >= SHORTEST_SHARED:
            yield from (chunk, piece)
            chunk = ""
            continue
        chunk += piece
        if len(chunk) >= SHORTEST_SHARED and zlib.crc32(piece.encode()) % 16 == 0:
            yield chunk
            chunk = ""
    yield chunk


def _with_texts(recording: Recording, change: Callable[[str], str]) -> Recording:
    return (
        replace(recording, raw=replace(recording.raw, body=change(recording.raw.body))) if recording.raw else recording
    )


def pack(replies: Sequence[Recording]) -> tuple[dict[str, str], Sequence[Recording]]:
    """Return the shared texts by id, and the recordings that refer to them. If none is shared, nothing changes."""
    texts = (one.raw.body for one in replies if one.raw)
    seen = Counter(chunk for text in texts for chunk in _chunks(text) if len(chunk) >= SHORTEST_SHARED)
    ids = {chunk: digest(chunk, 12) for chunk, times in seen.items() if times > 1}
    if not ids:
        return {}, replies

    def packed(text: str) -> str:
        return "".join(
            f"{MARKER}{ids[c]}{MARKER}" if c in ids else c.replace(MARKER, 2 * MARKER) for c in _chunks(text)
        )

    return dict(sorted((name, chunk) for chunk, name in ids.items())), [_with_texts(one, packed) for one in replies]


def unpack(recording: Recording, shared: Mapping[str, str]) -> Recording:
    """Return a recording with its shared texts put back. Raise `KeyError` if one is missing."""
    return _with_texts(recording, partial(_REFERENCE.sub, lambda match: shared[match[1]] if match[1] else MARKER))


class RecordingStore(Struct, frozen=True):
    """The recordings of one revision: the working tree or a commit."""

    files: Files

    @staticmethod
    def path(paths: TargetPaths) -> str:
        """Return the path of a target's committed recordings."""
        return paths.inside(f".refbot/{paths.slot.tenant}/recordings/{paths.slot.suite}/{paths.slot.target}.jsonl")

    def exists(self, paths: TargetPaths) -> bool:
        return self.files.read(self.path(paths)) is not None

    def same_in(self, other: Files, paths: TargetPaths) -> bool:
        """Return True if another revision has the same recordings of this target."""
        return same_file(self.files, other, self.path(paths))

    def load(self, paths: TargetPaths, *, salvage: bool = False) -> list[Recording]:
        """Read a target's recordings. With `salvage`, skip damaged lines and keep both sides of a conflict."""
        path = self.path(paths)
        return parse_recordings(self.files.read(path) or b"", path, _FIX, salvage=salvage)

    @classmethod
    def changes(cls, paths: TargetPaths, replies: Iterable[Recording] | None) -> Changes:
        """Return the file changes that replace a target's recordings with `replies`, or delete them for None."""
        return {cls.path(paths): None if replies is None else encode_recordings(replies)}


class _SharedText(msgspec.Struct):
    shared: str
    text: str


def parse_recordings(content: bytes, path: str, fix: str, *, salvage: bool = False) -> list[Recording]:
    """Read a file of recordings. A damaged line is an error, unless `salvage` is set."""
    refuse_lfs_pointer(content, path)
    decoder, loaded = msgspec.json.Decoder(Recording), []
    shared: dict[str, str] = {}
    for number, line in enumerate(content.removeprefix(BOM).split(b"\n"), 1):
        try:
            if line.startswith(b'{"format"'):
                decode(line, Versioned, path, fix, newest=PACKED_FORMAT)
            elif line.startswith(b'{"shared"'):
                one = msgspec.json.decode(line, type=_SharedText)
                shared[one.shared] = one.text
            elif line.strip():
                loaded.append(unpack(decoder.decode(line), shared) if shared else decoder.decode(line))
        except (msgspec.DecodeError, UnicodeDecodeError, CorruptFileError, KeyError):
            if not salvage:
                cause = "a merge left it in conflict" if line.startswith(b"<<<<<<<") else "this line is damaged"
                raise CorruptFileError(f"{path}:{number}: {cause}. {fix}") from None
    return loaded


def encode_recordings(replies: Iterable[Recording]) -> bytes:
    shared, packed = pack(sorted_without_latency(replies))
    header = [Versioned(PACKED_FORMAT if shared else FORMAT), *(_SharedText(*one) for one in shared.items())]
    return msgspec.json.Encoder().encode_lines([*header, *packed])


def sorted_without_latency(replies: Iterable[Recording]) -> list[Recording]:
    """Return the replies sorted, without duplicates, and with their latency removed, which a replay does not use."""
    distinct = {(one.case, one.draw, one.scope or "", one.request, one.address): one for one in replies}
    return [replace(distinct[key], latency_ms=None) for key in sorted(distinct)]
