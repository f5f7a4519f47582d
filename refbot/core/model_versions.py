"""Says whether other model versions gave most of a run's replies."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import UNSET, Struct, UnsetType

from refbot.core.records.reference import Reference
from refbot.core.records.replies import Reply
from refbot.core.records.runs import Run, VersionCounts

TARGET = "target"
# A version that gave less than this share of the replies was a trial, and is not the one that was approved.
USUAL_SHARE = 0.1


class VersionChange(Struct, frozen=True):
    is_judge: bool
    before: tuple[str, ...]
    now: tuple[str, ...]


class VersionCounter:
    """Counts a run's replies by who was asked, and by the version that answered."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, reply: Reply, judge: str = "") -> None:
        """Count a reply from the target, or from the judge with this name."""
        asked = f"judge {judge}" if judge else TARGET
        if reply.model:
            self._counts[asked][reply.model] += 1
        if reply.served:
            self._counts[f"{asked} served"][reply.served] += 1

    @property
    def answered_by(self) -> tuple[str, ...]:
        """The versions that the target's replies name."""
        return tuple(sorted(self._counts.get(TARGET, ())))

    @property
    def counts(self) -> VersionCounts | UnsetType:
        """The counts to store. They are left out if `answered_by` says it all."""
        if self._counts.keys() <= {TARGET} and len(self.answered_by) <= 1:
            return UNSET
        return {source: dict(sorted(counts.items())) for source, counts in sorted(self._counts.items())}


def find_version_change(before: Reference | Run, now: Run) -> VersionChange | None:
    """Return the change if most replies of the target, or of a judge, came from versions that were not usual before.

    Only what both sides have stored is compared.
    """
    old = _counts(before)
    for source, counts in _counts(now).items():
        usual = _usual(old.get(source, {}))
        new = {version: count for version, count in counts.items() if version not in usual}
        if usual and sum(new.values()) > sum(counts.values()) / 2:
            return VersionChange(not source.startswith(TARGET), usual, tuple(new))
    return None


def _counts(one: Reference | Run) -> VersionCounts:
    return {TARGET: dict.fromkeys(one.answered_by, 1)} if one.versions is UNSET else one.versions


def _usual(counts: Mapping[str, int]) -> tuple[str, ...]:
    least = min(USUAL_SHARE * sum(counts.values()), max(counts.values(), default=0))
    return tuple(version for version, count in counts.items() if count >= least)
