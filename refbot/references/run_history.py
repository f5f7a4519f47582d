"""A target's stored runs, and what they say about its reference and its candidate."""

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.lane_b import judge_stored_run
from refbot.core.records.reference import AcceptedLosses, Reference
from refbot.core.records.runs import Run
from refbot.core.records.status import Drift, Progress, SkippedRun
from refbot.references.candidate import Candidate, select_qualifying_runs
from refbot.references.lifecycle import detect_drift, drift_of, has_ended, wants_candidate
from refbot.references.schedule import LATE_START, due_at
from refbot.report.outcome import LaneResult
from refbot.report.reasons import describe_drift, describe_passed_over
from refbot.store.ledger import Ledger
from refbot.store.runs import LocalRuns, SavedRun
from refbot.suite.model import Target


class RunHistory(Struct, frozen=True, dict=True):
    target: Target
    reference: Reference | None
    stored: dict[str, SavedRun]
    stored_drift: Drift | None  # As the ledger has it.
    now: datetime
    for_bot: bool
    sent_hash: str | None = None  # The hash of the prompts that an application sends today, if it is known.
    acceptances: Mapping[str, AcceptedLosses] = {}  # Those that wait for a promotion.

    @classmethod
    def from_ledger(
        cls, target: Target, reference: Reference | None, ledger: Ledger, now: datetime, sent_hash: str | None = None
    ) -> "RunHistory":
        """Read the history that the bot goes by, which is the ledger alone."""
        state = ledger.state(target.paths)
        return cls(target, reference, ledger.runs(target.paths), state.drift if state else None, now, True, sent_hash)

    @classmethod
    def with_local_runs(
        cls, target: Target, reference: Reference | None, ledger: Ledger, local_runs: LocalRuns, now: datetime
    ) -> "RunHistory":
        """Read the history that a person goes by, which is the ledger and their own runs."""
        shared = cls.from_ledger(target, reference, ledger, now)
        own = local_runs.read(target.paths, excerpts=False)
        return cls(target, reference, shared.stored | own, shared.stored_drift, now, False)

    @property
    def runs(self) -> list[Run]:
        """The runs, oldest first."""
        return sorted((one.run for one in self.stored.values()), key=lambda run: (run.origin.at, run.id))

    @property
    def whole_runs(self) -> list[Run]:
        """The runs that covered every case, oldest first."""
        return [run for run in self.runs if not run.narrowed]

    @property
    def counted_runs(self) -> list[Run]:
        """The runs that were meant to count towards a promotion, which those of a quiet night were not."""
        return self.whole_runs if self.for_bot else [run for run in self.runs if not (run.narrowed and run.origin.ci)]

    @cached_property
    def drift(self) -> Drift | None:
        """The drift that makes the reference STALE, or None. Only the bot detects new drift."""
        known = drift_of(self.reference, self.stored_drift)
        if self.reference is None or not self.for_bot:
            return known
        if known and not has_ended(known, self.reference, self.runs):
            return known
        sign = detect_drift(self.reference, self.runs)
        return Drift(self.reference.seal, sign.kind, sign.since, describe_drift(sign, self.reference)) if sign else None

    @property
    def wants_candidate(self) -> bool:
        """Whether a new reference is due."""
        if self.acceptances:
            return True
        return wants_candidate(self.reference, self.target.setup, self.drift, self.sent_hash)

    def candidate(self, since: datetime | None = None) -> Candidate:
        """Return the runs that count towards a promotion. Runs before `since`, or before the drift, do not."""
        if since is None and self.drift:
            since = self.drift.since
        policy = self.target.suite.spec.promotion
        return select_qualifying_runs(
            self.counted_runs,
            self.target.setup,
            policy.min_runs,
            policy.window_days,
            self.now,
            for_bot=self.for_bot,
            since=since,
            sent_hash=self.sent_hash,
        )

    def due_at(self) -> datetime:
        """Return the time from which the scheduled job makes all the runs that the candidate lacks."""
        return due_at(self.candidate(), self.reference, self.drift, self.whole_runs, self.now)

    def progress(self) -> Progress | None:
        """Return how far the candidate has come, or None if no new reference is due."""
        if not self.wants_candidate:
            return None
        key, needed = self.target.setup.key, self.target.suite.spec.promotion.min_runs
        candidate = self.candidate()
        skipped = [SkippedRun(run.id, run.origin.at, why) for run, why in describe_passed_over(candidate)]
        expected = max(self.now, self.due_at() + LATE_START).date() if self.for_bot and not candidate.ready else None
        made = min(len(candidate.qualifying), needed)
        return Progress(key.model_id or key.provider, key.id, made, needed, skipped, expected=expected)


def find_latest_loss(history: RunHistory) -> LaneResult | None:
    """Return the latest run of today's system, with only its losses that nobody accepted, or None if it has none.

    Runs from before the reference, and runs that could not be judged, are left out.
    """
    target, reference = history.target, history.reference
    if reference is None:
        return None
    last = max(run.at for run in reference.runs)
    newer = [
        run
        for run in history.whole_runs
        if run.setup.matches(target.setup) and run.origin.at > last and run.status != "non-reproducible"
    ]
    if not newer:
        return None
    lane = judge_stored_run(target, reference, newer[-1], acceptances=list(history.acceptances.values()))
    losses = tuple(one for one in lane.decision.findings if one.is_regression and one.effect != "accepted")
    return replace(lane, decision=replace(lane.decision, findings=losses)) if losses else None
