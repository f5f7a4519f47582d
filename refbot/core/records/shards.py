"""One run's cases, split over several jobs and joined again."""

import re

from msgspec import Struct

from refbot.core.errors import UsageError
from refbot.core.records.replies import Recording
from refbot.core.text import digest
from refbot.wording import code_span

MAX_SHARDS = 256  # as many jobs as one matrix can have


class Shard(Struct, frozen=True):
    index: int
    total: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
            raise UsageError(f"{code_span(text)} is no shard. Write `2/4` for the second of four, up to {MAX_SHARDS}.")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.total}"

    def holds(self, case: str) -> bool:
        """By the id alone, so that a new case moves no other."""
        return int(digest(case, 8), 16) % self.total == self.index - 1


class ShardResult(Struct, frozen=True):
    """What one shard paid for."""

    format: int
    id: str
    target: str  # the key of its place
    shard: Shard
    baseline_key: str
    corpus_hash: str
    commit: str
    runs: list[list[Recording]]
