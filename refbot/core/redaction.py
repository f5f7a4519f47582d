"""Removes inputs, replies, judges' reasons and prompts from an outcome, and keeps its scores."""

from msgspec.structs import replace

from refbot.core.blame import Blame
from refbot.core.case_details import WITHHELD
from refbot.core.gate.decision import GateDecision
from refbot.core.gate.findings import BaseUnknown, CasesUnjudged, ContractBroken, Finding, RecordingsMissing
from refbot.core.hunks import Hunk, Span
from refbot.core.outcome import Explanation, LaneResult, TargetOutcome
from refbot.core.prompt_edits import SETTINGS, PromptEdit
from refbot.core.records.runs import CaseResult


def redact(outcome: TargetOutcome) -> TargetOutcome:
    """Return the outcome without any text from cases, prompts or models. The verdict stays the same."""
    explanation = outcome.explanation
    edits = [redact_edit(edit) for edit in explanation.prompt_edits]
    changes = outcome.suite_changes
    redefined = [replace(one, diff=redact_edit(one.diff)) for one in changes.redefined]
    return replace(
        outcome,
        decision=redact_decision(outcome.decision),
        recorded=outcome.recorded and _redact_lane(outcome.recorded),
        live=outcome.live and _redact_lane(outcome.live),
        blame=outcome.blame and redact_blame(outcome.blame),
        judge_changes=[replace(one, stopped=one.stopped and WITHHELD) for one in outcome.judge_changes],
        suite_changes=replace(changes, edited_cases=dict.fromkeys(changes.edited_cases, ()), redefined=redefined),
        explanation=Explanation(edits, {case: record.redacted() for case, record in explanation.cases.items()}),
    )


def redact_blame(blame: Blame) -> Blame:
    """Return the blame with its counts and case ids, and without the hunks' text and the patch."""
    effects = [
        replace(one, hunk=Hunk((Span(one.hunk.file, one.hunk.line, 0, "(redacted)", ""),))) for one in blame.effects
    ]
    fix = blame.fix and replace(blame.fix, patch="")
    return replace(blame, effects=effects, fix=fix, stopped=blame.stopped and WITHHELD)


def redact_edit(edit: PromptEdit) -> PromptEdit:
    """Return an edit that says only that the prompt changed. The model's settings stay visible."""
    if edit.name == SETTINGS:
        return edit
    return PromptEdit(edit.name, ["(the old text, redacted)"], ["(the new text, redacted)"], edit.on_base)


def redact_decision(decision: GateDecision) -> GateDecision:
    """Return the decision without errors and contracts' reasons, which can quote a reply."""
    return replace(decision, findings=tuple(map(_redact_finding, decision.findings)))


def _redact_finding(finding: Finding) -> Finding:
    if isinstance(finding, ContractBroken):
        return replace(finding, breach=replace(finding.breach, reason=WITHHELD))
    if isinstance(finding, RecordingsMissing):
        return replace(finding, cause="")
    if isinstance(finding, BaseUnknown):
        return replace(finding, cause=WITHHELD)
    if isinstance(finding, CasesUnjudged):
        return replace(finding, errors=tuple(WITHHELD for _ in finding.errors))
    return finding


def _redact_result(result: CaseResult) -> CaseResult:
    return replace(result, error=WITHHELD if result.error else "", input="", reply="", notes=None, labels=None)


def _redact_lane(lane: LaneResult) -> LaneResult:
    cases = {case: _redact_result(result) for case, result in lane.run.cases.items()}
    breaches = [replace(breach, reason=WITHHELD) for breach in lane.run.breaches]
    run = replace(lane.run, cases=cases, breaches=breaches, second_looks=[])
    return LaneResult(run, redact_decision(lane.decision))
