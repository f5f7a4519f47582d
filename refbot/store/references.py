"""Reads and writes references and acceptances, and finds past promotions in git's log."""

import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from refbot.core.files import Changes, Files
from refbot.core.paths import TargetPaths
from refbot.core.records.formats import CorruptFileError, decode
from refbot.core.records.reference import AcceptedLosses, Reference, ReferenceCase
from refbot.core.records.runs import TargetId
from refbot.core.records.status import PromotionRecord
from refbot.core.secrets import Secrets
from refbot.core.text import digest
from refbot.git.repository import CommitFiles

PATTERN = ".refbot/*/references/*/*.json"
_PATH = re.compile(r"(?:(.*)/)?\.refbot/([^/]+)/references/([^/]+)/([^/]+)\.json")
_FIX = "Restore it with git; only `refbot promote` should write it."
# For each field, how many levels of nesting are spread over separate lines.
_OPEN = {"figures": 1, "setup": 1, "settings": 1, "rules": 1, "aggregates": 1, "runs": 1, "cases": 1}
_OPEN |= {"prompts": 3, "sent_prompts": 3}
_ACCEPT_AGAIN = "Delete it, and accept the losses again."


def paths_of(path: str) -> TargetPaths | None:
    """Return the target whose reference is at this path, or None if it is not the path of a reference."""
    match = _PATH.fullmatch(path)
    return TargetPaths(match[1] or "", TargetId(match[2], match[3], match[4])) if match else None


def read(files: Files, paths: TargetPaths) -> Reference | None:
    content = files.read(paths.reference)
    return None if content is None else parse(content, paths.reference)


def read_active(files: Files, paths: TargetPaths) -> Reference | None:
    """Return the target's reference, or None if there is none or it only marks the target as removed."""
    reference = read(files, paths)
    return None if reference is None or reference.removed else reference


def parse(content: bytes, path: str) -> Reference:
    reference = decode(content, Reference, path, _FIX)
    runs, rules = len(reference.runs), {rule.name for rule in reference.setup.rules}
    if not 0 <= reference.median < runs:
        raise CorruptFileError(f"{path}: its median is none of its runs. {_FIX}")
    for case, row in reference.cases.items():
        if not _fits(row, runs, rules):
            raise CorruptFileError(f"{path}: the line of the case {case!r} does not fit its runs and rules. {_FIX}")
    return reference


def _fits(row: ReferenceCase, runs: int, rules: set[str]) -> bool:
    """Return True if a case's line has a value for each run, and names only the reference's rules."""
    for cell in row.checks.values():
        if len(cell.runs) != runs or (cell.expected is not None and len(cell.answers) != runs):
            return False
    return bool(row.suspended or len(row.replies) == runs) and rules.issuperset(row.checks)


def without_secrets(reference: Reference, secrets: Secrets) -> Reference:
    """Mask the secrets in a reference and recompute its `seal`. Masking the written file would invalidate the seal."""
    masked = secrets.mask(msgspec.json.encode(reference).decode())
    return msgspec.json.decode(masked, type=Reference).sealed()


def encode(reference: Reference) -> bytes:
    return _laid_out(msgspec.to_builtins(reference), 1, "", named=True).encode() + b"\n"


def _laid_out(value: Any, levels: int, indent: str, named: bool = False) -> str:
    if not levels or not value or not isinstance(value, dict | list | tuple):
        return msgspec.json.encode(value).decode()
    inner = indent + " "
    if not isinstance(value, dict):
        return "[\n" + ",\n".join(inner + _laid_out(item, levels - 1, inner) for item in value) + f"\n{indent}]"
    lines = (
        f"{inner}{_laid_out(key, 0, '')}: "
        + _laid_out(item, _OPEN.get(key, 0) if named else levels - 1, inner, named and key == "setup")
        for key, item in value.items()
    )
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _folder(paths: TargetPaths) -> str:
    return paths.inside(f".refbot/{paths.slot.tenant}/accepted/{paths.slot.suite}/{paths.slot.target}")


def list_acceptances(files: Files, paths: TargetPaths) -> list[str]:
    """Return the paths of a target's acceptances, which no promotion has taken in yet."""
    return files.glob(f"{_folder(paths)}/*.json")


def read_acceptances(files: Files, paths: TargetPaths, besides: Collection[str] = ()) -> dict[str, AcceptedLosses]:
    """Read a target's acceptances by path, leaving out those with a file name in `besides`."""
    found = {}
    for path in list_acceptances(files, paths):
        if posixpath.basename(path) not in besides:
            found[path] = decode(files.read(path) or b"", AcceptedLosses, path, _ACCEPT_AGAIN)
            if not found[path].reason.strip():
                raise CorruptFileError(f"{path}: it gives no reason. {_ACCEPT_AGAIN}")
    return found


def acceptance_changes(paths: TargetPaths, accepted: AcceptedLosses, now: datetime, secrets: Secrets) -> Changes:
    """Return the change that adds the file for an acceptance."""
    text = secrets.mask(msgspec.json.format(msgspec.json.encode(accepted), indent=1).decode())
    return {f"{_folder(paths)}/{now:%Y-%m-%d}-{digest([accepted, now], 8)}.json": f"{text}\n".encode()}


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
        gone = list(filter(None, map(paths_of, deleted.split("\0"))))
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
            reference = read(CommitFiles(tip.git, commit), then)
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
