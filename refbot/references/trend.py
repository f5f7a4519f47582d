"""Builds a target's trend from its runs: the scores over time, and the changes of model version."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.records.status import Point, Source, TargetStatus, VersionSwitch
from refbot.report.diffs import prompt_diff
from refbot.report.prompt_edits import PromptEdit, prompt_edits
from refbot.verdict.systems import find_version_change

# The ledger deletes a run after some days, but keeps its point for longer.
KEPT_FOR = timedelta(days=90)
MAX_POINTS = 200
MAX_SWITCHES = 12


def diff_lines(edits: Sequence[PromptEdit]) -> list[str]:
    """Return a short prompt diff for the References page. It is empty if there are no edits."""
    return prompt_diff(edits, width=110, limit=40) if edits else []


def points(runs: Sequence[Run], figure: str, source: Source) -> list[Point]:
    """Return the value of the figure in each of the runs that has it."""
    return [
        Point(run.origin.at, one.value, source)
        for run in runs
        for one in run.figures
        if one.name == figure and one.value is not None
    ]


def with_earlier_points(recent: list[Point], figure: str, stored: TargetStatus | None) -> list[Point]:
    """Return the points, after the stored ones whose runs the ledger has deleted."""
    earlier = stored.trend if stored and stored.figure == figure else []
    joined = [point for point in earlier if not recent or point.at < recent[0].at] + recent
    return [point for point in joined if point.at >= joined[-1].at - KEPT_FOR][-MAX_POINTS:]


def version_switches(
    runs: Sequence[Run], reference: Reference | None, stored: TargetStatus | None
) -> list[VersionSwitch]:
    """Return each change of version between one run and the next, oldest first, including the stored ones."""
    answered = [run for run in runs if run.answered_by]
    found: dict[datetime, VersionSwitch] = {switch.at: switch for switch in stored.versions} if stored else {}
    if answered and reference and _comes_just_before(reference, answered[0], stored):
        answered.insert(0, reference.run(reference.median))
    for before, run in pairwise(answered):
        if change := find_version_change(before, run):
            at, diff = run.origin.at, diff_lines(prompt_edits(before, run))
            found[at] = VersionSwitch(at, run.origin.commit, change.is_judge, change.before, change.now, diff)
    return [found[at] for at in sorted(found)][-MAX_SWITCHES:]


def _comes_just_before(reference: Reference, run: Run, stored: TargetStatus | None) -> bool:
    """Return True if the reference's runs are the last that are known before this run."""
    last = max(one.at for one in reference.runs)
    between = [point for point in stored.trend if last < point.at < run.origin.at] if stored else []
    return last < run.origin.at and not between
