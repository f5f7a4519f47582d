"""What blocks a merge. `decide` is the one place that says so."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.compare import COMPARED, Comparison
from refbot.core.edits import RunOrReference, describe, edits
from refbot.core.errors import Exit
from refbot.core.records.reference import Acceptance
from refbot.core.records.runs import CaseResult, Run, TargetId
from refbot.wording import code_span, format_names, format_score_pair, pluralize

Kind = Literal["contract", "floor", "outdated", "unjudged", "reference", "worse", "weaker", "hidden"]
Effect = Literal["blocks", "advisory", "inherited", "accepted"]
LOSSES = ("worse", "weaker", "hidden")


class Finding(Struct, frozen=True):
    kind: Kind
    message: str
    effect: Effect = "blocks"
    cases: tuple[str, ...] = ()


@dataclass(frozen=True)
class PreChangeState:
    """How things stood before this change: Lane A on the base branch, or else the reference itself."""

    tested: RunOrReference
    comparison: Comparison | None = None
    other_code: bool = False  # the change edits the application's program


@dataclass(frozen=True)
class GateInput:
    slot: TargetId
    run: Run | None = None  # None: the target has a reference, and is gone from the suite
    comparison: Comparison | None = None
    before: PreChangeState | None = None
    stale: bool = False
    tampering: str = ""  # why the change to the reference file is no valid promotion
    accepted: Acceptance | None = None  # of a valid promotion that this change carries
    adopting: bool = False  # there are no recordings and no reference yet, here or on the base branch
    gone_before: bool = False  # the base branch lacks the target too


def decide(facts: GateInput) -> list[Finding]:
    if facts.adopting and facts.run and not facts.run.judged_nothing:
        return []
    findings = [*_faults(facts.run), *_doubts(facts, facts.run)] if facts.run else []
    if facts.tampering:
        findings.append(
            Finding("reference", f"The reference was changed, and not by a valid promotion: {facts.tampering}.")
        )
    for loss in _losses(facts):
        if loss.effect == "blocks" and facts.accepted:
            loss = replace(loss, effect="accepted")
        elif loss.effect == "blocks" and facts.stale and loss.kind != "weaker":
            loss = replace(loss, effect="advisory")
        findings.append(loss)
    return findings


def exit_code(findings: Iterable[Finding]) -> Exit:
    kinds = {finding.kind for finding in findings if finding.effect == "blocks"}
    if kinds - {"outdated", "unjudged"}:
        return Exit.BLOCKED
    return Exit.UNJUDGED if kinds else Exit.FINE


def may_hold_a_loss(comparison: Comparison | None) -> bool:
    """Whether `decide` needs to know how things stood before."""
    return bool(
        comparison
        and (
            comparison.verdict == "worse"
            or comparison.undecided
            or any(e.effect != "neutral" for e in comparison.edits)
        )
    )


def _faults(run: Run) -> Iterator[Finding]:
    for breach in run.breaches:
        if breach.too_many:
            allowed = f" ({breach.allow * 100:.3g}% may)" if breach.allow else ""
            message = (
                f"{breach.broken:,} of {pluralize(breach.replies, 'reply', 'replies')} broke the contract "
                f"{code_span(breach.contract)}{allowed}: {format_names(breach.cases)}. "
                f"The first: {code_span(breach.reason, 200)}."
            )
            yield Finding("contract", message, cases=tuple(breach.cases))
    for figure in run.figures:
        if figure.under_floor and not run.narrowed:
            value, floor = format_score_pair(figure.value, figure.threshold)
            yield Finding("floor", f"{code_span(figure.name)} is {value}, under its floor of {floor}.")
    if run.judged_nothing:
        yield Finding("unjudged", "There is no case to judge. Add one, or lift a suspension.")
    yield from _unjudged(run.errors, "")


def _doubts(facts: GateInput, run: Run) -> Iterator[Finding]:
    """Second looks that are missing."""
    undecided = facts.comparison.undecided if facts.comparison else {}
    before = facts.before
    if (
        undecided
        and before
        and before.comparison
        and isinstance(before.tested, Run)
        and before.tested.cases == run.cases
    ):
        return  # the same replies and scores as before this change, held against a newer reference
    yield from _unjudged({case: result for case, result in undecided.items() if result}, "second look at ")
    if capped := sorted(case for case, result in undecided.items() if result is None):
        message = (
            f"Second looks reached their cap with {pluralize(len(capped), 'case')} still in doubt: "
            f"{format_names(capped)}."
        )
        yield Finding("unjudged", message, "accepted" if facts.accepted else "blocks", tuple(capped))


def _unjudged(results: dict[str, CaseResult], look: str) -> Iterator[Finding]:
    if unrecorded := sorted(case for case, result in results.items() if result.unrecorded):
        lacking = "a recorded second look" if look else "a recording of today's request"
        verb = "lacks" if len(unrecorded) == 1 else "lack"
        message = f"{pluralize(len(unrecorded), 'case')} {verb} {lacking}: {format_names(unrecorded, 3)}."
        yield Finding("outdated", message, cases=tuple(unrecorded))
    causes = Counter(results[case].error for case in sorted(results) if not results[case].unrecorded)
    if failed := sorted(case for case, result in results.items() if not result.unrecorded):
        others = f" There {'is' if len(causes) == 2 else 'are'} {pluralize(len(causes) - 1, 'other cause')}."
        message = (
            f"Could not judge {'the ' + look if look else ''}{pluralize(len(failed), 'case')} "
            f"({format_names(failed, 3)}): "
            f"{code_span(causes.most_common(1)[0][0], 700)}.{others if len(causes) > 1 else ''}"
        )
        yield Finding("unjudged", message, cases=tuple(failed))


def _losses(facts: GateInput) -> Iterator[Finding]:
    run, comparison, before = facts.run, facts.comparison, facts.before
    if run is None:
        message = f"The target {code_span(facts.slot)} has a reference, but was removed or renamed."
        yield Finding("weaker", message, "inherited" if facts.gone_before else "blocks")
    if run is None or comparison is None:
        return
    yield from _worse(comparison, before.comparison if before else None)
    if before is None:
        return
    made = edits(before.tested, run)  # by this change, which covers what came after the reference too
    own = {edit.key for edit in made}
    known = {edit.key for edit in before.comparison.edits} - own if before.comparison else set()
    weaker = {edit.key: edit for edit in (*comparison.edits, *made) if edit.effect == "weaker"}
    for effect in ("blocks", "inherited"):
        if listed := [edit for key, edit in weaker.items() if (key in known) == (effect == "inherited")]:
            yield Finding("weaker", f"The suite is weaker: {'; '.join(describe(listed)[:8])}.", effect)
    hiding = [edit for edit in comparison.edits if edit.effect == "incomparable" and edit.key in own]
    if hiding and (before.other_code or _altered(before.tested, run)):
        message = f"This change alters the system and also hides the effect: {'; '.join(describe(hiding)[:8])}."
        yield Finding("hidden", message)


def _worse(comparison: Comparison, base: Comparison | None) -> Iterator[Finding]:
    pairs = {(shift.case, shift.check) for shift in comparison.shifts if shift.status == "worse"}
    known = {(shift.case, shift.check) for shift in base.shifts if shift.status == "worse"} if base else set()
    fallen_too = set(base.fallen) - _deeper(comparison, base) if base else set()
    groups: list[tuple[Effect, set[tuple[str, str]], set[str]]] = [
        ("blocks", pairs - known, set(comparison.fallen) - fallen_too),
        ("inherited", pairs & known, set(comparison.fallen) & fallen_too),
    ]
    for effect, broken, fallen in groups:
        cases = sorted({case for case, _ in broken})
        parts = [f"{pluralize(len(cases), 'case')} broke ({format_names(cases)})"] if cases else []
        if fallen:
            parts.append(f"scores fell over the whole suite ({format_names(sorted(fallen))})")
        if parts:
            yield Finding("worse", f"Worse than the reference: {', and '.join(parts)}.", effect, tuple(cases))


def _deeper(comparison: Comparison, base: Comparison) -> set[str]:
    """The figures that this change lowers further. One that is only taken over other cases does not count."""
    scores = [
        {(shift.case, shift.check, shift.now[0]) for shift in one.shifts if other.cases.get(shift.case) in COMPARED}
        for one, other in ((comparison, base), (base, comparison))
    ]
    lowest = {moved.after.name: moved.after.value or 0 for moved in base.movements if scores[0] != scores[1]}
    return {m.after.name for m in comparison.movements if (m.after.value or 0) < lowest.get(m.after.name, 0)}


def _altered(before: RunOrReference, run: Run) -> bool:
    if before.setup.system_hash != run.setup.system_hash:
        return True
    if run.setup.key.provider != "command":
        return False
    # An application is its code too, which shows as other prompts, other calls, or another answer from the same calls.
    shared = {prompt.hash for name, prompt in before.sent_prompts.items() if name.startswith("system prompt")}
    if shared != {prompt.hash for name, prompt in run.sent_prompts.items() if name.startswith("system prompt")}:
        return True
    return isinstance(before, Run) and any(
        was.reply != result.reply if was.fingerprint == result.fingerprint else was.hash == result.hash
        for case, result in run.cases.items()
        if (was := before.cases.get(case)) and was.fingerprint and result.fingerprint
    )
