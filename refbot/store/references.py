"""Reads and writes reference files. Each case, rule, run and prompt line gets its own line, to suit `git diff`."""

import re
from typing import Any

import msgspec

from refbot.core.files import Files
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Reference, ReferenceCase
from refbot.core.records.runs import TargetId
from refbot.core.secrets import Secrets
from refbot.store.formats import CorruptFileError, decode

PATTERN = ".refbot/*/references/*/*.json"
_PATH = re.compile(r"(?:(.*)/)?\.refbot/([^/]+)/references/([^/]+)/([^/]+)\.json")
_FIX = "Restore it with git; only `refbot promote` should write it."
# For each field, how many levels of nesting are spread over separate lines.
_OPEN = {"figures": 1, "setup": 1, "settings": 1, "rules": 1, "aggregates": 1, "runs": 1, "cases": 1}
_OPEN |= {"prompts": 3, "sent_prompts": 3}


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
