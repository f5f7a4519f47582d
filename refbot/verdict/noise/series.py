"""Expresses each whole-suite metric as one value per case, which is the form that the permutation test needs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from msgspec import Struct

from refbot.core.records.runs import Aggregate, CaseResult, Rule
from refbot.verdict import aggregates
from refbot.verdict.aggregates import Pair

OWN_CHECKS = "the cases' own checks"
_NUDGE = 1e-4

Value = Callable[[CaseResult], float | None]


class Series(Struct, frozen=True):
    """One metric to test: how to get a case's value, and each case's known values on the earlier side."""

    names: tuple[str, ...]  # the checks and aggregates that this figure stands for
    checks: frozenset[str]
    main: bool  # true for a check's mean; false for a ratio, or a metric over one tag or label
    tolerance: float
    value: Value
    past: dict[str, list[float]]  # by case, the value in each known run of the earlier side


def build(
    rules: Mapping[str, Rule],
    declared: Sequence[Aggregate],
    past: Mapping[str, Sequence[CaseResult]],
    now: Mapping[str, CaseResult],
) -> list[Series]:
    """Return a series for each check and aggregate. Identical series are merged, and constant ones are left out."""

    def series(name: str, checks: set[str], main: bool, tolerance: float, value: Value) -> Series:
        values = {case: _values(value, past[case]) for case in now if value(now[case]) is not None}
        return Series((name,), frozenset(checks), main, tolerance, value, values)

    found = []
    own = {name for name, rule in rules.items() if rule.case}
    for name in sorted(rules.keys() - own):
        # The check's mean takes on its aggregates' tolerance, or it would raise the alarm that they are set to ignore.
        tolerance = max([rules[name].tolerance, *(a.tolerance for a in declared if a.of == name and a.is_plain)])
        found.append(series(name, {name}, True, tolerance, partial(_score, name)))
    if own:
        found.append(series(OWN_CHECKS, own, True, 0, partial(_mean_of, own)))
    for aggregate in declared:
        value: Value = partial(aggregates.credit, aggregate, rules)
        if aggregate.needs_labels:
            value = _influence(aggregate, past, now)
        checks = {aggregate.of} if aggregate.of else set(rules)
        tolerance = max(aggregate.tolerance, rules[aggregate.of].tolerance if aggregate.of else 0)
        new = series(aggregate.name, checks, False, tolerance, value)
        twin = next((s for s in found if s.checks == new.checks and _same(s, new, now)), None)
        if twin:
            names, tolerance = (*twin.names, aggregate.name), max(twin.tolerance, tolerance)
            found[found.index(twin)] = Series(names, twin.checks, twin.main, tolerance, twin.value, twin.past)
        else:
            found.append(new)
    return [one for one in found if any(len({*values, one.value(now[c])}) > 1 for c, values in one.past.items())]


def _values(value: Value, results: Sequence[CaseResult]) -> list[float]:
    if all(result is results[0] for result in results):
        return [value(results[0]) or 0] * len(results)
    return [value(result) or 0 for result in results]


def _score(check: str, result: CaseResult) -> float | None:
    return result.scores.get(check)


def _mean_of(checks: set[str], result: CaseResult) -> float | None:
    scores = [score for name, score in result.scores.items() if name in checks]
    return sum(scores) / len(scores) if scores else None


def _same(one: Series, other: Series, now: Mapping[str, CaseResult]) -> bool:
    return one.past == other.past and all(one.value(now[case]) == other.value(now[case]) for case in one.past)


def _influence(aggregate: Aggregate, past: Mapping[str, Sequence[CaseResult]], now: Mapping[str, CaseResult]) -> Value:
    """Return a function that gives how much one case's answer moves a precision, recall or F1.

    These metrics are not sums over cases, so this linear approximation is tested in their place. The slope is taken
    over all runs together, which favours none of them and keeps the test valid.
    """
    pairs = Counter(
        pair for case in now for r in (*past[case], now[case]) if (pair := aggregates.pair_of(aggregate, r))
    )
    total = pairs.total()
    confusion = {pair: cases / total for pair, cases in sorted(pairs.items())}

    def figure(shares: aggregates.Confusion) -> float:
        return aggregates.mean_ratio(aggregates.label_ratios(aggregate, shares))

    @cache
    def slope(pair: Pair) -> float:
        nudge = _NUDGE / total
        return round((figure(confusion | {pair: confusion.get(pair, 0) + nudge}) - figure(confusion)) / nudge, 2)

    return lambda result: slope(pair) if (pair := aggregates.pair_of(aggregate, result)) else None
