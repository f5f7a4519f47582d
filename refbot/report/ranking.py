"""Sets several models or prompts side by side, on the same cases."""

from collections.abc import Mapping, Sequence
from math import comb
from statistics import fmean, median_low

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.runs import CaseResult, Rule, Run
from refbot.report.case_record import Tally, case_tallies, case_verdicts
from refbot.verdict.compare import Measures, compare
from refbot.verdict.sides import Side

_PASSED = Rule("passed", "check", "", "", 1, 0, {}, repeatable=False)


class Entry(Struct, frozen=True):
    """One target or variant. Its figures and cost are the means over its runs."""

    name: str
    model: str
    figures: dict[str, float | None]
    tally: Tally  # over all cases and runs
    unjudged: int
    cost: float | None
    latency_ms: int | None
    beyond_noise: bool | None  # Whether it passes fewer cases than the best does. None for the best itself.


class Ranking(Struct, frozen=True):
    suite: str
    runs: int
    best: str | None  # The entry that passed the most cases, or None if an entry has cases that were not judged.
    entries: list[Entry]
    differing: dict[str, dict[str, Tally]]  # By case, and then by entry.


def rank(suite: str, runs: Mapping[str, Sequence[Run]]) -> Ranking:
    """Compare the runs of each named entry, and test each entry against the one that passed the most cases."""
    tallies = {name: case_tallies(made) for name, made in runs.items()}
    totals = {
        name: Tally(sum(one.passed for one in cases.values()), sum(one.runs for one in cases.values()))
        for name, cases in tallies.items()
    }
    unjudged = {name: len({case for run in made for case in run.errors}) for name, made in runs.items()}
    complete = [name for name in runs if totals[name].runs and not unjudged[name]]
    best = max(complete, key=lambda name: _share(totals[name])) if len(complete) == len(runs) else None
    entries = []
    for name, made in runs.items():
        beyond_noise = None
        if best is not None and name != best:
            # The best was picked after the fact, so every pair gets a share of the false alarms.
            beyond_noise = bool(compare(_side(runs[best]), _side(made), Measures(1 / comb(len(runs), 2))).fallen)
        figures = {
            figure.name: _mean([one.value for run in made for one in run.figures if one.name == figure.name])
            for figure in made[0].figures
        }
        latencies = [run.spend.latency_ms for run in made if run.spend.latency_ms is not None]
        entries.append(
            Entry(
                name=name,
                model=made[0].setup.key.model_id,
                figures=figures,
                tally=totals[name],
                unjudged=unjudged[name],
                cost=_mean([run.spend.cost for run in made]),
                latency_ms=median_low(latencies) if latencies else None,
                beyond_noise=beyond_noise,
            )
        )
    return Ranking(suite, max(map(len, runs.values())), best, entries, _differing(tallies))


def _share(tally: Tally) -> float:
    return tally.passed / tally.runs


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def _side(runs: Sequence[Run]) -> Side:
    """Return the side of an entry's runs, with one check: whether a case passed all of its rules."""
    verdicts = list(map(case_verdicts, runs))

    def results(case: str) -> list[CaseResult]:
        return [CaseResult(case, scores={_PASSED.name: float(passed[case])}) for passed in verdicts]

    setup = replace(runs[0].setup, rules=[_PASSED], aggregates=[])
    return Side(
        replace(runs[0], setup=setup, cases={case: results(case)[0] for case in verdicts[0]}), in_all_runs=results
    )


def _differing(tallies: Mapping[str, Mapping[str, Tally]]) -> dict[str, dict[str, Tally]]:
    """Return the cases that the entries pass at different rates, with the widest gap first."""
    rows = {case: {name: cases[case] for name, cases in tallies.items()} for case in next(iter(tallies.values()))}

    def gap(case: str) -> float:
        shares = [_share(tally) for tally in rows[case].values() if tally.runs]
        return max(shares, default=0) - min(shares, default=0)

    return {case: rows[case] for case in sorted(filter(gap, rows), key=gap, reverse=True)}
