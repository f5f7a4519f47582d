"""Turns findings, edits and reasons into the sentences that every report uses."""

from collections import Counter
from collections.abc import Iterable

from refbot.core.edits import Edit
from refbot.core.gate.findings import (
    CasesUnjudged,
    ContractBroken,
    EffectHidden,
    Finding,
    NothingToJudge,
    RecordingsMissing,
    ReferenceInvalid,
    ScoresWorse,
    SecondLooksCapped,
    SuiteWeakened,
    TargetRemoved,
    UnderFloor,
)
from refbot.report.reasons import describe_invalid_promotion
from refbot.wording import code_span, format_names, format_score_pair, pluralize

_EFFECT_PREFIXES = {
    "blocks": "",
    "advisory": "Advisory: ",
    "inherited": "Inherited from the base branch: ",
    "accepted": "Accepted: ",
}
MAX_EDITS = 8


def describe_finding(finding: Finding) -> str:
    """Return the sentence for a finding, without its effect."""
    cases = finding.cases
    match finding:
        case ContractBroken(breach=breach):
            allowed = f" (at most {breach.allow * 100:.3g}% are allowed to)" if breach.allow else ""
            return (
                f"{breach.broken:,} of {pluralize(breach.replies, 'reply', 'replies')} broke the contract "
                f"{code_span(breach.contract)}{allowed}: {format_names(cases)}. "
                f"The first failure: {code_span(breach.reason, 200)}."
            )
        case UnderFloor(figure=figure):
            value, floor = format_score_pair(figure.value, figure.threshold)
            return f"{code_span(figure.name)} is {value}, under its floor of {floor}."
        case RecordingsMissing():
            lacking = "a recorded second look" if finding.second_look else "a recording of today's request"
            verb = "lacks" if len(cases) == 1 else "lack"
            return f"{pluralize(len(cases), 'case')} {verb} {lacking}: {format_names(cases, 3)}."
        case CasesUnjudged():
            return _describe_errors(finding)
        case NothingToJudge():
            return "There is no case to judge. Add one, or lift a suspension."
        case SecondLooksCapped():
            in_doubt = pluralize(len(cases), "case")
            return f"refbot reached its limit on second looks with {in_doubt} still undecided: {format_names(cases)}."
        case ReferenceInvalid(error=error):
            return f"The reference was changed, and not by a valid promotion: {describe_invalid_promotion(error)}."
        case ScoresWorse():
            return _describe_worse(finding)
        case TargetRemoved(target=target):
            return f"The target {code_span(target)} has a reference, but was removed or renamed."
        case SuiteWeakened():
            return f"The suite is weaker: {'; '.join(describe_edits(finding.edits)[:MAX_EDITS])}."
        case EffectHidden():
            listed = "; ".join(describe_edits(finding.edits)[:MAX_EDITS])
            return (
                "This change edits the prompt, model or app, and also edits the cases or checks that measure it, "
                f"so the scores cannot be compared: {listed}."
            )
    raise TypeError(f"{type(finding).__name__} has no message")


def describe_with_effect(finding: Finding) -> str:
    """Return the sentence for a finding, led by its effect unless it blocks."""
    return _EFFECT_PREFIXES[finding.effect] + describe_finding(finding)


def _describe_errors(finding: CasesUnjudged) -> str:
    causes = Counter(finding.errors)
    what = pluralize(len(finding.cases), "case")
    if finding.second_look:
        what = f"the second look at {what}"
    commonest = code_span(causes.most_common(1)[0][0], 700)
    message = f"Could not judge {what} ({format_names(finding.cases, 3)}): {commonest}."
    if len(causes) > 1:
        message += f" There {'is' if len(causes) == 2 else 'are'} {pluralize(len(causes) - 1, 'other cause')}."
    return message


def _describe_worse(finding: ScoresWorse) -> str:
    parts = []
    if finding.cases:
        parts.append(f"{pluralize(len(finding.cases), 'case')} broke ({format_names(finding.cases)})")
    if finding.fallen:
        parts.append(f"scores fell over the whole suite ({format_names(finding.fallen)})")
    return f"Worse than the reference: {', and '.join(parts)}."


def describe_edits(suite_edits: Iterable[Edit]) -> list[str]:
    """Return one line for each kind of edit to a suite."""
    groups: dict[tuple[str, str], list[str]] = {}
    for edit in suite_edits:
        groups.setdefault((edit.subject, edit.what + _edit_detail(edit)), []).append(edit.name)
    return [
        f"{subject} {code_span(names[0])}: {what}"
        if len(names) == 1
        else f"{pluralize(len(names), subject)} {what}: {format_names(names)}"
        for (subject, what), names in groups.items()
    ]


def _edit_detail(edit: Edit) -> str:
    if edit.values:
        return " from " + " to ".join("none" if value is None else f"{value:.4g}" for value in edit.values)
    if edit.left_out:
        return f" to leave out {format_names(edit.left_out)}"
    return f" ({code_span(edit.reason)})" if edit.reason else ""
