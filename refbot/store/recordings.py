"""The recordings file: a header, then one paid call on each line."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from refbot.core.files import Files
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import FORMAT
from refbot.core.records.replies import Recording
from refbot.store.formats import BOM, CorruptFileError, Versioned, decode

_FIX = "Run `refbot record`, which rebuilds it."


def read(files: Files, paths: TargetPaths, *, salvage: bool = False) -> list[Recording]:
    """With `salvage`, every line that is whole, whichever side of a conflict it is on."""
    path, decoder = paths.recordings, msgspec.json.Decoder(Recording)
    recordings = []
    for number, line in enumerate((files.read(path) or b"").removeprefix(BOM).split(b"\n"), 1):
        try:
            if line.startswith(b'{"format"'):
                decode(line, Versioned, path, _FIX)
            elif line.strip():
                recordings.append(decoder.decode(line))
        except (msgspec.DecodeError, UnicodeDecodeError, CorruptFileError):
            if not salvage:
                cause = "a merge left it in conflict" if line.startswith(b"<<<<<<<") else "this line is damaged"
                raise CorruptFileError(f"{path}:{number}: {cause}. {_FIX}") from None
    return recordings


def sorted_without_latency(recordings: Iterable[Recording]) -> list[Recording]:
    """In a stable order, and without latency, which a replay cannot vouch for."""
    distinct = {(one.case, one.draw, one.request): one for one in recordings}
    return [replace(distinct[key], latency_ms=None) for key in sorted(distinct)]


def encode(recordings: Iterable[Recording]) -> bytes:
    return msgspec.json.Encoder().encode_lines([Versioned(FORMAT), *sorted_without_latency(recordings)])
