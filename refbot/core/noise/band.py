"""Works out the band in which a reference's first figure varies by chance, which the trend chart shows."""

from statistics import fmean, stdev

from refbot.core.aggregates import figures
from refbot.core.records.reference import Reference
from refbot.core.records.status import NoiseBand

DEVIATIONS = 2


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
