"""Finds the edits that weaken a suite, and says whether this change made each or inherited it."""

from collections.abc import Iterator, Sequence

from refbot.core.comparison import Comparison
from refbot.core.edits import Edit, edits
from refbot.core.gate.findings import EffectHidden, Finding, RecordingsMissing, ScoresWorse, SuiteWeakened
from refbot.core.gate.inputs import GateInput
from refbot.core.systems import system_changed


def find_suite_losses(given: GateInput, comparison: Comparison) -> Iterator[Finding]:
    """Yield each loss in the suite, with the effect "inherited" if the base branch already had it."""
    before, run = given.before, given.run
    if before is None:
        return
    # The reference does not know cases and rules that came after it, so compare with the base branch too.
    own = {edit.key: edit for edit in (*edits(before.tested, run), *before.file_edits)}
    inherited = {edit.key for edit in before.comparison.edits} - own.keys() if before.comparison else set()
    weaker = {edit.key: edit for edit in (*comparison.edits, *own.values()) if edit.effect == "weaker"}
    if weaker.keys() - inherited:
        yield SuiteWeakened(edits=tuple(edit for key, edit in weaker.items() if key not in inherited))
    if weaker.keys() & inherited:
        yield SuiteWeakened(edits=tuple(edit for key, edit in weaker.items() if key in inherited), effect="inherited")
    hiding = [edit for edit in own.values() if edit.effect == "incomparable"]
    if before.on_old_tests is not None:
        yield from _losses_on_old_tests(given, comparison, hiding, before.on_old_tests)
    elif before.edits_program or system_changed(before.tested, run):
        # A case that always scored 0 in the reference has nothing to hide.
        harmless = {edit.key for edit in comparison.edits if edit.effect == "neutral"}
        if any(edit.key not in harmless for edit in hiding):
            yield EffectHidden(edits=tuple(edit for edit in hiding if edit.key not in harmless))


def _losses_on_old_tests(
    given: GateInput, comparison: Comparison, hiding: Sequence[Edit], findings: Sequence[Finding]
) -> Iterator[Finding]:
    """Yield the loss that only the old cases and checks show, or else what is lacking to tell."""
    cases, checks = ({edit.name for edit in hiding if edit.subject == subject} for subject in ("case", "check"))
    for finding in findings:
        if isinstance(finding, ScoresWorse):
            broke = sorted({case for case, check in finding.broke if case in cases or check in checks})
            if broke or set(finding.fallen) - set(comparison.fallen):
                yield EffectHidden(edits=tuple(hiding), cases=tuple(broke), measured=True)
                return
    missing = tuple(sorted({c for f in findings if isinstance(f, RecordingsMissing) for c in f.cases}))
    if missing and not given.accepted:
        yield RecordingsMissing(cases=missing, second_look=False, old_tests=True)
    elif any(finding.is_unjudged for finding in findings):
        yield EffectHidden(edits=tuple(hiding))
