"""The rules that stand beside the comparison: floors, contracts, `must_pass` cases and outages."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

from refbot.core.records.runs import KNOWN_FAILURE, MUST_PASS, Breach, CaseResult, Rule, Run, failed_rules
from refbot.verdict import aggregates
from refbot.verdict.comparison import CaseAndCheck, Comparison
from refbot.verdict.gate.inputs import Base
from refbot.verdict.noise.cases import DOWN
from refbot.verdict.noise.figures import SuspectFigure, settle_figures
from refbot.verdict.noise.series import Series
from refbot.verdict.sides import Answers, Ask, Side, ask_again, cannot_ask

FLOOR_LOOKS = 2
CONTRACT_LOOKS = 4
CONTRACT_SHARE = 3  # Few runs have a breach at all, so its test can take a larger chance than that of a figure.
MUST_PASS_LOOKS = 3
MUST_PASS_MAJORITY = 4  # of at most seven looks
OUTAGE_ANSWERS = 16  # So many failures in a row, over all the cases and both sides, are no chance.
_CLEAN_PAST = [1.0] * 7  # A contract promises that it is never broken, so that is what a breach is set against.


def clear_floors(side: Side) -> frozenset[str]:
    """Return the figures that are under their floor in the first look, but not in both of two more runs.

    If those runs cannot be had, nothing is cleared and the one run decides.
    """
    run = side.run
    low = {figure.name for figure in run.figures if figure.under_floor}
    if not low or run.narrowed or run.errors:
        return frozenset()
    cases = [case for case, result in run.cases.items() if not result.suspended]
    declared = aggregates.with_defaults(run.setup.aggregates, run.setup.rules)

    def cleared(answers: Answers) -> frozenset[str]:
        whole_runs = zip(*(answers.after[case] for case in cases), strict=False)
        figures = (one for results in whole_runs for one in aggregates.figures(declared, run.setup.rules, results))
        return frozenset(one.name for one in figures if one.name in low and not one.under_floor)

    return cleared(
        ask_again(cannot_ask, side.ask, lambda a: [] if a.ended or cleared(a) == low else cases, FLOOR_LOOKS)
    )


def breach_is_confirmed(breach: Breach, side: Side, base: Base | None, alarm_share: float) -> bool:
    """Return True if a case breaks a contract again where the base does not, or the suite breaks it more often.

    Where the base branch lacks the case, the contract or the target, any breach that repeats counts.
    So does a breach that cannot be asked again.
    """
    rule = next(rule for rule in side.run.setup.rules if rule.name == breach.contract)
    before = base.side if base and _has_rule(base.side.run, rule) else None
    keeps = partial(_keeps, rule)

    def is_new(case: str) -> bool:
        return not (before and base and case in before.run.cases and case not in base.new_cases)

    def blocks(case: str, answers: Answers) -> bool | None:
        """Return whether the case's own breach blocks, or None if that is still open."""
        repeats = sum(not keeps(result) for result in answers.after[case])
        if is_new(case) or before is None:
            return True if repeats or case in answers.ended else None
        if not all(map(keeps, [before.run.cases[case], *answers.before[case]])):
            return False
        if case in answers.ended:
            return True
        if answers.turns == 2 * CONTRACT_LOOKS or len(answers.after[case]) - repeats > CONTRACT_LOOKS - 2:
            return repeats >= 2
        return None

    def unsettled(answers: Answers) -> list[str]:
        found = {case: blocks(case, answers) for case in breach.cases}
        return [] if any(found.values()) else [case for case in found if found[case] is None]

    ask_before = before.ask if before else cannot_ask
    answers = ask_again(ask_before, side.ask, unsettled, CONTRACT_LOOKS)
    if any(blocks(case, answers) for case in breach.cases):
        return True
    known = {case: [result] for case, result in side.run.cases.items() if _counts(result)}
    past = dict.fromkeys(known, _CLEAN_PAST)
    figure = SuspectFigure(Series((rule.name,), frozenset(), True, 0, keeps, past), DOWN, alarm_share)
    old_cases = _only(ask_before, before.run.cases if before else ())
    settle_figures([figure], known, old_cases, side.ask, CONTRACT_SHARE * alarm_share)
    return figure.state in ("moved", "undecided")


def _has_rule(run: Run, rule: Rule) -> bool:
    return any((one.name, one.hash) == (rule.name, rule.hash) and one.allow <= rule.allow for one in run.setup.rules)


def _keeps(rule: Rule, result: CaseResult) -> float:
    note = (result.notes or {}).get(rule.name)
    return float(note is None or rule.passes(note.value))


def _counts(result: CaseResult) -> bool:
    return not (result.error or result.suspended or KNOWN_FAILURE in result.tags)


def _only(ask: Ask, cases: Collection[str]) -> Ask:
    return lambda asked, number: ask([case for case in asked if case in cases], number)


def failing_must_pass(side: Side) -> tuple[set[CaseAndCheck], dict[str, CaseResult]]:
    """Return the checks of the `must_pass` cases that fail in most of their looks, and the looks that are lacking.

    Each case is asked three times, and up to seven after any failure.
    """
    rules = aggregates.scoring_rules(side.run.setup.rules)
    first = {case: result for case, result in side.run.cases.items() if MUST_PASS in result.tags and _counts(result)}

    def failures(case: str, answers: Answers) -> list[list[str]]:
        return [failed_rules(result, rules) for result in (first[case], *answers.after[case])]

    def is_open(looks: Sequence[Sequence[str]]) -> bool:
        failed = sum(map(bool, looks))
        return max(failed, len(looks) - failed) < MUST_PASS_MAJORITY if failed else len(looks) < MUST_PASS_LOOKS

    limit = 2 * MUST_PASS_MAJORITY - 2
    answers = ask_again(cannot_ask, side.ask, lambda a: [case for case in first if is_open(failures(case, a))], limit)
    failing, lacking = set(), {}
    for case in first:
        looks, error = failures(case, answers), answers.failed.get(case)
        if error and (any(looks) or not error.unrecorded):
            lacking[case] = error
        elif len(looks) >= MUST_PASS_LOOKS and 2 * sum(map(bool, looks)) > len(looks):
            failing.add((case, Counter(name for names in looks for name in names).most_common(1)[0][0]))
    return failing, lacking


def failing_on_both_sides(base: Side, side: Side, steady: Collection[str], trade: Comparison) -> list[str]:
    """Return the steady cases that both sides now fail every time, if they are most of the steady ones that failed.

    For a program that is judged by its files, that is all that an outage shows. So does a base that runs the change's
    code.
    """
    rules = aggregates.scoring_rules(side.run.setup.rules)
    failed = [case for case in steady if case in side.run.cases and failed_rules(side.run.cases[case], rules)]
    excused = [case for case in failed if case not in trade.broken_cases and case not in trade.undecided]

    def still_failing(answers: Answers) -> list[str]:
        if answers.turns % 2 == 0:  # Each side has had as many turns.
            excused[:] = [case for case in excused if len(answers.before[case]) == answers.turns // 2]
        looks = {case: [*answers.before[case], *answers.after[case]] for case in excused}
        excused[:] = [case for case in excused if all(failed_rules(result, rules) for result in looks[case])]
        if 2 * len(excused) <= len(failed):
            excused.clear()
        return excused if len(excused) * answers.turns < OUTAGE_ANSWERS or answers.turns < 2 else []

    ask_again(base.ask, side.ask, still_failing, OUTAGE_ANSWERS)
    return sorted(excused)
