"""Computes metrics over many cases: accuracy, precision, recall, F1, mean score and pass rate."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from refbot.core.records.runs import KNOWN_FAILURE, Aggregate, CaseResult, MetricValue, Rule

Pair = tuple[str, str]  # the expected label and the answered one
Confusion = Mapping[Pair, float]


def expand(aggregates: Iterable[Aggregate], results: Sequence[CaseResult]) -> list[Aggregate]:
    """Return the aggregates, replacing each one that has `per:` with one aggregate for every tag or label."""
    expanded = []
    for aggregate in aggregates:
        if aggregate.per == "tag":
            tags = sorted({tag for result in results for tag in result.tags})
            expanded += [replace(aggregate, name=f"{aggregate.name} [{tag}]", tag=tag, per=None) for tag in tags]
        elif aggregate.per == "label":
            labels = sorted({pair[0] for result in results if (pair := pair_of(aggregate, result))})
            expanded += [
                replace(aggregate, name=f"{aggregate.name} [{label}]", label=label, per=None) for label in labels
            ]
        else:
            expanded.append(aggregate)
    return expanded


def covers(aggregate: Aggregate, result: CaseResult) -> bool:
    """Return whether the aggregate includes this case: it has no tag, or the case has its tag."""
    return aggregate.tag is None or aggregate.tag in result.tags


def pair_of(aggregate: Aggregate, result: CaseResult) -> Pair | None:
    """Return the case's expected and answered labels, or None if it has none or the aggregate leaves it out."""
    return (result.labels or {}).get(aggregate.of) if covers(aggregate, result) else None


def credit(aggregate: Aggregate, rules: Mapping[str, Rule], result: CaseResult) -> float | None:
    """Return the case's value, from 0 to 1, in an accuracy, pass rate or mean score. None means it is left out."""
    if aggregate.tag and not covers(aggregate, result):
        return None
    if not aggregate.of:
        passed = [rules[name].passes(score) for name, score in result.scores.items() if name in rules]
        return float(all(passed)) if passed else None
    score = result.scores.get(aggregate.of)
    if score is None or aggregate.type == "mean_score":
        return score
    return float(rules[aggregate.of].passes(score))


def label_ratios(aggregate: Aggregate, confusion: Confusion) -> list[tuple[float, float]]:
    """Return the numerator and denominator of a precision, recall or F1, for each label that the aggregate covers."""
    right: dict[str, float] = defaultdict(float)
    expected: dict[str, float] = defaultdict(float)
    answered: dict[str, float] = defaultdict(float)
    for (wanted, given), cases in confusion.items():
        expected[wanted] += cases
        answered[given] += cases
        if wanted == given:
            right[wanted] += cases
    labels = sorted(expected)
    if aggregate.label is not None:
        near = [label for label in labels if label.casefold() == aggregate.label.casefold()]
        labels = [near[0] if len(near) == 1 else aggregate.label]
    if aggregate.type == "f1":
        return [(2 * right[label], expected[label] + answered[label]) for label in labels]
    total = answered if aggregate.type == "precision" else expected
    return [(right[label], total[label]) for label in labels]


def mean_ratio(ratios: Sequence[tuple[float, float]]) -> float:
    """Return the mean of (numerator, denominator) ratios. A ratio with a denominator of 0 counts as 0."""
    return sum(part / whole for part, whole in ratios if whole) / len(ratios)


def measure(aggregate: Aggregate, rules: Mapping[str, Rule], results: Iterable[CaseResult]) -> MetricValue:
    """Compute one aggregate over the results. Its value is None if it covers no case."""
    if aggregate.needs_labels:
        confusion = Counter(pair for result in results if (pair := pair_of(aggregate, result)))
        cases, ratios = confusion.total(), label_ratios(aggregate, confusion)
    else:
        if aggregate.type == "mean_score" and aggregate.of and not aggregate.tag:  # the usual kind, without a call each
            credits = [value for result in results if (value := result.scores.get(aggregate.of)) is not None]
        else:
            credits = [value for result in results if (value := credit(aggregate, rules, result)) is not None]
        cases, ratios = len(credits), [(round(sum(credits), 4), len(credits))]
    if not cases:
        return MetricValue(aggregate.name, None, 0, None, aggregate.threshold)
    counts = (float(ratios[0][0]), int(ratios[0][1])) if len(ratios) == 1 else None
    return MetricValue(aggregate.name, round(mean_ratio(ratios), 10), cases, counts, aggregate.threshold)


def scoring_rules(rules: Iterable[Rule]) -> dict[str, Rule]:
    """Return the checks that are compared with the reference, by name.

    Contracts are left out, and so are latency checks, which a replay cannot score.
    """
    return {rule.name: rule for rule in rules if rule.kind == "check" and rule.type != "latency"}


def figures(aggregates: Iterable[Aggregate], rules: Iterable[Rule], results: Sequence[CaseResult]) -> list[MetricValue]:
    """Compute every aggregate over the results.

    An aggregate's value is None if any case that it covers has an error, because leaving that case out could raise it.
    An aggregate with a floor leaves out the cases that are tagged `known_failure`.
    """
    unjudged = [result for result in results if result.error]
    expected_to_pass = [result for result in results if KNOWN_FAILURE not in result.tags]
    by_name = scoring_rules(rules)
    return [
        MetricValue(aggregate.name, None, 0, None, aggregate.threshold)
        if any(covers(aggregate, result) for result in unjudged)
        else measure(aggregate, by_name, results if aggregate.threshold is None else expected_to_pass)
        for aggregate in expand(aggregates, results)
    ]


def with_defaults(aggregates: Sequence[Aggregate], rules: Collection[Rule]) -> list[Aggregate]:
    """Return the declared aggregates, plus a mean score for each check that has no whole-suite aggregate.

    An overall pass rate is added if cases have their own checks, or if there would otherwise be no aggregate.
    """
    followed = {aggregate.of for aggregate in aggregates if aggregate.is_plain}
    shared = [rule for rule in rules if rule.kind == "check" and not rule.case and rule.name not in followed]
    names = {aggregate.name for aggregate in aggregates}
    means = [Aggregate(f"mean {r.name}" if r.name in names else r.name, "mean_score", r.name) for r in shared]
    overall = Aggregate("pass_rate", "pass_rate", "")
    if any(rule.case for rule in rules) and "" not in followed and "pass_rate" not in names:
        return [*aggregates, overall, *means]  # no other metric would show the cases' own checks
    return [*aggregates, *means] or [overall]
