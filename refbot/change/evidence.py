"""Collects the whole text of a target's cases for the reports, with how each was answered before the change."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from msgspec import Struct

from refbot.change.base_branch import BaseBranch
from refbot.change.case_details import Samples, record_in_full, whole_reply
from refbot.core.errors import RefbotError
from refbot.core.records.reference import Reference
from refbot.core.records.runs import CaseResult, Rule, Run, same_case
from refbot.replies.evaluate import Evaluation, Evaluator
from refbot.replies.scoring import OTHER
from refbot.replies.store import replay
from refbot.report.case_record import CaseRecord, case_verdicts
from refbot.report.outcome import Evidence, LabelAnswers, LaneResult, TargetOutcome
from refbot.report.prompt_edits import SETTINGS
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Suite, Target

MAX_QUIET_CASES = 5_000  # Of the cases that pass and did not move, only so many keep their text.
MAX_LABELS = 20
UNKNOWN = "(unknown)"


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


def collect_evidence(
    suite: Suite, outcome: TargetOutcome, shown: LaneResult, earlier: Mapping[str, EarlierReply], base: Run | None
) -> Evidence:
    """Return the classes of a classifier and the prompts. `base` is given if it differs."""
    prompts = {name: prompt.lines for name, prompt in (shown.run.setup.prompts | shown.run.sent_prompts).items()}
    texts = {name: "\n".join(lines) for name, lines in (prompts | {SETTINGS: shown.run.setup.settings}).items()}
    labels = list(_label_answers(suite, shown.run, outcome.reference, earlier, base))
    return Evidence(labels, base is not None, texts)


def records_in_full(suite: Suite, outcome: TargetOutcome, shown: LaneResult) -> dict[str, CaseRecord]:
    """Return the whole text of every case that failed or moved, and of the first of the others."""
    notable: set[str] = set()
    for lane in filter(None, (outcome.recorded, outcome.live)):
        verdicts = case_verdicts(lane.run)
        notable.update(case for case in lane.run.cases if not verdicts.get(case))
        if lane.comparison:
            notable.update(case for case, status in lane.comparison.cases.items() if status != "unchanged")
        if lane.decision.trade:
            notable.update(lane.decision.trade.fixed_cases, lane.decision.trade.broken_cases)
    notable.update([case for case in shown.run.cases if case not in notable][:MAX_QUIET_CASES])
    return {
        case: record_in_full(
            suite, suite.cases[case], recorded=_samples(case, outcome.recorded), live=_samples(case, outcome.live)
        )
        for case in shown.run.cases
        if case in notable
    }


def _samples(case: str, lane: LaneResult | None) -> Samples:
    return [(sample, lane.run.cases[case]) for sample in lane.samples.get(case, ())] if lane else ()


def _label_answers(
    suite: Suite, run: Run, reference: Reference | None, earlier: Mapping[str, EarlierReply], base: Run | None
) -> Iterator[LabelAnswers]:
    """Yield the labels of each check whose cases share a few expected values."""
    for rule in (check.rule for check in suite.checks if check.rule.compares_labels):
        now = {case: result for case, result in run.cases.items() if rule.name in result.scores}
        expected = {case: label for case, label in suite.expected_labels(rule.name).items() if case in now}
        labels = set(expected.values())
        if not 2 <= len(labels) <= min(MAX_LABELS, len(expected) - 1):
            continue
        before = _results_before(rule, now, reference, earlier, base)
        sides = (
            {case: _answer(rule, results[case], expected[case], labels) for case in expected if case in results}
            for results in (before, now)
        )
        yield LabelAnswers(rule.name, expected, *sides)


def _results_before(
    rule: Rule,
    now: Mapping[str, CaseResult],
    reference: Reference | None,
    earlier: Mapping[str, EarlierReply],
    base: Run | None,
) -> dict[str, CaseResult]:
    """Return the earlier result of each case that had the same test then."""
    old = base or (reference.run(reference.median) if reference else None)
    if old is None or not any((one.name, one.hash) == (rule.name, rule.hash) for one in old.setup.rules):
        return {}
    results = {}
    for case, result in now.items():
        was = old.cases.get(case)
        if was and rule.name in was.scores and same_case(was.hash, result.hash):
            # A reference may not hold the label, so a run that has the same reply gives it.
            fuller = [result, earlier[case].result] if case in earlier else [result]
            same = (one for one in fuller if one.fingerprint == was.fingerprint and rule.name in one.scores)
            results[case] = next(same, was)
    return results


def _answer(rule: Rule, result: CaseResult, expected: str, labels: set[str]) -> str:
    if rule.passes(result.scores[rule.name]):
        return expected
    if result.labels and rule.name in result.labels:
        answered = result.labels[rule.name][1]
    elif result.notes and rule.name in result.notes:
        answered = result.notes[rule.name].got
    else:
        return UNKNOWN
    return answered if answered in labels and answered != expected else OTHER
