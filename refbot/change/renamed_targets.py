"""Finds the files of a target or suite that was renamed, which stay under the old name until the next promotion."""

import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from refbot.core.files import Files
from refbot.core.paths import TargetPaths
from refbot.core.records.formats import CorruptFileError
from refbot.core.records.runs import TargetId
from refbot.store import references
from refbot.suite.model import Target


def find_earlier_names(targets: Sequence[Target], stored: Files, current: Files) -> dict[TargetId, TargetPaths]:
    """Pair the targets of one folder that have no reference in `stored` with the references that no target has.

    A pair needs the same tenant, and must be the only one possible. `current` holds the targets' suite files.
    """
    own = {TargetPaths(target.suite.folder, target.setup.slot): target for target in targets}
    if not own:
        return {}
    folder = next(iter(own)).folder
    present = set(filter(None, map(references.paths_of, stored.glob(posixpath.join(folder, references.PATTERN)))))
    lacking = [target for paths, target in own.items() if paths not in present]
    pairs = [
        (target, paths)
        for paths in sorted(present - own.keys())
        for target in lacking
        if _may_be_renamed(target, paths, stored, current)
    ]
    found = {}
    for target, paths in pairs:
        rivals = [pair for pair in pairs if pair[0] is target or pair[1] == paths]
        # If a suite with several targets was renamed, each target keeps its own name.
        namesakes = [pair for pair in rivals if pair[0].setup.slot.target == pair[1].slot.target]
        if [(one.setup.slot, other) for one, other in namesakes or rivals] == [(target.setup.slot, paths)]:
            found[target.setup.slot] = paths
    return found


def _may_be_renamed(target: Target, paths: TargetPaths, stored: Files, current: Files) -> bool:
    if paths.slot.tenant != target.setup.slot.tenant:
        return False
    try:
        reference = references.read_active(stored, paths)
    except CorruptFileError:  # The search for removed targets reports it.
        return False
    if reference is None:
        return False
    if reference.setup.suite_file == target.setup.suite_file or paths.slot.suite == target.setup.slot.suite:
        return True
    # The suite's file was renamed too. If the old file is still there, another step may run it.
    same_cases = {case.hash for case in target.suite.cases.values()} & {row.hash for row in reference.cases.values()}
    return current.read(paths.inside(reference.setup.suite_file)) is None and bool(same_cases)


def with_earlier_names(targets: Sequence[Target], files: Files) -> list[Target]:
    """Return the targets, each knowing the earlier name under which its files are kept, if it has one."""
    earlier: dict[tuple[str, TargetId], TargetId] = {}
    for folder in {target.suite.folder for target in targets}:
        found = find_earlier_names([target for target in targets if target.suite.folder == folder], files, files)
        earlier |= {(folder, name): paths.slot for name, paths in found.items()}
    return [replace(t, renamed_from=earlier.get((t.suite.folder, t.setup.slot))) for t in targets]
