"""One pass over a target, compared with its reference."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext

from msgspec.structs import replace

from refbot.core.calls import Recording
from refbot.core.compare import compare
from refbot.core.gate import Facts, decide
from refbot.core.outcome import Lane
from refbot.core.redaction import unquoted, without_text
from refbot.core.reference import Reference
from refbot.core.runs import Result
from refbot.core.suite import Target
from refbot.core.text import count
from refbot.lanes.tape import Tape
from refbot.workflows.job import Job

REPLAY = "replay"


def budget(target: Target) -> float:
    """A suite's targets share its 5% of false alarms."""
    return 1 / len(target.suite.spec.targets)


def play(
    job: Job,
    target: Target,
    tape: Tape,
    reference: Reference | None,
    *,
    run_id: str = REPLAY,
    label: str = "",
    only: Sequence[str] | None = None,
) -> Lane:
    """A run with an id of its own is live. With a `label`, its progress is shown."""
    runner = job.runner(target, tape, live=run_id != REPLAY)
    with job.console.progress(label, len(target.suite.active(only))) if label else nullcontext() as tick:
        runner.on_case = tick or runner.on_case
        run = runner.first_look(run_id, job.origin(target), only)
    runner.on_case = lambda: None
    if reference is None:
        return Lane(run, None)
    if only is not None:
        reference = replace(reference, cases={case: reference.cases[case] for case in only if case in reference.cases})

    def look(cases: Sequence[str], number: int) -> Mapping[str, Result]:
        if label and number == 1:
            job.console.say(f"Scores moved, so refbot takes second looks, at first at {count(len(cases), 'case')}.")
        return runner.look(cases, number)

    comparison, looks = compare(reference, run, look, budget(target))
    return Lane(replace(run, second_looks=looks), comparison)


def replay(
    job: Job, target: Target, held: Iterable[Recording], reference: Reference | None, only: Sequence[str] | None = None
) -> Lane:
    """Lane A. Its tape cannot pay, so it cannot go live."""
    return play(job, target, Tape(held, by_request=True), reference, only=only)


def judged(lane: Lane, facts: Facts, *, redact: bool) -> Lane:
    """The lane with its findings, which are the same whether it is redacted or not."""
    lane = unquoted(lane) if redact else lane
    findings = decide(dataclasses.replace(facts, run=lane.run, comparison=lane.comparison))
    lane = Lane(lane.run, lane.comparison, findings)
    return without_text(lane) if redact else lane


def advised(job: Job, target: Target, lane: Lane, *, stale: bool) -> Lane:
    """Lane B's findings are about scores, and never about the change."""
    return judged(lane, Facts(target.setup.slot, stale=stale), redact=job.redacts(target))
