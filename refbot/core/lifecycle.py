"""The life of a reference: when it drifts, when a new one is due, and what the ledger keeps."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run, RunConfig
from refbot.core.records.status import Drift
from refbot.wording import format_names

# A latency shift is drift when the median reply takes twice or half as long, by half a second or more,
# in three runs on end that span at least a day.
LATENCY_FACTOR = 2
LATENCY_MS = 500
LATENCY_RUNS = 3
LATENCY_SPAN = timedelta(hours=24)
MAX_LEDGER_RUNS = 60


def applies(drift: Drift | None, reference: Reference | None) -> Drift | None:
    return drift if drift and reference and drift.reference == reference.seal else None


def observe(reference: Reference, runs: Sequence[Run]) -> Drift | None:
    """Looks for drift in default-branch runs. Scores play no part."""
    last = max(column.at for column in reference.runs)
    own = sorted(
        (
            run
            for run in runs
            if run.setup.baseline_key == reference.setup.baseline_key
            and run.origin.ci
            and run.origin.clean
            and run.origin.at > last
            and run.status != "non-reproducible"
        ),
        key=lambda run: run.origin.at,
    )
    for run in own:
        if reference.answered_by and not set(run.answered_by) <= set(reference.answered_by):
            detail = f"{format_names(run.answered_by)} answers now, where {format_names(reference.answered_by)} did"
            return Drift(reference.seal, "model", run.origin.at, detail)
    # A laptop's timings say nothing about a runner's, and another prompt takes another time.
    usual = reference.spend.latency_ms
    if not reference.origin.ci or usual is None:
        return None

    def way(run: Run) -> int:
        latency = usual if run.spend.latency_ms is None else run.spend.latency_ms
        low, high = sorted((usual, latency))
        shifted = high >= LATENCY_FACTOR * low and high - low >= LATENCY_MS
        return 0 if not shifted else 1 if latency > usual else -1

    alike = [run for run in reversed(own) if run.setup.corpus_hash == reference.setup.corpus_hash]
    streak = list(takewhile(lambda run: way(run) == way(alike[0]) != 0, alike))
    if len(streak) >= LATENCY_RUNS and streak[0].origin.at - streak[-1].origin.at >= LATENCY_SPAN:
        detail = f"the median reply takes {streak[0].spend.latency_ms:,} ms, where it took {usual:,} ms"
        return Drift(reference.seal, "latency", streak[-1].origin.at, detail)
    return None


def wants_candidate(reference: Reference | None, setup: RunConfig, drift: Drift | None, sent_hash: str | None) -> bool:
    if reference is None or drift:
        return True
    return not reference.setup.matches(setup) or sent_hash not in (None, reference.sent_hash)


def worth_keeping(runs: Sequence[Run], now: datetime, window_days: int) -> list[Run]:
    """The runs inside the window, and always enough to see a latency shift on a weekly schedule."""
    newest = sorted(runs, key=lambda run: (run.origin.at, run.id), reverse=True)[:MAX_LEDGER_RUNS]
    start = now - timedelta(days=window_days)
    return [run for rank, run in enumerate(newest) if run.origin.at >= start or rank < LATENCY_RUNS][::-1]
