"""Finds the references whose suite, tenant or target was removed."""

import posixpath
from contextlib import suppress

from msgspec.structs import replace

from refbot.change.analysis import validate_reference_change
from refbot.change.base_branch import BaseBranch
from refbot.core.errors import UsageError
from refbot.core.files import Files, matches
from refbot.core.paths import TargetPaths
from refbot.git.repository import Git
from refbot.report.outcome import TargetOutcome
from refbot.store import references
from refbot.verdict.gate.decision import decide_removal


def find_removed_targets(base: BaseBranch, git: Git | None) -> list[TargetOutcome]:
    """Return the gate's outcome for each target that has a reference on the base branch but is in no suite now."""
    head, found = base.head, []
    for paths in _unclaimed_references(base):
        reference = references.read_active(base.tip, paths)
        if reference is None:
            continue
        # The suite file may have been renamed since the promotion.
        earlier = base.find_old_target(paths, [reference.setup.suite_file, *_suite_files(base.merge_base, paths)])
        suite_path = earlier.suite.path if earlier else paths.inside(reference.setup.suite_file)
        inherited = base.merge_base is not None and earlier is None
        ours = any(matches(suite_path, pattern) for pattern in head.patterns)
        if suite_path in head.errors or (not ours and (inherited or _still_exists(base, git, paths, suite_path))):
            continue
        change = replace(validate_reference_change(base, paths, reference, None), touched=not inherited)
        namesakes = [t for t in head.targets if t.setup.slot == paths.slot and not head.files.read(t.paths.reference)]
        decision = decide_removal(
            paths.slot,
            change.promoted,
            moved_to=namesakes[0].suite.folder if namesakes else None,
            inherited=inherited,
            invalid_promotion=change.invalid_promotion,
        )
        found.append(TargetOutcome(paths, decision, reference, change=change, removed=True))
    return found


def _unclaimed_references(base: BaseBranch) -> list[TargetPaths]:
    claimed = {paths for target in base.head.targets for paths in (target.paths, base.paths_on_base(target.paths))}
    # A commit's file list is already loaded, but walking a whole working tree could take long.
    folders = ["**"] if base.merge_base else [posixpath.dirname(pattern) for pattern in base.head.patterns]
    files = {path for folder in folders for path in base.tip.glob(posixpath.join(folder, references.PATTERN))}
    return sorted(set(filter(None, map(references.paths_of, files))) - claimed)


def _suite_files(files: Files | None, paths: TargetPaths) -> list[str]:
    return [posixpath.basename(path) for path in files.glob(paths.inside("*.y*ml"))] if files else []


def _still_exists(base: BaseBranch, git: Git | None, paths: TargetPaths, suite_path: str) -> bool:
    """Return True if a suite that this step does not run is still there, perhaps renamed or moved."""
    files = base.head.files
    if files.read(suite_path) is not None:
        return True
    for name in _suite_files(files, paths):
        with suppress(UsageError):
            if any(target.paths == paths for target in base.loader.load(files, paths.inside(name)).targets()):
                return True
    copies = git.try_run("ls-files", f"*{TargetPaths('', paths.slot).reference}") if git else ""
    return files.read(paths.reference) is None and bool(copies)
