"""The files in which shards hand their replies to `refbot merge`."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from refbot.core.errors import RefbotError
from refbot.core.shards import Part
from refbot.core.text import code, digest
from refbot.store.disk import write_whole
from refbot.store.formats import decode

FOLDER = "refbot-parts"
SUFFIX = ".part.json"


def write(folder: Path, part: Part) -> Path:
    file = folder / f"{digest(part.target, 8)}-{part.shard.index}-of-{part.shard.total}{SUFFIX}"
    if not folder.exists():
        write_whole(folder / ".gitignore", b"*\n")
    write_whole(file, msgspec.json.encode(part))
    return file


def read(paths: Sequence[Path]) -> dict[str, Part]:
    """Each path is a part, or a folder with parts anywhere inside."""
    parts = {}
    for path in paths:
        if not path.exists():
            raise RefbotError(f"{code(path)} does not exist. Gather the shards' files there first.")
        for file in sorted(path.rglob(f"*{SUFFIX}")) if path.is_dir() else [path]:
            parts[str(file)] = decode(file.read_bytes(), Part, str(file), "Run that shard again.")
    return parts
