"""Turns findings, edits and reasons into the sentences that every report uses."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence

from refbot.core.errors import NOT_RECORDED
from refbot.core.records.reference import Edit
from refbot.core.records.runs import MUST_PASS
from refbot.core.wording import code_span, format_names, format_score_pair, pluralize
from refbot.report.reasons import describe_invalid_promotion
from refbot.verdict.gate.balance import Imbalance
from refbot.verdict.gate.findings import (
    BaseUnknown,
    CasesUnjudged,
    ContractBroken,
    EffectHidden,
    Finding,
    MustPassFails,
    NothingToJudge,
    NotTested,
    Outage,
    RecordingsMissing,
    ReferenceInvalid,
    ReferenceRepaired,
    ScoresWorse,
    ScoresZero,
    SuiteWeakened,
    TargetRemoved,
    UnderFloor,
)

_EFFECT_PREFIXES = {
    "blocks": "",
    "advisory": "Advisory: ",
    "inherited": "Inherited from the base branch: ",
    "accepted": "Accepted: ",
}
MAX_EDITS = 8
MAX_IMBALANCES = 3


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
        case RecordingsMissing(old_tests=True):
            return (
                "This change edits both the system and its tests, so refbot also runs the new system on the old tests. "
                f"That lacks recordings for {pluralize(len(cases), 'case')}: {format_names(cases, 3)}."
            )
        case RecordingsMissing(on_base=True):
            return (
                f"The base branch's reply is not recorded for {pluralize(len(cases), 'failing case')}, "
                f"so refbot cannot tell whether this change is the cause: {format_names(cases, 3)}."
            )
        case RecordingsMissing():
            lacking = "a recorded second look" if finding.second_look else "a recording of today's request"
            verb = "lacks" if len(cases) == 1 else "lack"
            sentence = f"{pluralize(len(cases), 'case')} {verb} {lacking}: {format_names(cases, 3)}."
            difference = finding.cause.partition(f"{NOT_RECORDED}. ")[2]
            return f"{sentence} {difference}." if difference else sentence
        case CasesUnjudged():
            return _describe_errors(finding)
        case Outage():
            return (
                f"Both this change and its base branch now fail {format_names(cases)}, which looks like an outage, so "
                "nothing was stored. If the provider is up, the base branch may be running this change's build, which "
                "`setup` prevents."
            )
        case NotTested(message=message):
            return message
        case ScoresZero(checks=checks):
            return (
                f"Every case scores 0 on {format_names(checks)}, so this reference could not show a regression there. "
                "Use `refbot run` to compare the replies with what is expected."
            )
        case NothingToJudge():
            return "There is no case to judge."
        case BaseUnknown(cause=cause):
            return (
                f"refbot cannot tell whether this change broke {format_names(cases)}, as no score is stored for that "
                f"and the base branch gave none: {code_span(cause, 300)}."
            )
        case ReferenceInvalid(error=error):
            return f"The reference was changed, and not by a valid promotion: {describe_invalid_promotion(error)}."
        case ReferenceRepaired():
            return (
                "The base branch's reference is damaged, and this change replaces it. "
                "The scores are compared with the last version in git that can be read, if there is one."
            )
        case MustPassFails():
            return f"The tag `{MUST_PASS}` is on {format_names(cases)}, which failed most times that it was asked."
        case ScoresWorse():
            return _describe_worse(finding)
        case TargetRemoved(target=target, moved_to=str(folder)):
            place = code_span(posixpath.join(folder, ".refbot"), 200)
            return (
                f"The suite of {code_span(target)} was moved without its `.refbot` folder. Move that folder to {place}."
            )
        case TargetRemoved(target=target):
            return f"The target {code_span(target)} has a reference, but was removed or renamed."
        case SuiteWeakened():
            return f"The suite is weaker: {'; '.join(describe_edits(finding.edits)[:MAX_EDITS])}."
        case EffectHidden(measured=True):
            loss = f"{pluralize(len(cases), 'case')} broke ({format_names(cases)})" if cases else "the scores fell"
            listed = "; ".join(describe_edits(finding.edits)[:MAX_EDITS])
            return f"On the old cases and checks, {loss}. These edits to the tests hide that: {listed}."
        case EffectHidden():
            listed = "; ".join(describe_edits(finding.edits)[:MAX_EDITS])
            return (
                "This change edits the prompt, model or app, and also edits the cases or checks that measure it, "
                f"so the scores cannot be compared: {listed}."
            )
    raise TypeError(f"{type(finding).__name__} has no message")


def describe_with_effect(finding: Finding) -> str:
    """Return the sentence for a finding, led by its effect unless it blocks."""
    if isinstance(finding, ContractBroken) and finding.effect == "advisory":
        return f"{describe_finding(finding)} Asking again did not put that down to this change, so it does not block."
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
        parts.append(f"scores fell over the whole suite ({format_names(list(finding.fallen))})")
    sentences = [
        f"Worse than {'the base branch' if finding.against_base else 'the reference'}: {', and '.join(parts)}."
    ]
    if finding.effect == "inherited":
        sentences.append("That happened without this change.")
    return " ".join([*sentences, *map(_describe_imbalance, finding.imbalances[:MAX_IMBALANCES])])


def _describe_imbalance(imbalance: Imbalance) -> str:
    counts = f"{len(imbalance.broke):,} broke and {imbalance.fixed:,} {'was' if imbalance.fixed == 1 else 'were'} fixed"
    if imbalance.test == "net loss":
        return f"On the check {code_span(imbalance.check, 60)}, {counts}."
    if imbalance.test == "must pass":
        return f"The tag `{MUST_PASS}` is on {format_names(sorted({case for case, _ in imbalance.broke}))}."
    if imbalance.since_reference:
        counts += " since the reference, by this change and earlier ones"
    return f"Of the {imbalance.size:,} cases with the {imbalance.test} {code_span(imbalance.group, 60)}, {counts}."


def describe_accepted(losses: Sequence[Finding], obstacles: Sequence[Finding], written: Sequence[str]) -> list[str]:
    """Return the lines that `refbot accept` prints."""
    lines = [f"Accepted: {describe_finding(loss)}" for loss in losses] or ["No loss blocks, so nothing was written."]
    lines += [f"This cannot be accepted, and still blocks: {describe_finding(obstacle)}" for obstacle in obstacles]
    if written:
        lines += [*(f"Wrote {path}" for path in written), "Next: commit the .refbot folder."]
    return lines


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
    if edit.now_passing:
        return f" so that it no longer fails {format_names(edit.now_passing)}"
    if edit.left_out:
        return f" to leave out {format_names(edit.left_out)}"
    return f" ({code_span(edit.reason)})" if edit.reason else ""
