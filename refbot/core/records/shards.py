"""The structs for a shard, which is one job's share of a run's cases, and for the file of its replies."""

from msgspec import Struct

from refbot.core.records.replies import Recording
from refbot.core.text import digest


class Shard(Struct, frozen=True):
    index: int
    total: int

    def __str__(self) -> str:
        return f"{self.index}/{self.total}"

    def holds(self, case: str) -> bool:
        """Return True if the case belongs to this shard. This depends only on the case's id."""
        return int(digest(case, 8), 16) % self.total == self.index - 1


class ShardResult(Struct, frozen=True):
    """The replies that one shard got from its live calls."""

    format: int
    id: str
    target: str  # its `TargetPaths.key`
    shard: Shard
    baseline_key: str
    corpus_hash: str
    commit: str
    runs: list[list[Recording]]
