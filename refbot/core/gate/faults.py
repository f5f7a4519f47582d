"""Finds what is wrong with a run whatever the reference says: contracts, floors and missing replies."""

from collections.abc import Iterator, Mapping

from refbot.core.compare import Comparison
from refbot.core.gate.attribution import PreChangeState
from refbot.core.gate.findings import (
    CasesUnjudged,
    ContractBroken,
    Finding,
    NothingToJudge,
    RecordingsMissing,
    SecondLooksCapped,
    UnderFloor,
)
from refbot.core.records.runs import CaseResult, Run


def find_faults(run: Run) -> Iterator[Finding]:
    """Yield the broken contracts, the figures under their floors, and the cases that could not be judged."""
    for breach in run.breaches:
        if breach.too_many:
            yield ContractBroken(breach=breach, cases=tuple(breach.cases))
    for figure in run.figures:
        if figure.under_floor and not run.narrowed:
            yield UnderFloor(figure=figure)
    if run.judged_nothing:
        yield NothingToJudge()
    yield from _unjudged(run.errors, second_look=False)


def find_missing_looks(run: Run, comparison: Comparison, before: PreChangeState | None) -> Iterator[Finding]:
    """Yield the cases that stay in doubt because a second look is missing."""
    if not comparison.undecided:
        return
    if before and before.comparison and isinstance(before.tested, Run) and before.tested.cases == run.cases:
        return  # The replies and scores are the same as before this change. Only the reference is newer.
    failed = {case: result for case, result in comparison.undecided.items() if result}
    yield from _unjudged(failed, second_look=True)
    capped = sorted(comparison.undecided.keys() - failed.keys())
    if capped:
        yield SecondLooksCapped(cases=tuple(capped))


def _unjudged(results: Mapping[str, CaseResult], *, second_look: bool) -> Iterator[Finding]:
    unrecorded = sorted(case for case, result in results.items() if result.unrecorded)
    if unrecorded:
        yield RecordingsMissing(cases=tuple(unrecorded), second_look=second_look)
    failed = sorted(case for case, result in results.items() if not result.unrecorded)
    if failed:
        errors = tuple(results[case].error for case in failed)
        yield CasesUnjudged(cases=tuple(failed), errors=errors, second_look=second_look)
