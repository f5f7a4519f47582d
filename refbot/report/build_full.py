"""Builds the model of the HTML report, which has every case."""

from refbot.core.evidence import LabelAnswers
from refbot.core.outcome import Outcome
from refbot.report.build import build_report
from refbot.report.cases import build_cases
from refbot.report.full_model import ConfusionMatrix, FullReport
from refbot.report.model import ReportContext


def build_full_report(outcome: Outcome) -> FullReport:
    """Return the model of the HTML report. That is read away from the pull request, so it gets no context."""
    evidence = {one.target_id: one.explanation.evidence for one in outcome.targets if one.explanation.evidence}
    matrices = {
        target: [_matrices(labels, compares_with_base=own.compares_with_base) for labels in own.labels]
        for target, own in evidence.items()
    }
    prompts = {target: own.prompts for target, own in evidence.items()}
    return FullReport(build_report(outcome, ReportContext()), build_cases(outcome.targets), matrices, prompts)


def _matrices(labels: LabelAnswers, *, compares_with_base: bool) -> list[ConfusionMatrix]:
    """Return the matrix from before the change, if there is one, and today's. Both have the same columns."""
    expected = sorted(set(labels.expected.values()))
    answered = expected + sorted({*labels.before.values(), *labels.now.values()}.difference(expected))
    matrices = []
    before = "On the base branch" if compares_with_base else "In the reference"
    for title, answers in ((before, labels.before), ("Now", labels.now)):
        cases: dict[tuple[str, str], list[str]] = {}
        for case, answer in answers.items():
            cases.setdefault((labels.expected[case], answer), []).append(case)
        if cases:
            matrices.append(ConfusionMatrix(labels.check, title, answers is labels.before, expected, answered, cases))
    return matrices
