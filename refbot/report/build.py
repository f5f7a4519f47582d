"""Builds the report model from an outcome."""

from collections.abc import Iterable

from refbot.blame.words import build_blame_report
from refbot.core.wording import code_span
from refbot.report import formatting, summary
from refbot.report.cases import build_cases
from refbot.report.headline import headline, headline_scores, next_step
from refbot.report.messages import describe_finding, describe_with_effect
from refbot.report.model import (
    CaseMark,
    ConfusionMatrix,
    FindingReport,
    FullReport,
    LaneReport,
    ReferenceInfo,
    Report,
    ReportContext,
    TargetReport,
)
from refbot.report.outcome import LabelAnswers, LaneResult, Outcome, TargetOutcome
from refbot.report.scores import build_diff, build_lane_table
from refbot.report.sections import build_sections, main_cases
from refbot.report.selection import has_news, shown_lane
from refbot.report.test_words import about_tests
from refbot.verdict.comparison import Comparison
from refbot.verdict.gate.findings import Finding, Kind

MAX_CASE_MARKS = 8
_CASE_PROBLEMS: dict[Kind, str] = {"worse": "got worse", "contract": "broke a contract"}


def build_report(outcome: Outcome, context: ReportContext) -> Report:
    """Return the report on a whole command, with its targets in the order in which they ran."""
    return Report(
        targets=[build_target_report(target, context) for target in outcome.targets],
        problems=[str(problem) for problem in outcome.problems],
        verdict=outcome.verdict,
        exit_code=outcome.exit_code,
        at=outcome.at,
        commit=context.commit,
        run_url=context.run_url,
        artifact=context.artifact,
        spent="" if outcome.spent is None else formatting.spending(outcome.spent),
    )


def build_target_report(target: TargetOutcome, context: ReportContext) -> TargetReport:
    """Return everything that a report can say about one target."""
    mood, text = headline(target)
    blame = build_blame_report(target)
    report = TargetReport(
        id=target.target_id,
        name=formatting.title(target.target_id),
        verdict=target.decision.verdict,
        mood=mood,
        headline=text,
        headline_scores=headline_scores(target, shown_lane(target)),
        has_news=has_news(target),
        removed=target.removed,
        key_warnings=target.change.rerouted,
        explanation=summary.explanation(target, blame.sentences if blame else ()),
        findings=build_findings(target.decision.findings, target),
        blocking=build_findings(target.decision.blocking, target),
        diff=build_diff(target, blame.hunks if blame else ()),
        blame=blame,
        lane_table=build_lane_table(target),
        sections=build_sections(target),
        main_cases=main_cases(target),
        notes=summary.notes(target),
        next_step=next_step(target, context),
        local_next_step=next_step(target, context, in_terminal=True),
        reference=_reference_info(target),
        detection_limits=summary.detection_limits(target),
        accepted=target.change.accepted,
        progress=target.progress,
        recorded=_lane_report(target.recorded, target),
        live=_lane_report(target.live, target),
    )
    lane = shown_lane(target)
    return about_tests(report) if lane and lane.run.setup.runs_tests else report


def build_findings(findings: Iterable[Finding], target: TargetOutcome) -> list[FindingReport]:
    """Return each finding with its sentences and its places in the suite."""
    return [
        FindingReport(
            kind=finding.kind,
            effect=finding.effect,
            message=describe_finding(finding),
            message_with_effect=describe_with_effect(finding),
            cases=finding.cases,
            location=target.suite_path,
            case_marks=_case_marks(finding, target),
            is_unjudged=finding.is_unjudged,
        )
        for finding in findings
    ]


def _case_marks(finding: Finding, target: TargetOutcome) -> list[CaseMark]:
    problem = _CASE_PROBLEMS.get(finding.kind)
    if problem is None:
        return []
    records = target.explanation.cases  # `refbot compare` has none, as it reads no case file.
    return [
        CaseMark(records[case].place if case in records else "", f"The case {code_span(case)} {problem}.")
        for case in finding.cases[:MAX_CASE_MARKS]
    ]


def _lane_report(lane: LaneResult | None, target: TargetOutcome) -> LaneReport | None:
    if lane is None:
        return None
    findings, trade = build_findings(lane.decision.findings, target), lane.decision.trade or Comparison({})
    return LaneReport(lane.decision.verdict, findings, lane.run, lane.comparison, trade.fixed_cases, trade.broken_cases)


def _reference_info(target: TargetOutcome) -> ReferenceInfo | None:
    reference = target.reference
    if reference is None:
        return None
    return ReferenceInfo(
        state="STALE" if target.drift else "ACTIVE",
        drift=target.drift.detail if target.drift else "",
        model=reference.setup.key.model_id or reference.setup.key.provider,
        baseline_key=reference.setup.baseline_key,
        runs=reference.qualifying,
        promoted=reference.promoted,
        commit=reference.origin.commit,
    )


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
