"""Finds which hunks of a change moved which cases, by asking those cases again with hunks undone."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from msgspec import Struct

from refbot.core.comparison import CaseScoreChange
from refbot.core.hunks import Hunk
from refbot.core.records.runs import CaseResult, MetricValue, Rule
from refbot.core.trade import Trade

MAX_SAMPLE = 20  # Of the broken cases, and of the fixed ones.
CONFIRMATIONS = 3  # An effect must show this often before it fails to show twice.
LONE_CONFIRMATIONS = 7  # A hunk that moves just one case is far more often chance, so it needs more.

AskWithout = Callable[[frozenset[int], Sequence[str], int], Mapping[str, CaseResult] | None]
"""Takes the hunks to undo, some cases, and the number of a look counted from 0, and returns the cases' results.

It returns None if the system cannot be built with just those hunks undone.
"""


class HunkEffect(Struct, frozen=True):
    """The cases that one hunk fixed and broke."""

    hunk: Hunk
    fixed: list[str]
    broke: list[str]


class Fix(Struct, frozen=True):
    """A version of the change with its harmful hunks undone, which did better on the whole suite."""

    undone: list[int]  # The hunks' positions, counted from 0.
    patch: str
    figure: MetricValue | None
    fixed: int
    broke: int
    passes: bool  # The gate does not block it.


class Blame(Struct, frozen=True):
    effects: list[HunkEffect] = []
    asked: int = 0  # How many of the moved cases were asked about.
    moved: int = 0
    unexplained: list[str] = []  # The broken cases that no hunk explains.
    together: dict[tuple[int, ...], list[str]] = {}  # Cases that break only with all these hunks.
    each_alone: dict[tuple[int, ...], list[str]] = {}  # Cases that any one of these hunks breaks.
    fix: Fix | None = None
    stopped: str = ""  # Why it could not finish.
    calls: int = 0


def find_blame(hunks: Sequence[Hunk], trade: Trade, rules: Mapping[str, Rule], ask: AskWithout) -> Blame:
    """Attribute a sample of the moved cases to the hunks."""
    broke, fixed = _sample(trade.broke, trade.broken_cases), _sample(trade.fixed, trade.fixed_cases)
    moved, everything = {**fixed, **broke}, frozenset(range(len(hunks)))

    def is_as_before(case: str, result: CaseResult) -> bool:
        return rules[moved[case]].passes(result.scores[moved[case]]) == (case in broke)

    def hunks_by_case(
        cases: Collection[str], undone: Callable[[int], frozenset[int]], as_before: bool, first: int = 0
    ) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {case: [] for case in cases}
        for index in sorted(everything):
            for case in _confirm(
                partial(ask, undone(index)), cases, lambda c, r: is_as_before(c, r) == as_before, first
            ):
                found[case].append(index)
        # A case that reacts to every one of several hunks would react to any edit, so it says nothing about them.
        return {case: own for case, own in found.items() if own and not len(own) == len(hunks) > 2}

    if len(hunks) == 1:
        causes, sufficient = {case: [0] for case in moved}, {}
    else:
        causes = {}
        for cases in (broke, fixed):
            causes |= hunks_by_case(cases, lambda index: frozenset([index]), True)
        # One unlucky answer may have hidden the cause, so ask the cases that are left once more.
        for cases in (broke, fixed):
            causes |= hunks_by_case(cases.keys() - causes.keys(), lambda index: frozenset([index]), True, first=1)
        # If two hunks each break a case, undoing one of them does not help. Keeping only one shows it.
        sufficient = hunks_by_case(broke.keys() - causes.keys(), lambda index: everything - {index}, False)
        # A borderline case often fails with any hunk, so several cases must point at the same hunks.
        sufficient = {case: list(own) for own, cases in _groups(sufficient).items() if len(cases) > 1 for case in cases}
    blamed = causes | sufficient

    def moved_by(index: int, cases: Iterable[str]) -> list[str]:
        return [case for case in cases if index in blamed.get(case, ())]

    effects = [HunkEffect(hunk, moved_by(index, fixed), moved_by(index, broke)) for index, hunk in enumerate(hunks)]
    return Blame(
        effects=effects,
        asked=len(moved),
        moved=len(trade.broken_cases) + len(trade.fixed_cases),
        unexplained=[case for case in broke if case not in blamed],
        together=_groups({case: own for case, own in causes.items() if case in broke}),
        each_alone=_groups(sufficient),
    )


def _sample(changes: Iterable[CaseScoreChange], cases: Sequence[str]) -> dict[str, str]:
    """Return some of the cases, evenly spaced, each with a check on which it moved."""
    checks = {change.case: change.check for change in changes}
    size = min(len(cases), MAX_SAMPLE)
    return {case: checks[case] for case in (cases[index * len(cases) // size] for index in range(size))}


def _confirm(
    ask: Callable[[Sequence[str], int], Mapping[str, CaseResult] | None],
    cases: Collection[str],
    shows: Callable[[str, CaseResult], bool],
    first: int,
) -> list[str]:
    """Return the cases that show an effect in their first look, and go on showing it. Only those are asked again."""
    alive, pending = sorted(cases), sorted(cases)
    hits: Counter[str] = Counter()
    looks: Counter[str] = Counter()
    number = first
    while pending:
        results = ask(pending, number)
        if results is None:
            return []
        hits.update(case for case in pending if shows(case, results[case]))
        looks.update(pending)
        alive = [case for case in alive if hits[case] and looks[case] - hits[case] < 2]
        needed = CONFIRMATIONS if len(alive) > 1 else LONE_CONFIRMATIONS
        pending, number = [case for case in alive if hits[case] < needed], number + 1
    return alive


def _groups(hunks_by_case: Mapping[str, Sequence[int]]) -> dict[tuple[int, ...], list[str]]:
    groups: dict[tuple[int, ...], list[str]] = {}
    for case, own in sorted(hunks_by_case.items()):
        if len(own) > 1:
            groups.setdefault(tuple(own), []).append(case)
    return groups


def sets_to_undo(blame: Blame) -> list[frozenset[int]]:
    """Return the sets of hunks whose undoing may keep the gains and drop the losses, the smallest first."""
    effects = blame.effects
    harmful = [index for index, effect in enumerate(effects) if len(effect.broke) > len(effect.fixed)]
    harmful.sort(key=lambda index: len(effects[index].fixed) - len(effects[index].broke))
    sets: list[frozenset[int]] = []
    undone: set[int] = set()
    mended: set[str] = set()
    for index in harmful:
        if len(set(effects[index].broke) - mended) > len(effects[index].fixed):
            undone |= {index, *(other for group in blame.each_alone if index in group for other in group)}
            mended.update(effects[index].broke)
            sets.append(frozenset(undone))
    # If the worst hunk does harm only with another one, that other one may be the real cause.
    partners = [
        frozenset([index])
        for index in harmful[1:]
        if any(harmful[0] in group and index in group for group in blame.together)
    ]
    # Each try costs a whole run, so only the worst hunk, its worst partner and all of them together are tried.
    return [one for one in dict.fromkeys(sets[:1] + partners[:1] + sets[-1:]) if len(one) < len(effects)]
