"""A shard, which is one job's share of a run's cases, and the file in which it hands over its replies."""

from msgspec import Struct

from refbot.core.records.replies import Recording
from refbot.core.text import digest


class Shard(Struct, frozen=True):
    index: int
    total: int

    def __str__(self) -> str:
        return f"{self.index}/{self.total}"

    def holds(self, case: str) -> bool:
        """Return True if the case belongs to this shard. Only its id decides, so a new case moves no other."""
        return int(digest(case, 8), 16) % self.total == self.index - 1


class ShardResult(Struct, frozen=True):
    """The replies that one shard paid for."""

    format: int
    id: str
    target: str  # its `TargetPaths.key`
    shard: Shard
    baseline_key: str
    corpus_hash: str
    commit: str
    runs: list[list[Recording]]
