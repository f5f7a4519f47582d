"""Says when the scheduled job makes the rest of a candidate's runs. Until then it makes one a night."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.records.status import Drift
from refbot.references.candidate import Candidate
from refbot.verdict.systems import sends_other_prompts

NIGHTS_TO_STAND = 3
NIGHTS_TO_DIFFER = 7
LATE_START = timedelta(hours=8)  # GitHub starts a scheduled job late when it is busy.


def due_at(
    candidate: Candidate, reference: Reference | None, drift: Drift | None, runs: Sequence[Run], now: datetime
) -> datetime:
    """Return the time from which the scheduled job completes the candidate. `runs` are the whole ones, oldest first."""
    if reference is None or candidate.window_days < NIGHTS_TO_STAND:
        return now
    first = min((run.origin.at for run in (*candidate.qualifying, *candidate.failed)), default=now)
    differs = min(_differs_since(reference, runs, candidate.needed) or now, drift.since if drift else now)
    return min(first + timedelta(NIGHTS_TO_STAND - 1), differs + timedelta(NIGHTS_TO_DIFFER - 1)) - LATE_START


def _differs_since(reference: Reference, runs: Sequence[Run], needed: int) -> datetime | None:
    """Return when the runs began to test other systems than the reference's, or than that of the last proposal."""

    def system(run: Run) -> tuple[str, ...]:
        return run.setup.baseline_key, run.setup.corpus_hash, run.sent_hash

    def differs(run: Run) -> bool:
        is_other = not reference.setup.matches(run.setup) or sends_other_prompts(reference, run)
        return is_other and made[system(run)] < needed and run.origin.at > reference.promoted

    made = Counter(map(system, runs))
    return min((run.origin.at for run in takewhile(differs, reversed(runs))), default=None)
