"""Finds how each case was answered before a change, from the base branch or from the reference's commit."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from msgspec import Struct

from refbot.core.errors import RefbotError
from refbot.core.outcome import LaneResult
from refbot.core.records.reference import Reference
from refbot.core.records.runs import CaseResult, Run, same_case
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.case_details import whole_reply
from refbot.runner.evaluate import Evaluation, Evaluator
from refbot.runner.replies import replay
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target


class EarlierReply(Struct, frozen=True):
    result: CaseResult
    text: str


def differs_from_base(run: Run, before: Evaluation | None) -> bool:
    """Return True if the base branch was run, and some case got another reply there."""
    old = before.run.cases if before else {}
    return any(
        case in old and not old[case].error and old[case].fingerprint != result.fingerprint
        for case, result in run.cases.items()
    )


def with_other_replies(run: Run, reference: Reference) -> list[str]:
    """Return the cases whose reply differs from that of the reference's median run."""
    return [
        case
        for case, result in run.cases.items()
        if (row := reference.cases.get(case)) and same_case(row.hash, result.hash) and row.replies
        if result.fingerprint != row.replies[reference.median]
    ]


def replies_on_base(
    target: Target, shown: LaneResult, reference: Reference | None, before: Evaluation, *, only_moved: bool
) -> dict[str, EarlierReply]:
    """Return the base branch's replies. If a score moved since the reference, its reply must explain that move."""
    shifts = shown.comparison.shifts if shown.comparison else []
    moved, known = {shift.case for shift in shifts}, {(shift.case, shift.status) for shift in shifts}
    cases = set(_as_in_reference(before.run, moved, reference)) if reference else set(moved)
    if trade := shown.decision.trade:  # Where the reference has another verdict, the base branch's reply counts.
        cases |= {change.case for change in trade.moves if (change.case, change.status) not in known}
    if not only_moved:
        cases |= shown.run.cases.keys() - moved
    return _replies(target, before, cases)


def replies_at_promotion(
    target: Target, reference: Reference, cases: Collection[str], base: BaseBranch, evaluator: Evaluator
) -> dict[str, EarlierReply]:
    """Replay these cases at the commit that promoted the reference, if git still has it."""
    with suppress(RefbotError):  # The verdict does not depend on the old replies.
        found = base.target_at_promotion(target, reference) if cases else None
        if found:
            then, files = found
            replies = replay(RecordingStore(files).load(then.paths))
            replayed = evaluator.evaluate(then, replies, cases=[c for c in cases if c in then.suite.cases])
            return _replies(target, replayed, _as_in_reference(replayed.run, cases, reference))
    return {}


def _as_in_reference(run: Run, cases: Collection[str], reference: Reference) -> list[str]:
    """Return those of the cases to which the run has the same reply as the reference's median run."""
    return [
        case
        for case in cases
        if case in run.cases and run.cases[case].fingerprint == reference.cases[case].replies[reference.median]
    ]


def _replies(target: Target, evaluation: Evaluation, cases: Collection[str]) -> dict[str, EarlierReply]:
    results: Mapping[str, CaseResult] = evaluation.run.cases
    return {
        case: EarlierReply(result, whole_reply(target.suite, case, result, evaluation.samples.get(case, ())))
        for case in cases
        if (result := results.get(case)) and not (result.error or result.suspended)
    }
