"""Collects the whole text of a target's cases for the HTML report."""

from collections.abc import Iterator, Mapping

from refbot.core.case_details import CaseRecord, case_verdicts
from refbot.core.evidence import Evidence, LabelAnswers
from refbot.core.outcome import LaneResult, TargetOutcome
from refbot.core.prompt_edits import SETTINGS
from refbot.core.records.reference import Reference
from refbot.core.records.runs import CaseResult, Rule, Run, same_case
from refbot.pipeline.case_details import Samples, record_in_full
from refbot.pipeline.earlier_replies import EarlierReply
from refbot.runner.scoring import OTHER
from refbot.suite.model import Suite

MAX_QUIET_CASES = 5_000  # Of the cases that pass and did not move, only so many keep their text.
MAX_LABELS = 20
UNKNOWN = "(unknown)"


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
