"""The permutation test by which figures are compared."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise
from math import cbrt, sqrt
from statistics import NormalDist

# Sums are kept as whole numbers, so that equal sums are equal whatever the order of cases.
GRID = 10_000
# Past either of these an exact convolution is slow, and the approximation is good.
MAX_EXACT_CASES = 60
MAX_EXACT_SUMS = 300

Pool = tuple[int, ...]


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
