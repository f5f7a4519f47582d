"""Says when a reference has drifted, when a new one is due, and which runs the ledger keeps."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run, RunConfig
from refbot.core.records.status import Drift
from refbot.verdict.systems import find_version_change, sent_alike

# A latency shift is drift when the median reply takes twice or half as long, by half a second or more,
# in three runs in a row that span at least a day.
LATENCY_FACTOR = 2
LATENCY_MS = 500
LATENCY_RUNS = 3
LATENCY_SPAN = timedelta(hours=24)
MAX_LEDGER_RUNS = 60


class DriftSign(Struct, frozen=True):
    """A sign that the provider no longer behaves as it did when the reference was made."""

    kind: Literal["model", "latency"]
    since: datetime
    run: Run  # The run that shows it.


def drift_of(reference: Reference | None, drift: Drift | None) -> Drift | None:
    """Return the stored drift if it belongs to this reference, and None otherwise."""
    return drift if drift and reference and drift.reference == reference.seal else None


def later_runs(reference: Reference, runs: Sequence[Run]) -> list[Run]:
    """Return the default-branch runs of the reference's model that were made after it, newest first."""
    last = max(column.at for column in reference.runs)
    own = (
        run
        for run in runs
        if run.setup.baseline_key == reference.setup.baseline_key
        and run.origin.ci
        and run.origin.clean
        and run.origin.at > last
        and run.status != "non-reproducible"
    )
    return sorted(own, key=lambda run: run.origin.at)[::-1]


def has_ended(drift: Drift, reference: Reference, runs: Sequence[Run]) -> bool:
    """Return True if the drift was to another model version, and the latest run has the reference's version again."""
    own = later_runs(reference, runs)
    return drift.kind == "model" and bool(own) and find_version_change(reference, own[0]) is None


def detect_drift(reference: Reference, runs: Sequence[Run]) -> DriftSign | None:
    """Look for a new model version or a lasting shift in latency in default-branch runs. Scores play no part."""
    own = later_runs(reference, runs)
    moved = list(takewhile(lambda run: find_version_change(reference, run), own))
    if moved:
        return DriftSign("model", moved[-1].origin.at, moved[-1])
    # Compare latency only between CI runs of the same prompts and cases, because it depends on both machine and prompt.
    usual = reference.spend.latency_ms
    if not reference.origin.ci or usual is None:
        return None

    def direction(run: Run) -> int:
        latency = usual if run.spend.latency_ms is None else run.spend.latency_ms
        low, high = sorted((usual, latency))
        shifted = high >= LATENCY_FACTOR * low and high - low >= LATENCY_MS
        if not shifted:
            return 0
        return 1 if latency > usual else -1

    alike = [run for run in own if run.setup.corpus_hash == reference.setup.corpus_hash]
    streak = list(takewhile(lambda run: direction(run) == direction(alike[0]) != 0, alike))
    if len(streak) >= LATENCY_RUNS and streak[0].origin.at - streak[-1].origin.at >= LATENCY_SPAN:
        return DriftSign("latency", streak[-1].origin.at, streak[0])
    return None


def wants_candidate(reference: Reference | None, setup: RunConfig, drift: Drift | None, sent_hash: str | None) -> bool:
    """Return True if there is no reference, or it is STALE, or it was made with another system or suite."""
    if reference is None or drift:
        return True
    return not reference.setup.matches(setup) or not (sent_hash is None or sent_alike(sent_hash, reference.sent_hash))


def runs_to_keep(runs: Sequence[Run], now: datetime, window_days: int) -> list[Run]:
    """Return the runs that the ledger keeps: those inside the window, and at least enough to detect latency drift."""
    newest = sorted(runs, key=lambda run: (run.origin.at, run.id), reverse=True)[:MAX_LEDGER_RUNS]
    start = now - timedelta(days=window_days)
    return [run for rank, run in enumerate(newest) if run.origin.at >= start or rank < LATENCY_RUNS][::-1]
