"""Finds the scores that got worse, and says whether this change caused each loss or inherited it."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from refbot.core import aggregates
from refbot.core.comparison import COMPARED, CaseScoreChange, Comparison
from refbot.core.gate.acceptance import accepted_cases
from refbot.core.gate.balance import Imbalance, find_imbalances
from refbot.core.gate.faults import unjudged_cases
from refbot.core.gate.findings import Finding, ScoresWorse, scores_worse
from refbot.core.gate.inputs import GateInput
from refbot.core.noise.series import OWN_CHECKS
from refbot.core.records.runs import Run
from refbot.core.systems import sends_other_requests
from refbot.core.trade import CaseAndCheck, Trade, trade_against_reference


class ScoreLosses(Struct, frozen=True):
    findings: list[Finding]
    trade: Trade  # The fixed and broken cases to report.
    was_weighed: bool = False  # `gate: balance` applied.
    balance_would_pass: bool = False  # Only `gate: strict` makes the broken cases block.


def find_score_losses(given: GateInput, comparison: Comparison) -> ScoreLosses:
    """Return the losses that count under the suite's gate."""
    run, base = given.run, given.base
    trade = given.trade or (Trade() if base else trade_against_reference(comparison))
    broken, fallen = _pairs(comparison.changes("worse")), set(comparison.fallen)
    broken_before = _pairs(base.changes("worse")) if base else set()
    fallen_before = set(base.fallen) - _fallen_further(comparison, base) if base else set()
    own_broken, own_fallen = (broken - broken_before) | _pairs(trade.broke), fallen - fallen_before
    old_broken, old_fallen = broken & broken_before, fallen & fallen_before
    own = scores_worse(own_broken, own_fallen)
    if comparison.by_flips:  # What the base branch has already traded is a loss only if the whole trade is.
        whole = _weigh(given, trade_against_reference(comparison), fallen, None)
        counted = {pair for finding in whole if isinstance(finding, ScoresWorse) for pair in finding.broke}
        old_broken, old_fallen = old_broken & counted, _whole_suite(run, old_fallen)
        if given.is_promotion:
            own = scores_worse(own_broken & counted, _whole_suite(run, own_fallen))
    inherited = scores_worse(old_broken, old_fallen, "inherited")
    missing = list(unjudged_cases(trade.maybe_broke, second_look=True))
    other_requests = sends_other_requests(given.before.tested, run) if given.before else comparison.by_flips
    if base and given.is_promotion and given.trade is None:  # Show all that the system has traded since the reference.
        return ScoreLosses([*own, *inherited], trade_against_reference(comparison), comparison.by_flips)
    if run.setup.gate == "balance" and other_requests:
        earlier = trade_against_reference(base) if base else None
        weighed = _weigh(given, trade, own_fallen.union(trade.fallen), earlier)
        return ScoreLosses([*missing, *weighed, *inherited], trade, was_weighed=True)

    fixed_before = _pairs(base.changes("improved")) if base else set()
    fixed = [change for change in comparison.changes("improved") if (change.case, change.check) not in fixed_before]
    own_pairs = {pair for finding in own for pair in finding.broke}
    broke = [c for c in (*trade.broke, *comparison.changes("worse")) if (c.case, c.check) in own_pairs]
    trade = replace(trade, fixed=_distinct([*trade.fixed, *fixed]), broke=_distinct(broke))
    would_pass = bool(own) and other_requests and not _weigh(given, trade, own_fallen, None)
    return ScoreLosses([*missing, *own, *inherited], trade, comparison.by_flips and not own, would_pass)


def _weigh(given: GateInput, trade: Trade, fallen: Iterable[str], earlier: Trade | None) -> list[Finding]:
    """Apply the tests of `gate: balance`, and return the losses that fail them."""
    broke, fixed = _pairs(trade.broke), _pairs(trade.fixed)
    # On a pull request the whole trade is weighed, so that its gains cannot pay a second time after an acceptance.
    left_out = accepted_cases(given, broke) if given.judges_whole_system else set()
    figures = _whole_suite(given.run, fallen)

    def imbalances(gains: Collection[CaseAndCheck]) -> list[Imbalance]:
        return find_imbalances(given.run, gains, broke - left_out, given.labels, earlier)

    failed = imbalances(fixed)
    if failed and not figures and not imbalances(fixed | trade.maybe_fixed.keys()):
        # The verdict depends on fixes whose second looks are missing.
        return list(unjudged_cases({case: look for (case, _), look in trade.maybe_fixed.items()}, second_look=True))
    counted = {pair for one in failed for pair in one.broke} | {pair for pair in broke if pair[1] in figures}
    return list(scores_worse(counted | left_out, figures, imbalances=failed))


def _whole_suite(run: Run, figures: Iterable[str]) -> set[str]:
    """Return the figures that cover the whole suite, and not one label or tag."""
    whole = {
        a.name
        for a in aggregates.with_defaults(run.setup.aggregates, run.setup.rules)
        if not (a.tag or a.label or a.per)
    }
    return (whole | {rule.name for rule in run.setup.rules} | {OWN_CHECKS}).intersection(figures)


def _pairs(changes: Iterable[CaseScoreChange]) -> set[CaseAndCheck]:
    return {(change.case, change.check) for change in changes}


def _distinct(changes: Sequence[CaseScoreChange]) -> list[CaseScoreChange]:
    return list({(change.case, change.check): change for change in changes}.values())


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
