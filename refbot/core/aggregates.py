"""Figures over many cases: accuracy, precision, recall, F1, mean score and pass rate."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from refbot.core.records.runs import Aggregate, CaseResult, MetricValue, Rule

Pair = tuple[str, str]  # the expected label and the answered one
Confusion = Mapping[Pair, float]


def expand(aggregates: Iterable[Aggregate], results: Sequence[CaseResult]) -> list[Aggregate]:
    """Each aggregate, with `per:` turned into one for every tag or label."""
    expanded = []
    for whole in aggregates:
        if whole.per == "tag":
            tags = sorted({tag for result in results for tag in result.tags})
            expanded += [replace(whole, name=f"{whole.name} [{tag}]", tag=tag, per=None) for tag in tags]
        elif whole.per == "label":
            labels = sorted({pair[0] for result in results if (pair := pair_of(whole, result))})
            expanded += [replace(whole, name=f"{whole.name} [{label}]", label=label, per=None) for label in labels]
        else:
            expanded.append(whole)
    return expanded


def covers(aggregate: Aggregate, result: CaseResult) -> bool:
    return aggregate.tag is None or aggregate.tag in result.tags


def pair_of(aggregate: Aggregate, result: CaseResult) -> Pair | None:
    return (result.labels or {}).get(aggregate.of) if covers(aggregate, result) else None


def credit(aggregate: Aggregate, rules: Mapping[str, Rule], result: CaseResult) -> float | None:
    """What one case adds to a plain mean, or None if it takes no part."""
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
    """The numerator and denominator for the aggregate's label, or for each expected label."""
    right: dict[str, float] = defaultdict(float)
    expected: dict[str, float] = defaultdict(float)
    answered: dict[str, float] = defaultdict(float)
    for (wanted, given), cases in confusion.items():
        expected[wanted] += cases
        answered[given] += cases
        right[wanted] += cases * (wanted == given)
    labels = sorted(expected)
    if aggregate.label is not None:
        near = [label for label in labels if label.casefold() == aggregate.label.casefold()]
        labels = [near[0] if len(near) == 1 else aggregate.label]
    if aggregate.type == "f1":
        return [(2 * right[label], expected[label] + answered[label]) for label in labels]
    total = answered if aggregate.type == "precision" else expected
    return [(right[label], total[label]) for label in labels]


def mean_ratio(ratios: Sequence[tuple[float, float]]) -> float:
    return sum(part / whole for part, whole in ratios if whole) / len(ratios)


def measure(aggregate: Aggregate, rules: Mapping[str, Rule], results: Iterable[CaseResult]) -> MetricValue:
    if aggregate.needs_labels:
        confusion = Counter(pair for result in results if (pair := pair_of(aggregate, result)))
        cases, ratios = confusion.total(), label_ratios(aggregate, confusion)
    else:
        credits = [value for result in results if (value := credit(aggregate, rules, result)) is not None]
        cases, ratios = len(credits), [(round(sum(credits), 4), len(credits))]
    if not cases:
        return MetricValue(aggregate.name, None, 0, None, aggregate.threshold)
    counts = (float(ratios[0][0]), int(ratios[0][1])) if len(ratios) == 1 else None
    return MetricValue(aggregate.name, round(mean_ratio(ratios), 10), cases, counts, aggregate.threshold)


def scoring_rules(rules: Iterable[Rule]) -> dict[str, Rule]:
    """The checks that both lanes score."""
    return {rule.name: rule for rule in rules if rule.kind == "check" and rule.type != "latency"}


def figures(aggregates: Iterable[Aggregate], rules: Iterable[Rule], results: Sequence[CaseResult]) -> list[MetricValue]:
    """A figure has no value while one of its cases is unjudged: leaving that case out could raise it."""
    unjudged = [result for result in results if result.error]
    by_name = scoring_rules(rules)
    return [
        MetricValue(aggregate.name, None, 0, None, aggregate.threshold)
        if any(covers(aggregate, result) for result in unjudged)
        else measure(aggregate, by_name, results)
        for aggregate in expand(aggregates, results)
    ]


def with_defaults(aggregates: Sequence[Aggregate], rules: Collection[Rule]) -> list[Aggregate]:
    """The declared aggregates, then the mean of each check that none of them follows."""
    followed = {aggregate.of for aggregate in aggregates if aggregate.is_plain}
    shared = [rule for rule in rules if rule.kind == "check" and not rule.case and rule.name not in followed]
    names = {aggregate.name for aggregate in aggregates}
    means = [Aggregate(f"mean {r.name}" if r.name in names else r.name, "mean_score", r.name) for r in shared]
    # No other figure shows the cases' own checks.
    unseen = any(rule.case for rule in rules) and "" not in followed and "pass_rate" not in names
    overall = [Aggregate("pass_rate", "pass_rate", "")]
    return [*aggregates, *overall * unseen, *means] or overall
