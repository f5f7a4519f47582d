"""Stores once the text that many of an application's recordings share, such as a long prompt or its tools.

In a packed recording, each shared stretch of `raw.body` is replaced by its id between two markers.
"""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from refbot.core.records.replies import Recording
from refbot.core.text import digest

PACKED_FORMAT = 2
MARKER = "\ue000"  # A character for private use. Text that holds it is escaped by doubling it.
SHORTEST_SHARED = 120
_PIECE_START = re.compile(r'(?<=,)(?=\s*")|(?<=\n\n)')
_REFERENCE = re.compile(f"{MARKER}([0-9a-f]*){MARKER}")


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
