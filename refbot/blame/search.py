"""Finds which hunks of a change moved which cases, by asking those cases again with hunks undone."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from refbot.blame.hunks import Hunk
from refbot.core.records.runs import MetricValue
from refbot.verdict.compare import Measures, asked_anew, compare
from refbot.verdict.comparison import Comparison
from refbot.verdict.sides import Side

MAX_SAMPLE = 20  # Of the broken cases, and of the fixed ones.

SideWithout = Callable[[frozenset[int], Sequence[str]], Side | None]
"""Takes the hunks to undo and some cases, and returns that system's side, with a first look at those cases.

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


def find_blame(hunks: Sequence[Hunk], trade: Comparison, side_without: SideWithout) -> Blame:
    """Attribute a sample of the moved cases to the hunks, by comparing the change with and without each one."""
    broke, fixed = _sample(trade.broken_cases), _sample(trade.fixed_cases)
    moved, everything = [*broke, *fixed], frozenset(range(len(hunks)))
    moves = {(shift.pair, shift.status) for shift in trade.moves}

    def hunks_by_case(
        cases: Sequence[str], pair: Callable[[int], tuple[frozenset[int], frozenset[int]]], *, anew: bool = False
    ) -> dict[str, list[int]]:
        """Return the hunks that move each case. `pair` gives the hunks to undo on each side of one's comparison."""
        found: dict[str, list[int]] = {case: [] for case in cases}
        for index in sorted(everything) if cases else ():
            before, after = (side_without(undone, cases) for undone in pair(index))
            before = before and asked_anew(before, cases) if anew else before
            if before and after:
                result = compare(before, after, Measures(figures=False))
                for case in {shift.case for shift in result.moves if (shift.pair, shift.status) in moves}:
                    found[case].append(index)
        # A case that reacts to every one of several hunks would react to any edit, so it says nothing about them.
        return {case: own for case, own in found.items() if own and not len(own) == len(hunks) > 2}

    def without_one(index: int) -> tuple[frozenset[int], frozenset[int]]:
        return frozenset([index]), frozenset()

    if len(hunks) == 1:
        causes, sufficient = {case: [0] for case in moved}, {}
    else:
        causes = hunks_by_case(moved, without_one)
        # One unlucky answer may have hidden the cause, so ask the cases that are left once more.
        causes |= hunks_by_case([case for case in moved if case not in causes], without_one, anew=True)
        # If two hunks each break a case, undoing one of them does not help. Keeping only one shows it.
        left = [case for case in broke if case not in causes]
        sufficient = hunks_by_case(left, lambda index: (everything, everything - {index}))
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


def _sample(cases: Sequence[str]) -> list[str]:
    """Return some of the cases, evenly spaced."""
    size = min(len(cases), MAX_SAMPLE)
    return [cases[index * len(cases) // size] for index in range(size)]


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
