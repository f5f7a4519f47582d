"""Decides which figures really moved over the whole suite, by a permutation test."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from math import cbrt, sqrt
from statistics import NormalDist

from refbot.core.records.runs import CaseResult
from refbot.verdict.noise.cases import DOWN, UP, Suspect, SuspectState
from refbot.verdict.noise.series import Series
from refbot.verdict.sides import Answers, Ask, ask_again

# The chance that an unchanged suite has a figure named as fallen, where the earlier side cannot be asked.
FIGURE_BUDGET = 0.02
# The same for each round of new answers from both sides. It is lower, because there can be several rounds.
ROUND_BUDGET = 0.014
# Ratios and per-tag metrics share this part of the budget, so that many tags do not weaken the main tests.
SIDE_SHARE = 0.25
# The chance that an unchanged suite is asked again: in total, and at most for any one figure.
ASK_AGAIN = 0.23
ASK_AGAIN_EACH = 0.15
# The p-value that the later side's first two looks must reach for the earlier side to be asked as well.
ASK_BOTH = 0.075
# If that side cannot be asked, the second look must reach this by itself, so that a brief fault raises no alarm.
REPEATS = 0.2
# The p-value that the new answers must have reached after each round for another one to be worth its calls.
GO_ON = (0.6, 0.35, 0.2, 0.1, 0.0)

Results = Mapping[str, Sequence[CaseResult]]
Columns = list[tuple[list[float], list[float]]]  # Each case's earlier and later values.
# Sums are kept as whole numbers, so that equal sums are equal whatever the order of cases.
GRID = 10_000
# Past either of these an exact convolution is slow, and the approximation is good.
MAX_EXACT_CASES = 60
MAX_EXACT_SUMS = 300

Pool = tuple[int, ...]


@dataclass
class SuspectFigure:
    """A figure that seems to have moved."""

    series: Series
    direction: int
    share: float  # of the false alarms
    state: SuspectState = "open"
    outdated: bool = False  # The earlier side's new answers differ from its known ones.


def asks_again_at(share: float) -> float:
    """Return the p-value at or below which a figure with this share of the budget is worth a second look."""
    return min(ASK_AGAIN_EACH, ASK_AGAIN * share)


def find_suspect_figures(
    all_series: Sequence[Series], known: Results, moved: Collection[Suspect], alarm_share: float
) -> list[SuspectFigure]:
    """Return the figures that seem to have moved. `known` has the later side's results.

    A figure that moved only by the cases in `moved` needs no second look, because those cases have had theirs.
    """
    suspects = []
    for series, share in zip(all_series, _shares(all_series, alarm_share), strict=True):
        if all(len(past) == 1 for past in series.past.values()):
            share /= 2  # One known run is itself often a lucky one, which takes more calls to find out.
        columns = _columns(series, known)
        direction = DOWN if _change(columns) < 0 else UP
        if _change(columns) * direction <= series.tolerance + 1e-9:
            continue
        own = [one for one in moved if one.check in series.checks and one.case in series.past]
        explained = {one.case for one in own}
        rest = _columns(series, {case: results for case, results in known.items() if case not in explained})
        # Second looks cost money, so a rise gets them only if it is already significant.
        if _p_value(rest, direction) <= (asks_again_at(share) if direction == DOWN else FIGURE_BUDGET * share):
            suspects.append(SuspectFigure(series, direction, share))
        elif (
            sum(one.direction for one in own) * direction > 0 and _p_value(columns, direction) <= FIGURE_BUDGET * share
        ):
            suspects.append(SuspectFigure(series, direction, share, "moved"))
    return suspects


def settle_figures(
    suspects: Sequence[SuspectFigure], known: Results, before: Ask, after: Ask, alarm_share: float
) -> Answers:
    """Ask both sides about every case of the suspect figures until each is settled, and set their states."""
    asked = Counter(one.direction for one in suspects if one.state == "open")

    def unsettled(answers: Answers) -> set[str]:
        for one in suspects:
            if one.state == "open":
                one.state = _state(one, known, answers, ROUND_BUDGET * alarm_share / asked[one.direction])
        return {case for one in suspects if one.state == "open" for case in one.series.past}

    return ask_again(before, after, unsettled, len(GO_ON))


def _state(one: SuspectFigure, known: Results, answers: Answers, level: float) -> SuspectState:
    series, direction = one.series, one.direction
    rounds = max(len(answers.after[case]) for case in series.past)
    has_ended = not answers.ended.isdisjoint(series.past)

    def is_moved(columns: Columns, at: float) -> bool:
        return _p_value(columns, direction) <= at and _change(columns) * direction > series.tolerance + 1e-9

    if not (rounds or has_ended):
        return "open"
    if not answers.failed.keys().isdisjoint(series.past):
        return "undecided"
    if not any(answers.before[case] for case in series.past):
        together = _columns(series, {case: [*known[case], *answers.after[case]] for case in series.past})
        if answers.turns < 2 and not has_ended:
            return "open" if is_moved(together, ASK_BOTH * one.share) else "chance"
        repeats = not rounds or _p_value(_columns(series, answers.after), direction) <= REPEATS
        return "moved" if repeats and is_moved(together, FIGURE_BUDGET * one.share) else "chance"
    if rounds == 1:
        one.outdated = min(_tails(_columns(series, answers.before))) <= FIGURE_BUDGET * one.share
    if answers.turns % 2 and not has_ended:
        return "open"
    columns = _columns(series, answers.after, answers.before)
    if is_moved(columns, level):
        return "moved"
    return "open" if _p_value(columns, direction) < GO_ON[rounds - 1] and not has_ended else "chance"


def _shares(all_series: Sequence[Series], alarm_share: float) -> list[float]:
    """Split the share of false alarms among the series, and return each one's part in the same order."""
    main = sum(one.main for one in all_series)
    side = len(all_series) - main
    side_share = SIDE_SHARE if main and side else float(not main)
    return [alarm_share * ((1 - side_share) / main if one.main else side_share / side) for one in all_series]


def _columns(series: Series, later: Results, earlier: Results | None = None) -> Columns:
    """Return the values of each case that has a later one. A case with no `earlier` result gets its known values."""

    def values(results: Sequence[CaseResult]) -> list[float]:
        return [value for result in results if (value := series.value(result)) is not None]

    return [
        (values(earlier.get(case, ())) or past if earlier else past, new)
        for case, past in series.past.items()
        if (new := values(later.get(case, ())))
    ]


def _tails(columns: Columns) -> tuple[float, float]:
    """Return the mid-p values for a fall and for a rise.

    A tie with the observed total counts half. Otherwise the test would be stricter for small suites than for large.
    """
    low, high = tails(columns)
    tie = low + high - 1
    return low - tie / 2, high - tie / 2


def _p_value(columns: Columns, direction: int) -> float:
    return _tails(columns)[direction == UP]


def _change(columns: Columns) -> float:
    """Return the mean change for a case, from the earlier values to the later ones."""
    return sum(sum(new) / len(new) - sum(past) / len(past) for past, new in columns) / max(1, len(columns))


def tails(cases: Iterable[tuple[Sequence[float], Sequence[float]]]) -> tuple[float, float]:
    """Return the one-sided p-values (low, high) of a permutation test on the total of the new values.

    Each item of `cases` is one case's (past values, new values). The p-values are the chances of a total at most, and
    at least, the observed one if each case's values were shuffled between past and new.
    """
    pools: Counter[tuple[Pool, int]] = Counter()
    observed = 0
    for past, new in cases:
        values = (*past, *new)
        if min(values) == max(values):
            continue
        pool = tuple(sorted(round(value * GRID) for value in values))
        if pool[0] != pool[-1]:
            pools[pool, len(new)] += 1
            observed += sum(round(value * GRID) for value in new)
    totals = _exact(pools) if pools.total() <= MAX_EXACT_CASES else None
    if totals is None:
        return _approximate(pools, observed)
    low = sum(chance for total, chance in totals.items() if total <= observed)
    return low, 1 - low + totals[observed]


def _exact(pools: Counter[tuple[Pool, int]]) -> dict[int, float] | None:
    """Return the probability of each possible total, or None if there are too many totals to list."""
    totals = {0: 1.0}
    for pool, drawn in sorted(pools.elements()):
        sums = Counter(map(sum, combinations(pool, drawn)))
        ways = sums.total()
        grown: dict[int, float] = defaultdict(float)
        for total, chance in totals.items():
            for added, times in sums.items():
                grown[total + added] += chance * times / ways
        if len(grown) > MAX_EXACT_SUMS:
            return None
        totals = grown
    return totals


def _approximate(pools: Counter[tuple[Pool, int]], observed: int) -> tuple[float, float]:
    """Approximate both p-values with a normal curve that is corrected for skew (Wilson and Hilferty).

    The correction matters because rare failures make the low tail long.
    """
    mean = variance = third = 0.0
    step = GRID
    for (pool, drawn), times in sorted(pools.items()):
        size = len(pool)
        centre = sum(pool) / size
        spread = times * drawn * (size - drawn) / (size - 1) / size
        mean += times * drawn * centre
        variance += spread * sum((value - centre) ** 2 for value in pool)
        if size > 2:
            third += spread * (size - 2 * drawn) / (size - 2) * sum((value - centre) ** 3 for value in pool)
        step = min(step, *(high - low for low, high in pairwise(pool) if high > low))
    skew = third / variance**1.5

    def below(total: float) -> float:
        z = (total - mean) / sqrt(variance)
        return NormalDist().cdf(z if abs(skew) < 1e-6 else 6 / skew * (cbrt(1 + skew * z / 2) - 1) + skew / 6)

    return below(observed + step / 2), 1 - below(observed - step / 2)
