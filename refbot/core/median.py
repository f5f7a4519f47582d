"""Picks the most typical of several runs, which is called the median run."""

from collections.abc import Sequence

from msgspec import Struct

from refbot.core.records.runs import Run


class Median(Struct, frozen=True):
    """The median run, and the counts that explain why it was picked."""

    run: Run
    points: dict[str, int]  # by run id, on how many contested pairs the run has the middle score
    contested: int  # the case-and-check pairs on which the runs differ
    tiebreak: str  # what broke a tie in points: "cost", "time", or "" if there was no tie


def median(runs: Sequence[Run]) -> Median:
    """Return the run that most often has the middle score, over all cases and checks on which the runs differ.

    Cost and latency checks do not count. A tie goes to the cheaper run, and then to the earlier one.
    """
    if len(runs) == 1:
        return Median(runs[0], {runs[0].id: 0}, 0, "")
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
                if score in middle:
                    points[run.id] += 1

    def cost(run: Run) -> float:
        return float("inf") if run.spend.cost is None else run.spend.cost

    best, *others = sorted(runs, key=lambda run: (-points[run.id], cost(run), run.origin.at, run.id))
    tiebreak = ""
    if others and points[others[0].id] == points[best.id]:
        tiebreak = "cost" if cost(best) < cost(others[0]) else "time"
    return Median(best, points, contested, tiebreak)
