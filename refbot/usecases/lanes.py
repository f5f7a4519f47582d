"""One pass over a target, compared with its reference."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext

from msgspec.structs import replace

from refbot.core.compare import compare
from refbot.core.gate import GateInput, decide
from refbot.core.outcome import LaneResult
from refbot.core.records.reference import Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import CaseResult
from refbot.core.redaction import unquoted, without_text
from refbot.runner.replies import ReplySource
from refbot.suite.model import Target
from refbot.usecases.job import Job
from refbot.wording import pluralize

REPLAY = "replay"


def budget(target: Target) -> float:
    """A suite's targets share its 5% of false alarms."""
    return 1 / len(target.suite.spec.targets)


def play(
    job: Job,
    target: Target,
    tape: ReplySource,
    reference: Reference | None,
    *,
    run_id: str = REPLAY,
    label: str = "",
    only: Sequence[str] | None = None,
) -> LaneResult:
    """A run with an id of its own is live. With a `label`, its progress is shown."""
    runner = job.runner(target, tape, live=run_id != REPLAY)
    with job.console.progress(label, len(target.suite.active(only))) if label else nullcontext() as tick:
        runner.on_case = tick or runner.on_case
        run = runner.run_cases(run_id, job.origin(target), only)
    runner.on_case = lambda: None
    if reference is None:
        return LaneResult(run, None)
    if only is not None:
        reference = replace(reference, cases={case: reference.cases[case] for case in only if case in reference.cases})

    def look(cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        if label and number == 1:
            job.console.log(f"Scores moved, so refbot takes second looks, at first at {pluralize(len(cases), 'case')}.")
        return runner.rerun_cases(cases, number)

    comparison, looks = compare(reference, run, look, budget(target))
    return LaneResult(replace(run, second_looks=looks), comparison)


def replay(
    job: Job, target: Target, held: Iterable[Recording], reference: Reference | None, only: Sequence[str] | None = None
) -> LaneResult:
    """Lane A. Its tape cannot pay, so it cannot go live."""
    return play(job, target, ReplySource(held, by_request=True), reference, only=only)


def judged(lane: LaneResult, facts: GateInput, *, redact: bool) -> LaneResult:
    """The lane with its findings, which are the same whether it is redacted or not."""
    lane = unquoted(lane) if redact else lane
    findings = decide(dataclasses.replace(facts, run=lane.run, comparison=lane.comparison))
    lane = LaneResult(lane.run, lane.comparison, findings)
    return without_text(lane) if redact else lane


def advised(job: Job, target: Target, lane: LaneResult, *, stale: bool) -> LaneResult:
    """Lane B's findings are about scores, and never about the change."""
    return judged(lane, GateInput(target.setup.slot, stale=stale), redact=job.redacts(target))
