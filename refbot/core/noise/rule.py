"""The noise rule: a change in scores counts as real only if it shows again when the cases are rerun.

A "look" is one run of some cases. The first look is the run being compared, and later looks are reruns.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from refbot.core.noise.permutation import tails
from refbot.core.noise.series import Series
from refbot.core.noise.suspects import DOWN, UP, Suspect
from refbot.core.records.runs import CaseResult

# The significance levels of the whole-suite and single-case tests. Together they keep false alarms under 5%.
SUITE_BUDGET = 0.02
# This is set low because suspects are picked for their good past, which about triples their test's false alarms.
CASE_BUDGET = 0.004
# Ratios and per-tag metrics share this part of SUITE_BUDGET, so that many tags do not weaken the main tests.
SIDE_SHARE = 0.25
# The chance that an unchanged suite is rerun: in total, and at most for any one metric.
ASK_AGAIN = 0.23
ASK_AGAIN_EACH = 0.15
# The rerun alone must reach this p-value in the same direction, so that a brief provider fault raises no alarm.
REPEATS = 0.2
# Reruns of single cases are limited to twice the number of cases in the suite, plus this many.
SPARE_LOOKS = 100

Rerun = Callable[[Sequence[str], int], Mapping[str, CaseResult]]
"""Takes case ids and n, and returns the results of their n-th rerun. A case that cannot be rerun is left out."""


@dataclass
class NoiseTestResult:
    """The metrics and cases that really changed, the cases left undecided, and the reruns that were used."""

    moved_figures: dict[str, int] = field(default_factory=dict)  # direction, by check or aggregate
    moved_cases: list[Suspect] = field(default_factory=list)
    undecided: dict[str, CaseResult | None] = field(
        default_factory=dict
    )  # by case, the rerun that had an error, if any
    looks: list[dict[str, CaseResult]] = field(default_factory=list)


def shares(series: Sequence[Series], budget: float) -> list[float]:
    """Split `budget` among the series, and return each one's share in the same order."""
    main = sum(one.main for one in series)
    side = len(series) - main
    if main and side:
        side_share = SIDE_SHARE
    elif main:
        side_share = 0.0
    else:
        side_share = 1.0
    return [budget * ((1 - side_share) / main if one.main else side_share / side) for one in series]


def asks_again_at(share: float) -> float:
    """Return the p-value at or below which a metric with this share of the budget is worth a rerun."""
    return min(ASK_AGAIN_EACH, ASK_AGAIN * share)


def weigh(
    series: Sequence[Series], suspects: list[Suspect], now: Mapping[str, CaseResult], look: Rerun, budget: float
) -> NoiseTestResult:
    """Decide which metrics and suspect cases really changed, calling `look` to rerun cases as needed.

    `now` holds the results being compared. `budget` is this target's share of the allowed false alarms, which is one
    over the number of targets.
    """
    outcome = NoiseTestResult()
    settled = _weigh_suite(series, now, look, budget, outcome)
    levels = {way: CASE_BUDGET * budget / max(1, sum(s.direction == way for s in suspects)) for way in (DOWN, UP)}
    for results in outcome.looks:
        suspects = _add_rerun(suspects, results, outcome, skip_absent=True)
    # If a metric has already changed, listing its cases adds no false alarm, so one repeat is enough for them.
    outcome.moved_cases += [s for s in suspects if (s.case, s.check, s.direction) in settled and s.repeated]
    pending = [s for s in suspects if (s.case, s.check, s.direction) not in settled]
    allowance = 2 * len(now) + SPARE_LOOKS
    while pending:
        verdicts = [(s, s.verdict(levels[s.direction])) for s in pending]
        outcome.moved_cases += [s for s, verdict in verdicts if verdict]
        pending = [s for s, verdict in verdicts if verdict is None]
        if allowance < len(now):  # keep the remaining reruns for cases that may have got worse
            pending = [s for s in pending if s.direction == DOWN]
        cases = sorted({s.case for s in pending})
        allowance -= len(cases)
        if allowance < 0:
            outcome.undecided |= {s.case: None for s in pending if s.direction == DOWN}
            break
        if cases:
            outcome.looks.append(dict(look(cases, len(outcome.looks) + 1)))
            pending = _add_rerun(pending, outcome.looks[-1], outcome, skip_absent=False)
    return outcome


def _add_rerun(
    suspects: list[Suspect], results: Mapping[str, CaseResult], outcome: NoiseTestResult, skip_absent: bool
) -> list[Suspect]:
    """Add one rerun's scores to the suspects, and return the suspects that can still be tested.

    A suspect whose rerun had an error is dropped, and is marked undecided if it may have got worse. One that was not
    rerun is kept only if `skip_absent` is true.
    """
    remaining = []
    for suspect in suspects:
        result = results.get(suspect.case)
        if result and result.error:
            if suspect.direction == DOWN:
                outcome.undecided[suspect.case] = result
        elif result:
            suspect.looks.append(result.scores[suspect.check])
            remaining.append(suspect)
        elif skip_absent:
            remaining.append(suspect)
    return remaining


def _weigh_suite(
    series: Sequence[Series], now: Mapping[str, CaseResult], look: Rerun, budget: float, outcome: NoiseTestResult
) -> set[tuple[str, str, int]]:
    """Test each metric, and add those that changed to `outcome`. Return the (case, check, direction)s behind them."""
    candidates = []
    for one, share in zip(series, shares(series, budget), strict=True):
        low, high = _tails(one, [now])
        direction, chance = (DOWN, low) if low < high else (UP, high)
        if chance <= asks_again_at(share) and _change(one, [now]) * direction > one.tolerance + 1e-9:
            candidates.append((one, direction, chance, SUITE_BUDGET * share))
    # Reruns cost money. Rerun for every suspected drop, but for a rise only if it is already significant.
    wanted = [one for one, direction, chance, level in candidates if direction == DOWN or chance <= level]
    if not wanted:
        return set()
    rerun = dict(look(sorted({case for one in wanted for case in one.past}), 1))
    outcome.looks.append(rerun)
    settled = set()
    for one, direction, chance, level in candidates:
        failed = {case: rerun[case] for case in one.past if case in rerun and rerun[case].error}
        if rerun.keys() >= one.past.keys():
            moved = (
                _p_value(one, [rerun], direction) <= REPEATS
                and _p_value(one, [now, rerun], direction) <= level
                and _change(one, [now, rerun]) * direction > one.tolerance + 1e-9
            )
        else:  # a stored run cannot be rerun, so its one result must pass a ten times stricter test
            moved = chance <= level / 10
        if moved:
            outcome.moved_figures |= dict.fromkeys(one.names, direction)
            settled |= {(case, check, direction) for case in one.past for check in one.checks & now[case].scores.keys()}
        elif direction == DOWN:
            outcome.undecided |= failed
    return settled


def _columns(series: Series, looks: Sequence[Mapping[str, CaseResult]]) -> list[tuple[list[float], list[float]]]:
    """Return the (reference values, new values) of each case that has a new value."""
    columns = []
    for case, past in series.past.items():
        if new := [value for results in looks if (value := series.value(results[case])) is not None]:
            columns.append((past, new))
    return columns


def _tails(series: Series, looks: Sequence[Mapping[str, CaseResult]]) -> tuple[float, float]:
    """Return the mid-p values (low, high) for a fall and for a rise of the metric.

    A tie with the observed total counts half. Otherwise the test would be stricter for small suites than for large
    ones.
    """
    low, high = tails(_columns(series, looks))
    tie = low + high - 1
    return low - tie / 2, high - tie / 2


def _p_value(series: Series, looks: Sequence[Mapping[str, CaseResult]], direction: int) -> float:
    low, high = _tails(series, looks)
    return high if direction == UP else low


def _change(series: Series, looks: Sequence[Mapping[str, CaseResult]]) -> float:
    """Return the mean change per case from the reference runs to these looks."""
    columns = _columns(series, looks)
    return sum(sum(new) / len(new) - sum(past) / len(past) for past, new in columns) / len(columns)
