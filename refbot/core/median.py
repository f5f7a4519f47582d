"""The median run: the one that most often holds the middle value."""

from collections.abc import Sequence
from dataclasses import dataclass

from refbot.core.records.runs import Run


@dataclass(frozen=True)
class Median:
    run: Run
    points: dict[str, int]  # by run id
    contested: int  # the case-and-check pairs on which the runs differ
    tiebreak: str  # "cost", "time", or empty


def median(runs: Sequence[Run]) -> Median:
    budgets = {rule.name for rule in runs[0].setup.rules if rule.type in ("cost", "latency")}
    points = dict.fromkeys((run.id for run in runs), 0)
    contested = 0
    for case, result in runs[0].cases.items():
        for check in result.scores.keys() - budgets:
            scores = [run.cases[case].scores[check] for run in runs]
            ordered = sorted(scores)
            if ordered[0] == ordered[-1]:
                continue
            contested += 1
            middle = (ordered[(len(runs) - 1) // 2], ordered[len(runs) // 2])
            for run, score in zip(runs, scores, strict=True):
                points[run.id] += score in middle

    def cost(run: Run) -> float:
        return float("inf") if run.spend.cost is None else run.spend.cost

    best, *others = sorted(runs, key=lambda run: (-points[run.id], cost(run), run.origin.at, run.id))
    tied = bool(others) and points[others[0].id] == points[best.id]
    tiebreak = "" if not tied else "cost" if cost(best) < cost(others[0]) else "time"
    return Median(best, points, contested, tiebreak)
