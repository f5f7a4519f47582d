"""Works out how much a suite's scores vary by chance, and how small a change it can detect."""

from collections.abc import Mapping
from math import sqrt
from statistics import NormalDist, fmean, stdev

from msgspec import Struct

from refbot.core.records.reference import Reference, ReferenceCase
from refbot.core.records.runs import Rule
from refbot.core.records.status import NoiseBand
from refbot.verdict.aggregates import figures
from refbot.verdict.noise.cases import DOWN, LEAP, UP, usual
from refbot.verdict.noise.figures import FIGURE_BUDGET, asks_again_at

POWER = 0.8
DEVIATIONS = 2


class DetectionLimits(Struct, frozen=True):
    """What the noise rule can and cannot detect with this reference."""

    drop: float | None  # the smallest fall in a check's mean that is caught 4 times in 5; None if no fall is
    unstable: list[str]  # cases whose reference runs disagree too much to single them out
    names_one_case: bool = True  # A case is asked again until it is settled, so this holds for any reference.


def limits(rows: Mapping[str, ReferenceCase], rules: Mapping[str, Rule], runs: int, budget: float) -> DetectionLimits:
    """Estimate the detection limits from the scores of the reference's runs.

    `runs` is the number of those runs, and `budget` is this target's share of the allowed false alarms.
    """
    unstable = set()
    variance = dict.fromkeys(rules, 0.0)
    total, size = dict.fromkeys(rules, 0.0), dict.fromkeys(rules, 0)
    for case, row in rows.items():
        for name, cell in row.checks.items():
            if name not in rules:
                continue
            size[name] += 1
            if cell.runs.count(1) == runs:  # Most cases always pass.
                total[name] += 1
                continue
            mean = sum(cell.runs) / runs
            total[name] += mean
            if mean == cell.score and min(cell.runs) == mean:
                continue
            variance[name] += sum((score - mean) ** 2 for score in cell.runs) / (runs - 1)
            if usual(cell.runs, UP) - usual(cell.runs, DOWN) >= 2 * LEAP:
                unstable.add(case)
    shared = [name for name, rule in rules.items() if not rule.case and total[name]]
    share = budget / max(1, len(shared))
    drops = [_smallest_drop(size[name], total[name], variance[name], runs, share) for name in shared]
    seen = [max(drop, rules[name].tolerance) for name, drop in zip(shared, drops, strict=True) if drop is not None]
    return DetectionLimits(max(seen) if seen and len(seen) == len(drops) else None, sorted(unstable))


def _smallest_drop(cases: int, total: float, variance: float, runs: int, share: float) -> float | None:
    """Return the smallest fall in a check's mean that is detected with probability `POWER`, or None if none is.

    It uses the normal approximation, and assumes that the fall makes passing cases fail at random.
    """
    z = NormalDist().inv_cdf

    def caught(lost: float) -> bool:
        for looks, level in ((1, asks_again_at(share)), (2, FIGURE_BUDGET * share)):
            noise = variance * (1 / looks + 1 / runs)
            spread = sqrt(noise + lost * (1 - lost / total) / looks)
            if lost - z(POWER) * spread < z(1 - level) * sqrt(noise + lost / looks / runs) + 0.5 / looks:
                return False
        return True

    steps = (step / 1000 for step in (*range(1, 10), *range(10, 1001, 10)))
    return next((drop for drop in steps if drop * cases <= total and caught(drop * cases)), None)


def noise_band(reference: Reference) -> NoiseBand | None:
    """Return the band, or None if fewer than two of the reference's runs have its first figure."""
    if not reference.figures:
        return None
    name, setup = reference.figures[0].name, reference.setup
    values = [
        figure.value
        for column in range(len(reference.runs))
        for figure in figures(setup.aggregates[:1], setup.rules, list(reference.run(column).cases.values()))
        if figure.name == name and figure.value is not None
    ]
    if len(values) < 2:
        return None
    mean, spread = fmean(values), DEVIATIONS * stdev(values)
    return NoiseBand(name, round(max(0.0, mean - spread), 4), round(min(1.0, mean + spread), 4))
