"""An alarm must repeat: a move is asked again before it is called worse, or better."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from refbot.core.noise.permutation import tails
from refbot.core.noise.series import Series
from refbot.core.noise.suspects import DOWN, UP, Suspect
from refbot.core.records.runs import CaseResult

# The 5% of false alarms, shared between the two kinds of test.
SUITE_BUDGET = 0.02
# Suspects are picked for their good past, which makes their test about three times too eager. This allows for it.
CASE_BUDGET = 0.004
# Slices and ratios share this part of the suite's budget, so that many tags do not blunt the main tests.
SIDE_SHARE = 0.25
# How often an unchanged suite may be asked a second time, in all and for any one figure.
ASK_AGAIN = 0.23
ASK_AGAIN_EACH = 0.15
# The second look has to lean the same way on its own, or the first was just a bad hour.
REPEATS = 0.2
# Single cases get twice as many looks as the suite has cases, plus these.
SPARE_LOOKS = 100

Rerun = Callable[[Sequence[str], int], Mapping[str, CaseResult]]
"""Gives the n-th second look at some cases. It leaves out those of which there is no such look."""


@dataclass
class NoiseTestResult:
    moved_figures: dict[str, int] = field(default_factory=dict)  # direction, by check or aggregate
    moved_cases: list[Suspect] = field(default_factory=list)
    undecided: dict[str, CaseResult | None] = field(default_factory=dict)  # with the look that failed, if any
    looks: list[dict[str, CaseResult]] = field(default_factory=list)


def shares(series: Sequence[Series], budget: float) -> list[float]:
    main = sum(one.main for one in series)
    side = len(series) - main
    side_share = SIDE_SHARE if main and side else float(not main)
    return [budget * ((1 - side_share) / main if one.main else side_share / side) for one in series]


def asks_again_at(share: float) -> float:
    return min(ASK_AGAIN_EACH, ASK_AGAIN * share)


def weigh(
    series: Sequence[Series], suspects: list[Suspect], now: Mapping[str, CaseResult], look: Rerun, budget: float
) -> NoiseTestResult:
    """`budget` is this comparison's part of the whole: one over the number of targets."""
    evidence = NoiseTestResult()
    settled = _weigh_suite(series, now, look, budget, evidence)
    levels = {way: CASE_BUDGET * budget / max(1, sum(s.direction == way for s in suspects)) for way in (DOWN, UP)}
    for results in evidence.looks:
        suspects = _note(suspects, results, evidence, skip_absent=True)
    # Where the alarm already stands, naming its cases adds no false one, so two looks are enough.
    evidence.moved_cases += [s for s in suspects if (s.case, s.check, s.direction) in settled and s.repeated]
    pending = [s for s in suspects if (s.case, s.check, s.direction) not in settled]
    allowance = 2 * len(now) + SPARE_LOOKS
    while pending:
        verdicts = [(s, s.verdict(levels[s.direction])) for s in pending]
        evidence.moved_cases += [s for s, verdict in verdicts if verdict]
        pending = [s for s, verdict in verdicts if verdict is None]
        if allowance < len(now):  # the rest of the looks are kept for what may have broken
            pending = [s for s in pending if s.direction == DOWN]
        cases = sorted({s.case for s in pending})
        allowance -= len(cases)
        if allowance < 0:
            evidence.undecided |= {s.case: None for s in pending if s.direction == DOWN}
            break
        if cases:
            evidence.looks.append(dict(look(cases, len(evidence.looks) + 1)))
            pending = _note(pending, evidence.looks[-1], evidence, skip_absent=False)
    return evidence


def _note(
    suspects: list[Suspect], results: Mapping[str, CaseResult], evidence: NoiseTestResult, skip_absent: bool
) -> list[Suspect]:
    """Adds a look to each suspect, and gives those that can go on."""
    remaining = []
    for suspect in suspects:
        result = results.get(suspect.case)
        if result and result.error:
            if suspect.direction == DOWN:
                evidence.undecided[suspect.case] = result
        elif result:
            suspect.looks.append(result.scores[suspect.check])
            remaining.append(suspect)
        elif skip_absent:
            remaining.append(suspect)
    return remaining


def _weigh_suite(
    series: Sequence[Series], now: Mapping[str, CaseResult], look: Rerun, budget: float, evidence: NoiseTestResult
) -> set[tuple[str, str, int]]:
    """Tests each figure, and gives the cases and checks of those that moved."""
    leads = []
    for one, share in zip(series, shares(series, budget), strict=True):
        low, high = _tails(one, [now])
        direction, chance = (DOWN, low) if low < high else (UP, high)
        if chance <= asks_again_at(share) and _change(one, [now]) * direction > one.tolerance + 1e-9:
            leads.append((one, direction, chance, SUITE_BUDGET * share))
    # Good news can wait: only a striking rise is worth a second bill.
    wanted = [one for one, direction, chance, level in leads if direction == DOWN or chance <= level]
    if not wanted:
        return set()
    again = dict(look(sorted({case for one in wanted for case in one.past}), 1))
    evidence.looks.append(again)
    settled = set()
    for one, direction, chance, level in leads:
        side = direction == UP
        failed = {case: again[case] for case in one.past if case in again and again[case].error}
        if again.keys() >= one.past.keys():
            moved = (
                _tails(one, [again])[side] <= REPEATS
                and _tails(one, [now, again])[side] <= level
                and _change(one, [now, again]) * direction > one.tolerance + 1e-9
            )
        else:  # stored runs that nobody can ask again must be beyond doubt as they stand
            moved = chance <= level / 10
        if moved:
            evidence.moved_figures |= dict.fromkeys(one.names, direction)
            settled |= {(case, check, direction) for case in one.past for check in one.checks & now[case].scores.keys()}
        elif direction == DOWN:
            evidence.undecided |= failed
    return settled


def _columns(series: Series, looks: Sequence[Mapping[str, CaseResult]]) -> list[tuple[list[float], list[float]]]:
    columns = []
    for case, past in series.past.items():
        if new := [value for results in looks if (value := series.value(results[case])) is not None]:
            columns.append((past, new))
    return columns


def _tails(series: Series, looks: Sequence[Mapping[str, CaseResult]]) -> tuple[float, float]:
    """Mid-p: a tie with the observed total counts half, so small suites get their budget as large ones do."""
    low, high = tails(_columns(series, looks))
    tie = low + high - 1
    return low - tie / 2, high - tie / 2


def _change(series: Series, looks: Sequence[Mapping[str, CaseResult]]) -> float:
    columns = _columns(series, looks)
    return sum(sum(new) / len(new) - sum(past) / len(past) for past, new in columns) / len(columns)
