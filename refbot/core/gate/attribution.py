"""Finds the losses against the reference, and says whether this change caused each or inherited it."""

from collections.abc import Iterator
from dataclasses import dataclass

from refbot.core.compare import COMPARED, Comparison
from refbot.core.edits import RunOrReference, edits
from refbot.core.gate.findings import Effect, EffectHidden, Finding, ScoresWorse, SuiteWeakened
from refbot.core.records.runs import SHARED_PROMPT, CaseResult, Run


@dataclass(frozen=True)
class PreChangeState:
    """The target before this change: Lane A on the merge base, or else the reference itself."""

    tested: RunOrReference
    comparison: Comparison | None = None
    edits_program: bool = False  # This change edits the application's own code.


def needs_pre_change_run(comparison: Comparison | None) -> bool:
    """Return True if the comparison shows anything that `attribute_losses` would have to attribute."""
    if comparison is None:
        return False
    has_edits = any(edit.effect != "neutral" for edit in comparison.edits)
    return comparison.verdict == "worse" or bool(comparison.undecided) or has_edits


def attribute_losses(run: Run, comparison: Comparison, before: PreChangeState | None) -> Iterator[Finding]:
    """Yield each loss, with the effect "inherited" if the base branch already had it."""
    yield from _worse_scores(comparison, before.comparison if before else None)
    if before is None:
        return
    # The reference does not know cases and rules that came after it, so compare with the base branch too.
    own_edits = edits(before.tested, run)
    own_keys = {edit.key for edit in own_edits}
    inherited = {edit.key for edit in before.comparison.edits} - own_keys if before.comparison else set()
    weaker = {edit.key: edit for edit in (*comparison.edits, *own_edits) if edit.effect == "weaker"}
    if weaker.keys() - inherited:
        yield SuiteWeakened(edits=tuple(edit for key, edit in weaker.items() if key not in inherited))
    if weaker.keys() & inherited:
        yield SuiteWeakened(edits=tuple(edit for key, edit in weaker.items() if key in inherited), effect="inherited")
    hiding = tuple(edit for edit in comparison.edits if edit.effect == "incomparable" and edit.key in own_keys)
    if hiding and (before.edits_program or system_changed(before.tested, run)):
        yield EffectHidden(edits=hiding)


def _worse_scores(comparison: Comparison, base: Comparison | None) -> Iterator[Finding]:
    broken, fallen = _broken_pairs(comparison), set(comparison.fallen)
    broken_before = _broken_pairs(base) if base else set()
    fallen_before = set(base.fallen) - _fallen_further(comparison, base) if base else set()
    groups: list[tuple[Effect, set[tuple[str, str]], set[str]]] = [
        ("blocks", broken - broken_before, fallen - fallen_before),
        ("inherited", broken & broken_before, fallen & fallen_before),
    ]
    for effect, pairs, figures in groups:
        if pairs or figures:
            cases = sorted({case for case, _ in pairs})
            yield ScoresWorse(cases=tuple(cases), fallen=tuple(sorted(figures)), effect=effect)


def _broken_pairs(comparison: Comparison) -> set[tuple[str, str]]:
    return {(shift.case, shift.check) for shift in comparison.shifts if shift.status == "worse"}


def _fallen_further(comparison: Comparison, base: Comparison) -> set[str]:
    """Return the figures that this change lowers further than the base branch did.

    A figure that is lower only because it covers other cases does not count.
    """

    def scores(one: Comparison, other: Comparison) -> set[tuple[str, str, float]]:
        return {(s.case, s.check, s.now[0]) for s in one.shifts if other.cases.get(s.case) in COMPARED}

    if scores(comparison, base) == scores(base, comparison):
        return set()
    on_base = {moved.after.name: moved.after.value or 0 for moved in base.movements}
    return {m.after.name for m in comparison.movements if (m.after.value or 0) < on_base.get(m.after.name, 0)}


def system_changed(before: RunOrReference, run: Run) -> bool:
    """Return True if the prompt, the model, its settings or the application differ between the two."""
    if before.setup.system_hash != run.setup.system_hash:
        return True
    if not run.setup.runs_program:
        return False
    # A change to an application's code shows as other prompts, other calls, or another answer from the same calls.
    if _shared_prompts(before) != _shared_prompts(run):
        return True
    return isinstance(before, Run) and any(_handled_differently(before.cases.get(c), r) for c, r in run.cases.items())


def _shared_prompts(tested: RunOrReference) -> set[str]:
    return {prompt.hash for name, prompt in tested.sent_prompts.items() if name.startswith(SHARED_PROMPT)}


def _handled_differently(old: CaseResult | None, new: CaseResult) -> bool:
    if old is None or not (old.fingerprint and new.fingerprint):
        return False
    if old.fingerprint == new.fingerprint:
        return old.reply != new.reply
    return old.hash == new.hash
