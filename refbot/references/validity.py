"""Checks that a reference file was written by a promotion of today's suite."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run, RunConfig, TargetId, same_case
from refbot.references.candidate import MIN_RUNS, Mismatch, find_mismatch

InvalidCause = (
    Mismatch
    | Literal["edited", "unreadable", "deleted", "no target", "not removed", "old rules", "too few runs", "no replay"]
)


class InvalidPromotion(Struct, frozen=True):
    """Why a change to a reference file is not a valid promotion."""

    cause: InvalidCause
    owner: TargetId | None = None  # The target that the file belongs to.
    cases: tuple[str, ...] = ()  # The cases on which the recordings do not give the file's scores.


def find_promotion_error(reference: Reference, replay: Run | None) -> InvalidPromotion | None:
    """Return why `reference` is not a promotion of what `replay` ran, or None if it is.

    `replay` is None if the target was removed.
    """
    if not reference.intact:
        return InvalidPromotion("edited")
    if replay is None:
        return None if reference.removed and reference.accepted else InvalidPromotion("no target")
    if reference.removed:
        return InvalidPromotion("not removed")
    mismatch = find_mismatch(reference.run(reference.median), replay.setup)
    if mismatch:
        return InvalidPromotion(mismatch, reference.setup.slot)
    if _rules(reference.setup) != _rules(replay.setup) or reference.setup.system_hash != replay.setup.system_hash:
        return InvalidPromotion("old rules")
    if reference.qualifying < MIN_RUNS:
        return InvalidPromotion("too few runs")
    different = _cases_unlike_replay(reference, replay)
    return InvalidPromotion("no replay", cases=tuple(different)) if different else None


def _rules(setup: RunConfig) -> tuple[dict[str, object], dict[str, object]]:
    """Return the rules without their definitions, which may hold masked secrets. Their hashes are compared."""
    return {r.name: replace(r, definition={}) for r in setup.rules}, {a.name: a for a in setup.aggregates}


def _cases_unlike_replay(reference: Reference, replay: Run) -> list[str]:
    """Return the cases on which the replay is not exactly the reference's median run."""
    live_only = {rule.name for rule in reference.setup.rules if rule.type == "latency"}

    def same(case: str) -> bool:
        row, result = reference.cases.get(case), replay.cases.get(case)
        if row is None or result is None or result.error:
            return False
        stored = row.result(reference.median)
        scores = {name: score for name, score in stored.scores.items() if name not in live_only}
        consistent = all(cell.score == stored.scores[name] for name, cell in row.checks.items())
        found = (result.tags, bool(result.suspended), result.fingerprint, result.scores)
        consistent = consistent and same_case(stored.hash, result.hash)
        return consistent and found == (stored.tags, bool(stored.suspended), stored.fingerprint, scores)

    return [case for case in sorted(reference.cases.keys() | replay.cases.keys()) if not same(case)]
