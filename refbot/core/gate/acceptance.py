"""Writes down which losses a person accepts, and later tells those losses from new ones."""

from collections.abc import Iterable, Sequence
from itertools import chain

from msgspec.structs import replace

from refbot.core.edits import Edit
from refbot.core.gate.findings import (
    EffectHidden,
    Finding,
    ReferenceRepaired,
    ScoresWorse,
    SecondLooksCapped,
    SuiteWeakened,
    scores_worse,
)
from refbot.core.gate.inputs import GateInput
from refbot.core.noise.series import OWN_CHECKS
from refbot.core.records.acceptances import AcceptedLosses
from refbot.core.records.reference import FORMAT, Acceptance
from refbot.core.records.runs import Run
from refbot.core.trade import CaseAndCheck, Trade

# If a suite is too small to say how far a figure moves by chance, it may end this far under the accepted value.
DEFAULT_SLACK = 0.1


def list_losses(run: Run, findings: Sequence[Finding], trade: Trade | None, acceptance: Acceptance) -> AcceptedLosses:
    """Return the record that accepts these findings, and every other case that the change broke."""
    broke = {(change.case, change.check) for change in trade.broke} if trade else set()
    fell: dict[str, float] = {}
    in_doubt: list[str] = []
    suite_edits: list[Edit] = []
    hidden: list[str] = []
    for finding in findings:
        if isinstance(finding, ScoresWorse):
            broke |= finding.broke
            fell |= {name: round(_figure_value(run, name), 4) for name in finding.fallen}
        elif isinstance(finding, SecondLooksCapped):
            in_doubt += finding.cases
        elif isinstance(finding, SuiteWeakened | EffectHidden):
            suite_edits += finding.edits
            hidden += finding.cases
    by_check: dict[str, list[str]] = {}
    for case, check in sorted(broke):
        by_check.setdefault(check, []).append(case)
    repair = any(isinstance(finding, ReferenceRepaired) for finding in findings)
    return AcceptedLosses(
        FORMAT, acceptance.reason, acceptance.by, by_check, fell, in_doubt, suite_edits, hidden, repair
    )


def split_accepted(finding: Finding, given: GateInput) -> list[Finding]:
    """Split a finding into the part that no acceptance covers and the part that one does."""
    applies = finding.effect == "blocks" or (finding.effect == "inherited" and given.is_promotion)
    if not (given.acceptances and applies):
        return [finding]
    if isinstance(finding, ScoresWorse):
        cases, figures = accepted_cases(given, finding.broke), _accepted_figures(given).intersection(finding.fallen)
        rest = scores_worse(finding.broke - cases, set(finding.fallen) - figures, finding.effect, finding.imbalances)
        return [*rest, *scores_worse(cases, figures, "accepted")]
    if isinstance(finding, SuiteWeakened | EffectHidden):
        covered = tuple(edit for edit in finding.edits if _is_accepted_edit(edit, given))
        others = tuple(edit for edit in finding.edits if edit not in covered)
        named = {case for one in given.acceptances for case in chain(one.hidden, *one.broke.values())}
        if not named.issuperset(finding.cases):
            return [replace(finding, cases=tuple(case for case in finding.cases if case not in named))]
        parts = (replace(finding, edits=others), replace(finding, edits=covered, effect="accepted"))
        return [part for part in parts if part.edits]
    if isinstance(finding, SecondLooksCapped):
        named = {case for one in given.acceptances for case in chain(one.in_doubt, *one.broke.values())}
        if named.issuperset(finding.cases):
            return [replace(finding, effect="accepted")]
    return [finding]


def accepted_cases(given: GateInput, broke: Iterable[CaseAndCheck]) -> set[CaseAndCheck]:
    """Return the broken cases that an acceptance covers.

    Later runs of an accepted fall break slightly different cases. So when the whole system is judged, a check whose
    fall was accepted, and has not deepened, covers all of its cases.
    """
    named = {(case, check) for one in given.acceptances for check, cases in one.broke.items() for case in cases}
    in_doubt = {case for one in given.acceptances for case in one.in_doubt}
    whole_checks = _accepted_figures(given) if given.is_promotion or given.run.live else set()
    return {pair for pair in broke if pair in named or pair[0] in in_doubt or pair[1] in whole_checks}


def _accepted_figures(given: GateInput) -> set[str]:
    """Return the figures whose fall was accepted, and which are no further down than chance explains."""
    slack = (given.comparison.limits.drop if given.comparison else None) or DEFAULT_SLACK
    accepted = ((name, value) for one in given.acceptances for name, value in one.fell.items())
    return {name for name, value in accepted if _figure_value(given.run, name) >= value - slack}


def _is_accepted_edit(edit: Edit, given: GateInput) -> bool:
    accepted = [other for one in given.acceptances for other in one.edits]
    if given.judges_whole_system:  # Several merges may have moved the same limit, so only where it ends must match.
        return any(
            other.key == edit.key and (other.values or (0, 0))[1] == (edit.values or (0, 0))[1] for other in accepted
        )
    return edit in accepted


def _figure_value(run: Run, name: str) -> float:
    """Return a figure's value in a run. A check's name stands for its mean score."""
    for figure in run.figures:
        if figure.name == name:
            return figure.value or 0
    checks = {rule.name for rule in run.setup.rules if rule.name == name or (rule.case and name == OWN_CHECKS)}
    scores = [score for result in run.cases.values() for check, score in result.scores.items() if check in checks]
    return sum(scores) / len(scores) if scores else 0
