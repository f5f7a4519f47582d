"""Asks a seventh of the cases live, to see whether a whole run is worth paying for."""

from collections.abc import Sequence
from datetime import date
from math import ceil

from msgspec.structs import replace

from refbot.change.lane_a import CheckedTarget
from refbot.change.lane_b import LiveRun, LiveRunner
from refbot.change.suites import Selection
from refbot.core.records.reference import Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import MUST_PASS, Run
from refbot.core.text import digest
from refbot.replies.evaluate import SecondLooks
from refbot.suite.model import Target
from refbot.verdict.compare import Measures, compare
from refbot.verdict.gate.decision import GateDecision
from refbot.verdict.sides import Side, side_of
from refbot.verdict.systems import find_version_change

PARTS = 7
NIGHTLY_MINIMUM = 30


def _active(run: Run, seed: str = "") -> list[str]:
    """Return the cases in a fixed order that mixes them, because cases with similar ids often have one label."""
    return sorted((case for case, one in run.cases.items() if not one.suspended), key=lambda case: digest([seed, case]))


def cases_for_night(replay: Run, day: date) -> list[str]:
    """Return the cases that a quiet night asks, or none if that would be all. In seven nights each has had its turn."""
    cases = _active(replay)
    step = ceil(len(cases) / PARTS)
    start = day.toordinal() % PARTS * step
    chosen = {cases[n % len(cases)] for n in range(start, start + max(step, NIGHTLY_MINIMUM))} if cases else set()
    chosen.update(case for case in cases if MUST_PASS in replay.cases[case].tags)
    return sorted(chosen) if len(chosen) < len(cases) else []


def cases_to_witness(checked: CheckedTarget, paid: Sequence[Recording], commit: str) -> list[str]:
    """Return the cases whose stored replies Lane B tests, those that moved first. Return none if that would be all.

    The cases that this job has just paid for are among them, as they cost nothing more.
    """
    trade, requests = checked.outcome.decision.trade, {one.request for one in paid if not one.scope}
    moved = {change.case for change in trade.moves} if trade else set()
    cases = sorted(_active(checked.now.run, commit), key=lambda case: case not in moved)
    chosen = {case for case in cases if (own := checked.now.requests.get(case)) and own <= requests}
    chosen.update([case for case in cases if case not in chosen][: ceil(len(cases) / PARTS)])
    return sorted(chosen) if len(chosen) < len(cases) else []


def sample_reference(
    runner: LiveRunner, target: Target, reference: Reference, cases: Sequence[str]
) -> tuple[LiveRun, bool]:
    """Ask these cases, and return the run and whether it agrees with the reference."""
    return _sample(runner, target, side_of(reference), cases, ())


def sample_lane_a(
    runner: LiveRunner, checked: CheckedTarget, cases: Sequence[str], paid: Sequence[Recording]
) -> tuple[LiveRun, bool]:
    """Ask these cases, and return the run and whether it agrees with the replies that Lane A replayed."""
    run, looks = checked.now.run, checked.judged.looks.taken
    expected = Side(run, in_all_runs=lambda case: [run.cases[case], *(look[case] for look in looks if case in look)])
    return _sample(runner, checked.target, expected, cases, paid)


def _sample(
    runner: LiveRunner, target: Target, expected: Side, cases: Sequence[str], paid: Sequence[Recording]
) -> tuple[LiveRun, bool]:
    known_breaches = {(one.contract, case) for one in expected.run.breaches for case in one.cases}

    def decide_on(looks: SecondLooks) -> GateDecision:
        run = looks.first.run
        breaches = {(one.contract, case) for one in run.breaches if one.too_many for case in one.cases}
        if run.errors or breaches - known_breaches or find_version_change(expected.run, run):
            return GateDecision(verdict_of_scores="unjudged")
        found = compare(expected, Side(run, looks), Measures())
        return GateDecision(
            verdict_of_scores="worse" if found.broke or found.fallen or found.undecided else "unchanged"
        )

    with replace(runner, selection=Selection(cases=cases)).runs(target, decide_on, 1, paid=paid) as runs:
        made = next(runs)
    return made, made.lane.decision.verdict == "unchanged"
