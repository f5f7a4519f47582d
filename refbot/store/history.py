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


def promotions(tip: CommitFiles, paths: TargetPaths) -> Iterator[tuple[PromotionRecord, Reference]]:
    """Yield each promotion with its reference, newest first, as far back as the clone reaches."""
    log = tip.git.text("log", "--format=%H%x00%an%x00%cI", tip.commit, "--", f":(top,literal){paths.reference}")
    seal = ""
    for line in filter(None, log.split("\n")):
        commit, author, date = line.split("\0")
        with suppress(CorruptFileError):  # Skip a damaged version, which the gate never used.
            reference = references.read(CommitFiles(tip.git, commit), paths)
            if reference and reference.seal != seal:
                seal, at, model = reference.seal, datetime.fromisoformat(date), reference.setup.key.model_id
                about = (reference.answered_by, reference.figures, reference.accepted, reference.removed)
                yield PromotionRecord(commit, author, at, model, *about), reference


def at_promotion(tip: CommitFiles | None, paths: TargetPaths, reference: Reference) -> CommitFiles | None:
    """Return the repository as it was when this reference was committed."""
    for promoted, version in promotions(tip, paths) if tip else ():
        if tip and version.seal == reference.seal:
            return CommitFiles(tip.git, promoted.commit)
    return None


def retired(tip: CommitFiles | None, paths: TargetPaths, reference: Reference | None) -> list[PromotionRecord]:
    """List the promotions other than that of `reference`, newest first."""
    past = promotions(tip, paths) if tip else ()
    return [promoted for promoted, version in past if reference is None or version.seal != reference.seal]
