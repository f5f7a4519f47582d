"""One run's cases, split over several jobs and joined again."""

import re
from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from refbot.core.calls import Recording
from refbot.core.errors import RefbotError, UsageError
from refbot.core.runs import Setup
from refbot.core.text import code, digest, some

MAX_SHARDS = 256  # as many jobs as one matrix can have


class Shard(Struct, frozen=True):
    index: int
    total: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
            raise UsageError(f"{code(text)} is no shard. Write `2/4` for the second of four, up to {MAX_SHARDS}.")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.total}"

    def holds(self, case: str) -> bool:
        """By the id alone, so that a new case moves no other."""
        return int(digest(case, 8), 16) % self.total == self.index - 1


class Part(Struct, frozen=True):
    """What one shard paid for."""

    format: int
    id: str
    target: str  # the key of its place
    shard: Shard
    baseline_key: str
    corpus_hash: str
    commit: str
    runs: list[list[Recording]]


def join(parts: Mapping[str, Part], target: str, setup: Setup, commit: str) -> dict[str, list[Recording]]:
    """The replies of each whole run, by an id that is the same however often these parts are joined."""
    own = {name: part for name, part in sorted(parts.items()) if part.target == target}

    def refuse(cause: str) -> RefbotError:
        return RefbotError(f"The shards of {code(setup.slot)} cannot be merged: {cause}.")

    if not own:
        raise refuse("there is no part of it. Run every shard, and gather their files in one folder")
    usual, _ = Counter((part.shard.total, len(part.runs)) for part in own.values()).most_common(1)[0]
    total, runs = usual
    for name, part in own.items():
        if (part.baseline_key, part.corpus_hash, part.commit) != (setup.baseline_key, setup.corpus_hash, commit):
            raise refuse(f"shard {part.shard} ({code(name)}) was run on another commit, suite or model. Run it again")
        if (part.shard.total, len(part.runs)) != usual:
            raise refuse(
                f"shard {part.shard} ({code(name)}) holds {len(part.runs)} runs of {part.shard.total} shards, "
                f"and the others {runs} of {total}. Run them all with the same settings"
            )
    for index in range(1, total + 1):
        names = [name for name, part in own.items() if part.shard.index == index]
        if len(names) != 1:
            cause = f"is repeated in {some(names)}. Keep one" if names else "is missing. Run it, and add its file"
            raise refuse(f"shard {index}/{total} {cause}")
    batch = digest(sorted(part.id for part in own.values()), 10)
    return {f"{batch}-{run + 1}": [call for part in own.values() for call in part.runs[run]] for run in range(runs)}
