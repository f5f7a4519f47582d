"""Chooses the runs that may become a reference, and the most typical of them, which is called the median."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from refbot.core.records.runs import Run, RunConfig
from refbot.verdict.systems import find_version_change, sent_alike

MIN_RUNS = 3
# More runs than this add little to the measure of noise, and each makes every line of the reference longer.
ENOUGH_RUNS = 10

Mismatch = Literal["other tenant", "other target", "replay", "narrowed", "other rules", "other model", "other corpus"]
Exclusion = (
    Mismatch
    | Literal[
        "expired",
        "before drift",
        "unclean",
        "failed",
        "old prompts",
        "other version",
        "other prompts",
        "other patterns",
    ]
)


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
            scores = [run.cases[case].scores.get(check, 0) for run in runs]  # A test may report no score.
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


class Candidate(Struct, frozen=True):
    """The runs of today's system from which a new reference would be built."""

    qualifying: list[Run]  # oldest first
    failed: list[Run]  # These do not count, but leaving them out would make the noise look smaller than it is.
    passed_over: list[tuple[Run, Exclusion]]  # Every run that does not count, including the failed ones.
    needed: int
    window_days: int
    answered_by: tuple[str, ...]  # The model versions in the latest run of today's system.

    @property
    def ready(self) -> bool:
        return len(self.qualifying) >= self.needed

    @property
    def runs_lacking(self) -> int:
        return max(0, self.needed - len(self.qualifying))


def find_mismatch(run: Run, config: RunConfig) -> Mismatch | None:
    """Return why the run is not a complete live run made with `config`, or None if it is one."""
    if run.setup.slot.tenant != config.slot.tenant:
        return "other tenant"
    if run.setup.slot != config.slot:
        return "other target"
    if not run.live:
        return "replay"
    if run.narrowed:
        return "narrowed"
    if run.setup.key.contract_hash != config.key.contract_hash:
        return "other rules"
    if run.setup.baseline_key != config.baseline_key:
        return "other model"
    if run.setup.corpus_hash != config.corpus_hash:
        return "other corpus"
    return None


def select_qualifying_runs(
    runs: Sequence[Run],
    config: RunConfig,
    min_runs: int,
    window_days: int,
    now: datetime,
    *,
    for_bot: bool,
    since: datetime | None = None,
    sent_hash: str | None = None,
) -> Candidate:
    """Sort stored runs into those that count towards a promotion and those that do not.

    `since` is when the provider drifted. `sent_hash` is the hash of the prompts that the user's app now sends.
    """

    def exclusion(run: Run) -> Exclusion | None:
        mismatch = find_mismatch(run, config)
        if mismatch:
            return mismatch
        if run.origin.at < now - timedelta(days=window_days):
            return "expired"
        if since and run.origin.at < since:
            return "before drift"
        if for_bot and not (run.origin.ci and run.origin.clean):
            return "unclean"
        if run.status == "non-reproducible":
            return "failed"
        if run.setup.ignore not in (None, config.ignore):
            return "other patterns"
        return None if sent_hash is None or sent_alike(sent_hash, run.sent_hash) else "old prompts"

    ordered = sorted(runs, key=lambda run: (run.origin.at, run.id))
    excluded = {run.id: exclusion(run) for run in ordered}
    current = [run for run in ordered if not excluded[run.id]]
    failed = []
    for run in current:
        if _other_version(run, current[-1]):
            excluded[run.id] = "other version"
        elif not sent_alike(run.sent_hash, current[-1].sent_hash):
            excluded[run.id] = "other prompts"
        elif run.status == "failed":
            excluded[run.id] = "failed"
            failed.append(run)
    return Candidate(
        qualifying=[run for run in current if not excluded[run.id]][-max(min_runs, ENOUGH_RUNS) :],
        failed=failed[-ENOUGH_RUNS:],
        passed_over=[(run, why) for run in ordered if (why := excluded[run.id])],
        needed=min_runs if for_bot else MIN_RUNS,
        window_days=window_days,
        answered_by=current[-1].answered_by if current else (),
    )


def _other_version(run: Run, latest: Run) -> bool:
    return find_version_change(run, latest) is not None or find_version_change(latest, run) is not None
