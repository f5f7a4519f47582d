"""`refbot record`: asks the provider for what Lane A lacks."""

from collections.abc import Sequence

from refbot.core.errors import RefbotError
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.cost_estimate import announce
from refbot.report import formatting
from refbot.store import recordings
from refbot.suite.model import Case, Target
from refbot.usecases import lanes
from refbot.usecases.job import Job
from refbot.wording import pluralize


def wanted(job: Job, target: Target, *, everything: bool) -> tuple[list[Recording], list[Case]]:
    """The recordings to go on using, and the cases to ask about."""
    again = set(target.suite.cases if everything else job.only(target) or ())
    held = [one for one in recordings.read(job.files, target.paths, salvage=True) if one.case not in again]
    if not held:
        return [], target.suite.active()
    lacking = lanes.replay(job, target, held, None).run.errors
    # An answer that could not be scored, such as a judge's unreadable one, would fail again for ever.
    again |= {case for case, result in lacking.items() if not result.unrecorded and target.suite.judges}
    return [one for one in held if one.case not in again], target.suite.active(sorted(again | lacking.keys()))


def record(job: Job, base: BaseBranch, target: Target, *, everything: bool = False) -> str:
    """Gives why Lane A still lacks something, if it does."""
    held, cases = wanted(job, target, everything=everything)
    if cases:
        if why := job.unavailable(target):
            raise RefbotError(f"{formatting.title(target.setup.slot)} cannot be recorded: {why}.")
        announce(job, target, cases)
    with job.account(target, "record", everything, job.only(target)) as account:
        tape = account.tape(0, held, by_request=True)
        label = "Recording" if cases else ""
        lane = lanes.play(job, target, tape, base.reference(target.paths), label=label)
        run = lane.run
        kept = _still_useful(recordings.read(job.files, target.paths, salvage=True), tape.played, cases, run)
        if tape.played or kept or not run.errors:
            job.write(target.paths.recordings, recordings.encode([*kept, *tape.played]))
    paid = sum(one.latency_ms is not None for one in tape.played)
    job.console.log(f"Recorded {pluralize(paid, 'new reply', 'new replies')} in {target.paths.recordings}.")
    faults = [f.message for f in lanes.advised(job, target, lane, stale=False).findings if f.kind == "unjudged"]
    return f"{formatting.title(target.setup.slot)} is not fully recorded. {' '.join(faults)}" if faults else ""


def _still_useful(
    old: Sequence[Recording], played: Sequence[Recording], asked: Sequence[Case], run: Run
) -> list[Recording]:
    """What could not be replaced, and second looks that another reference may call for."""
    unchanged = {one.case for one in played} - {case.id for case in asked}
    failed = run.errors
    return [one for one in old if one.case in failed or (one.case in unchanged and one.draw > 0)]
