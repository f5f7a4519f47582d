"""Says whether two runs tested the same system and the same model versions."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import UNSET, Struct, UnsetType

from refbot.core.records.reference import Reference
from refbot.core.records.replies import Reply
from refbot.core.records.runs import SHARED_PROMPT, Run, VersionCounts
from refbot.core.text import digest
from refbot.verdict.edits import RunOrReference

TARGET = "target"
# A version that gave less than this share of the replies was a trial, and is not the one that was approved.
USUAL_SHARE = 0.1


def system_id(run: Run) -> str:
    """Return a hash of the system that made a run: its prompts and settings, and the prompts that an app sent."""
    return digest([run.setup.system_hash, run.sent_hash.partition("/")[0]], 12)


def sent_alike(one: str, other: str) -> bool:
    """Return True if two `sent_hash` values agree. A slash leads to the hash of the tools, which older ones lack."""
    return all(mine == theirs for mine, theirs in zip(one.split("/"), other.split("/"), strict=False))


def sends_other_prompts(old: RunOrReference, new: Run) -> bool:
    """Return True if the prompts, the tools, the model or its settings differ."""
    if old.setup.system_hash != new.setup.system_hash:
        return True
    if not new.setup.runs_program or any(isinstance(one, Run) and one.errors for one in (old, new)):
        return False
    return not sent_alike(old.sent_hash, new.sent_hash) or _shared_prompts(old) != _shared_prompts(new)


def answers_differently(old: Run, new: Run) -> bool:
    """Return True if the prompts differ, or if an application made other calls or answers for the same case."""
    return sends_other_prompts(old, new) or any(
        (was.fingerprint, was.reply) != (now.fingerprint, now.reply)
        for case, now in (new.cases.items() if new.setup.runs_program else ())
        if (was := old.cases.get(case)) and was.hash == now.hash and was.fingerprint and now.fingerprint
    )


def _shared_prompts(tested: RunOrReference) -> set[str]:
    return {prompt.hash for name, prompt in tested.sent_prompts.items() if name.startswith(SHARED_PROMPT)}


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
