"""The committed recordings: one file for each target, with a header and then one paid call on each line.

The recordings that jobs make in CI are in `ci_recordings.py`.
"""

from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refbot.core.files import Changes, Files
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import FORMAT
from refbot.core.records.replies import Recording
from refbot.git.repository import same_file
from refbot.store.formats import BOM, CorruptFileError, Versioned, decode, refuse_lfs_pointer
from refbot.store.shared_text import PACKED_FORMAT, pack, unpack

_FIX = "Run `refbot record`, which rebuilds it."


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
