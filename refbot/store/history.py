"""Reads a target's past promotions from the git log of its reference file."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Reference
from refbot.core.records.status import PromotionRecord
from refbot.git.repository import CommitFiles
from refbot.store import references
from refbot.store.formats import CorruptFileError


def _versions(tip: CommitFiles, paths: TargetPaths) -> Iterator[tuple[str, str, str, TargetPaths]]:
    """Yield the commit, author, date and paths of each version of a reference, following it when it was moved."""
    start: str | None = tip.commit
    while start:
        log = tip.git.text("log", "--format=%H%x00%an%x00%cI", start, "--", f":(top,literal){paths.reference}")
        if not log:
            return
        for line in log.split("\n"):
            commit, author, date = line.split("\0")
            yield commit, author, date, paths
        # If the commit that added the file deleted another reference, it moved that one.
        deleted = tip.git.try_run("diff-tree", "-r", "-z", "--no-renames", "--name-only", "--diff-filter=D", commit)
        gone = list(filter(None, map(references.paths_of, deleted.split("\0"))))
        moved = (
            [old for old in gone if old.slot == paths.slot]
            or [old for old in gone if old.slot.target == paths.slot.target]
            or gone
        )
        start, paths = (tip.git.resolve(f"{commit}^"), moved[0]) if len(moved) == 1 else (None, paths)


def _promotions(tip: CommitFiles, paths: TargetPaths) -> Iterator[tuple[PromotionRecord, Reference, TargetPaths]]:
    found = None
    for commit, author, date, then in _versions(tip, paths):
        with suppress(CorruptFileError):  # Skip a damaged version, which the gate never used.
            reference = references.read(CommitFiles(tip.git, commit), then)
            if reference:
                if found and found[1].seal != reference.seal:  # The oldest commit with a seal is its promotion.
                    yield found
                at, model = datetime.fromisoformat(date), reference.setup.key.model_id
                about = (reference.answered_by, reference.figures, reference.accepted, reference.removed)
                found = PromotionRecord(commit, author, at, model, *about), reference, then
    if found:
        yield found


def promotions(tip: CommitFiles, paths: TargetPaths) -> Iterator[tuple[PromotionRecord, Reference]]:
    """Yield each promotion with its reference, newest first, as far back as the clone reaches."""
    return ((record, reference) for record, reference, _ in _promotions(tip, paths))


def at_promotion(
    tip: CommitFiles | None, paths: TargetPaths, reference: Reference
) -> tuple[CommitFiles, TargetPaths] | None:
    """Return the repository as it was when this reference was committed, and where the reference then was."""
    for record, version, then in _promotions(tip, paths) if tip else ():
        if tip and version.seal == reference.seal:
            return CommitFiles(tip.git, record.commit), then
    return None


def records(tip: CommitFiles | None, paths: TargetPaths) -> list[PromotionRecord]:
    """List the promotions without their references, newest first."""
    return [record for record, _ in promotions(tip, paths)] if tip else []
