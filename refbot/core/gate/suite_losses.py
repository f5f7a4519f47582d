"""Finds the edits that weaken a suite, and says whether this change made each or inherited it."""

from collections.abc import Iterator

from refbot.core.comparison import Comparison
from refbot.core.edits import edits
from refbot.core.gate.findings import EffectHidden, Finding, SuiteWeakened
from refbot.core.gate.inputs import PreChangeState
from refbot.core.records.runs import Run
from refbot.core.systems import system_changed


def find_suite_losses(run: Run, comparison: Comparison, before: PreChangeState | None) -> Iterator[Finding]:
    """Yield each loss in the suite, with the effect "inherited" if the base branch already had it."""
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
