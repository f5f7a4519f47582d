"""References whose suite, tenant or target is gone."""

import posixpath
from contextlib import suppress

from refbot.core.errors import UsageError
from refbot.core.files import Files, matches
from refbot.core.gate import GateInput, decide
from refbot.core.outcome import TargetOutcome
from refbot.core.paths import TargetPaths
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.change_analysis import to_the_reference
from refbot.store import references
from refbot.usecases.job import Job


def orphans(job: Job, base: BaseBranch) -> list[TargetOutcome]:
    targets, broken = job.loaded
    kept = {place for target in targets for place in (target.paths, base.home(target.paths))}
    # A commit's listing is at hand, while a walk of the whole working tree could take long.
    folders = ["**"] if base.fork else [posixpath.dirname(pattern) for pattern in job.options.suites]
    paths = {path for folder in folders for path in base.tip.glob(posixpath.join(folder, references.PATTERN))}
    found = []
    for place in sorted(set(filter(None, map(references.paths_of, paths))) - kept):
        if not (reference := references.read_active(base.tip, place)):
            continue
        recorded = reference.setup.suite_file  # it may have been renamed since
        earlier = base.earlier(place, recorded, *_suite_files(base.fork, place))
        path = earlier.suite.path if earlier else place.inside(recorded)
        gone_before = base.fork is not None and earlier is None
        ours = any(matches(path, pattern) for pattern in job.options.suites)
        if path in broken or (not ours and (gone_before or _is_another_steps(job, place, path))):
            continue
        tampering, promoted = to_the_reference(base, place, reference, None)
        accepted = promoted.accepted if promoted else None
        findings = decide(GateInput(place.slot, None, tampering=tampering, accepted=accepted, gone_before=gone_before))
        found.append(TargetOutcome(place, reference, findings=findings, promoted=promoted, touched=not gone_before))
    return found


def _suite_files(files: Files | None, place: TargetPaths) -> list[str]:
    return [posixpath.basename(path) for path in files.glob(place.inside("*.y*ml"))] if files else []


def _is_another_steps(job: Job, place: TargetPaths, path: str) -> bool:
    """Whether a suite that this step does not run is still there, perhaps renamed or moved."""
    if job.files.read(path) is not None:
        return True
    for name in _suite_files(job.files, place):
        with suppress(UsageError):
            if any(target.paths == place for target in job.load(job.files, place.inside(name)).targets()):
                return True
    copies = job.git.try_run("ls-files", f"*{TargetPaths('', place.slot).reference}").split("\n") if job.git else []
    return job.files.read(place.reference) is None and any(copies)
