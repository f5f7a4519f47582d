"""Finds what is wrong with a run whatever the reference says: contracts, floors and missing replies."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from refbot.core.comparison import Comparison
from refbot.core.gate.findings import (
    CasesUnjudged,
    ContractBroken,
    Finding,
    NothingToJudge,
    RecordingsMissing,
    SecondLooksCapped,
    UnderFloor,
)
from refbot.core.gate.inputs import PreChangeState
from refbot.core.records.runs import CaseResult, Run


def find_faults(run: Run, cleared_floors: Collection[str]) -> Iterator[Finding]:
    """Yield the broken contracts, the figures under their floors, and the cases that could not be judged."""
    for breach in run.breaches:
        if breach.too_many:
            yield ContractBroken(breach=breach, cases=tuple(breach.cases))
    for figure in run.figures:
        if figure.under_floor and not run.narrowed and figure.name not in cleared_floors:
            yield UnderFloor(figure=figure)
    if run.judged_nothing:
        yield NothingToJudge()
    yield from unjudged_cases(run.errors, second_look=False)


def find_missing_looks(run: Run, comparison: Comparison, before: PreChangeState | None) -> Iterator[Finding]:
    """Yield the cases that stay in doubt because a second look is missing."""
    undecided = comparison.undecided
    if before and before.comparison and isinstance(before.tested, Run):
        # Where the reply and its scores are the same as before this change, only the reference is newer.
        undecided = {case: look for case, look in undecided.items() if before.tested.cases.get(case) != run.cases[case]}
    failed = {case: result for case, result in undecided.items() if result}
    yield from unjudged_cases(failed, second_look=True)
    capped = sorted(undecided.keys() - failed.keys())
    if capped:
        yield SecondLooksCapped(cases=tuple(capped))


def unjudged_cases(results: Mapping[str, CaseResult], *, second_look: bool) -> Iterator[Finding]:
    """Yield a finding for the results that lack a recording, and one for those with another error."""
    unrecorded = sorted(case for case, result in results.items() if result.unrecorded)
    if unrecorded:
        yield RecordingsMissing(cases=tuple(unrecorded), second_look=second_look, cause=results[unrecorded[0]].error)
    failed = sorted(case for case, result in results.items() if not result.unrecorded)
    if failed:
        errors = tuple(results[case].error for case in failed)
        yield CasesUnjudged(cases=tuple(failed), errors=errors, second_look=second_look)


def merge_missing_looks(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the findings, with those about unrecorded second looks joined into one. Several tests can ask for them."""
    missing = [finding for finding in findings if isinstance(finding, RecordingsMissing) and finding.second_look]
    for finding in findings:
        if finding not in missing:
            yield finding
        elif finding is missing[0]:
            yield RecordingsMissing(cases=tuple(sorted({c for one in missing for c in one.cases})), second_look=True)
