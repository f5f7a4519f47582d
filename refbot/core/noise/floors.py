"""Asks a suite again when a figure is under its floor, so that one unlucky run does not block."""

from refbot.core import aggregates
from refbot.core.noise.rule import Rerun
from refbot.core.records.runs import Run

FLOOR_LOOKS = 2


def clear_floors(run: Run, look: Rerun) -> frozenset[str]:
    """Return the figures that are under their floor in this run, but not in both of two more runs.

    If those runs are not recorded, nothing is cleared and the one run decides.
    """
    low = {figure.name for figure in run.figures if figure.under_floor}
    if not low or run.narrowed or run.errors:
        return frozenset()
    cases = [case for case, result in run.cases.items() if not result.suspended]
    declared = aggregates.with_defaults(run.setup.aggregates, run.setup.rules)
    cleared: set[str] = set()
    for number in range(1, FLOOR_LOOKS + 1):
        results = list(look(cases, number).values())
        if len(results) < len(cases) or any(result.error for result in results):
            break
        again = aggregates.figures(declared, run.setup.rules, results)
        cleared |= {figure.name for figure in again if figure.name in low and not figure.under_floor}
        if cleared == low:
            break
    return frozenset(cleared)
