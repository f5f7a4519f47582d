"""References whose suite, tenant or target is gone."""

import posixpath

from refbot.core.files import matches
from refbot.core.gate import Facts, decide
from refbot.core.outcome import TargetOutcome
from refbot.store import references
from refbot.workflows import change
from refbot.workflows.base import Base
from refbot.workflows.job import Job


def orphans(job: Job, base: Base) -> list[TargetOutcome]:
    targets, broken = job.loaded
    kept = {place for target in targets for place in (target.place, base.home(target.place))}
    # A commit's listing is at hand, while a walk of the whole working tree could take long.
    folders = ["**"] if base.fork else [posixpath.dirname(pattern) for pattern in job.options.suites]
    paths = {path for folder in folders for path in base.tip.glob(posixpath.join(folder, references.PATTERN))}
    found = []
    for place in sorted(set(filter(None, map(references.place_of, paths))) - kept):
        if not (reference := references.in_force(base.tip, place)):
            continue
        path = place.inside(reference.setup.suite_file)
        ours = any(matches(path, pattern) for pattern in job.options.suites)
        if path in broken or (not ours and job.files.read(path) is not None):  # another step's suite
            continue
        tampering, promoted = change.to_the_reference(base, place, reference, None)
        gone_before = base.fork is not None and base.earlier(place, reference.setup.suite_file) is None
        if gone_before and not ours:
            continue
        accepted = promoted.accepted if promoted else None
        findings = decide(Facts(place.slot, None, tampering=tampering, accepted=accepted, gone_before=gone_before))
        found.append(TargetOutcome(place, reference, findings=findings, promoted=promoted, touched=not gone_before))
    return found
