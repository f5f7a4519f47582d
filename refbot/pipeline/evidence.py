"""Collects the whole text of a target's cases for the HTML report."""

from collections.abc import Iterator, Mapping

from refbot.core.case_details import ReplyDetail, case_verdicts
from refbot.core.evidence import CaseEvidence, Evidence, LabelAnswers
from refbot.core.outcome import LaneResult, TargetOutcome
from refbot.core.prompt_edits import SETTINGS
from refbot.core.records.reference import Reference
from refbot.core.records.runs import CaseResult, Rule, Run, same_case
from refbot.pipeline.case_details import WHOLE, describe_replies, sent_messages, unsent_variables
from refbot.pipeline.earlier_replies import EarlierReply
from refbot.runner.scoring import OTHER, shown_input
from refbot.suite.model import Case, Suite

MAX_QUIET_CASES = 5_000  # Of the cases that pass and did not move, only so many keep their text.
MAX_LABELS = 20
UNKNOWN = "(unknown)"


def collect_evidence(
    suite: Suite, outcome: TargetOutcome, shown: LaneResult, earlier: Mapping[str, EarlierReply], base: Run | None
) -> Evidence:
    """Return each case's text, the classes of a classifier and the prompts. `base` is given if it differs."""
    cases = {
        case.id: CaseEvidence(
            case.place,
            shown_input(suite, case, WHOLE),
            sent_messages(suite, case),
            unsent_variables(suite, case),
            _replies(suite, case, outcome.recorded),
            _replies(suite, case, outcome.live),
            case.attachments,
            None if case.tools is None else [tool.model_dump(exclude_none=True) for tool in case.tools],
        )
        for case in _cases_in_full(suite, outcome, shown)
    }
    prompts = {name: prompt.lines for name, prompt in (shown.run.setup.prompts | shown.run.sent_prompts).items()}
    texts = {name: "\n".join(lines) for name, lines in (prompts | {SETTINGS: shown.run.setup.settings}).items()}
    labels = list(_label_answers(suite, shown.run, outcome.reference, earlier, base))
    return Evidence(cases, labels, base is not None, texts)


def _cases_in_full(suite: Suite, outcome: TargetOutcome, shown: LaneResult) -> list[Case]:
    notable: set[str] = set()
    for lane in filter(None, (outcome.recorded, outcome.live)):
        verdicts = case_verdicts(lane.run)
        notable.update(case for case in lane.run.cases if not verdicts.get(case))
        if lane.comparison:
            notable.update(case for case, status in lane.comparison.cases.items() if status != "unchanged")
        if lane.decision.trade:
            notable.update(lane.decision.trade.fixed_cases, lane.decision.trade.broken_cases)
    notable.update([case for case in shown.run.cases if case not in notable][:MAX_QUIET_CASES])
    return [suite.cases[case] for case in shown.run.cases if case in notable]


def _replies(suite: Suite, case: Case, lane: LaneResult | None) -> list[ReplyDetail]:
    if lane is None or case.id not in lane.samples:
        return []
    return describe_replies(suite, case, [(sample, lane.run.cases[case.id]) for sample in lane.samples[case.id]])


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
