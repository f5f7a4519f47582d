"""Writes, reads and joins the files in which shards pass their replies to `refbot merge`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from refbot.core.errors import RefbotError, UsageError
from refbot.core.records.formats import decode
from refbot.core.records.replies import Recording
from refbot.core.records.runs import RunConfig, Shard, ShardResult
from refbot.core.text import digest
from refbot.core.wording import code_span, format_names
from refbot.git.working_tree import write_atomic

FOLDER = "refbot-parts"
SUFFIX = ".part.json"
MAX_SHARDS = 256  # One GitHub matrix can have no more jobs than this.


def write(folder: Path, part: ShardResult) -> Path:
    file = folder / f"{digest(part.target, 8)}-{part.shard.index}-of-{part.shard.total}{SUFFIX}"
    if not folder.exists():
        write_atomic(folder / ".gitignore", b"*\n")
    write_atomic(file, msgspec.json.encode(part))
    return file


def read(paths: Sequence[Path]) -> dict[str, ShardResult]:
    """Read shard files, by their names. Each path is a file, or a folder with such files anywhere inside."""
    parts = {}
    for path in paths:
        if not path.exists():
            raise RefbotError(f"{code_span(path)} does not exist. Gather the shards' files there first.")
        for file in sorted(path.rglob(f"*{SUFFIX}")) if path.is_dir() else [path]:
            parts[str(file)] = decode(file.read_bytes(), ShardResult, str(file), "Run that shard again.")
    return parts


def join(parts: Mapping[str, ShardResult], target: str, setup: RunConfig, commit: str) -> dict[str, list[Recording]]:
    """Join the shards' replies into complete runs, by run id. The same files always give the same ids."""
    own = {name: part for name, part in sorted(parts.items()) if part.target == target}

    def refuse(cause: str) -> RefbotError:
        return RefbotError(f"The shards of {code_span(setup.slot)} cannot be merged: {cause}.")

    if not own:
        raise refuse("there is no part of it. Run every shard, and gather their files in one folder")
    usual, _ = Counter((part.shard.total, len(part.runs)) for part in own.values()).most_common(1)[0]
    total, runs = usual
    for name, part in own.items():
        if (part.baseline_key, part.corpus_hash, part.commit) != (setup.baseline_key, setup.corpus_hash, commit):
            raise refuse(
                f"shard {part.shard} ({code_span(name)}) was run on another commit, suite or model. Run it again"
            )
        if (part.shard.total, len(part.runs)) != usual:
            raise refuse(
                f"shard {part.shard} ({code_span(name)}) holds {len(part.runs)} runs of {part.shard.total} shards, "
                f"and the others {runs} of {total}. Run them all with the same settings"
            )
    for index in range(1, total + 1):
        names = [name for name, part in own.items() if part.shard.index == index]
        if len(names) != 1:
            cause = (
                f"is repeated in {format_names(names)}. Keep one" if names else "is missing. Run it, and add its file"
            )
            raise refuse(f"shard {index}/{total} {cause}")
    batch = digest(sorted(part.id for part in own.values()), 10)
    return {f"{batch}-{run + 1}": [call for part in own.values() for call in part.runs[run]] for run in range(runs)}


def parse_shard(text: str) -> Shard:
    """Read a shard that is written like `2/4`."""
    match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
        raise UsageError(f"{code_span(text)} is no shard. Write `2/4` for the second of four, up to {MAX_SHARDS}.")
    return Shard(int(match[1]), int(match[2]))
