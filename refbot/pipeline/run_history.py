"""The stored runs of a target, and what they say about its reference."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from refbot.core import lifecycle
from refbot.core.promotion import Candidate, select_qualifying_runs
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.records.status import Drift, Progress, PromotionRecord, TargetStatus
from refbot.report.overview import progress, trend, trusted
from refbot.store import runs as run_files
from refbot.store.ledger import Ledger
from refbot.store.runs import StoredRun
from refbot.suite.model import Target
from refbot.usecases.job import Job


@dataclass(frozen=True)
class RunHistory:
    target: Target
    reference: Reference | None
    stored: dict[str, StoredRun]
    marked: Drift | None  # in the ledger
    now: datetime
    for_bot: bool
    sent_hash: str | None = None  # of the prompts that an application sends today, if known

    @classmethod
    def read(
        cls,
        job: Job,
        target: Target,
        reference: Reference | None,
        ledger: Ledger,
        *,
        for_bot: bool,
        sent_hash: str | None = None,
    ) -> "RunHistory":
        """The bot goes by the ledger alone; a person's own runs count besides."""
        state = ledger.state(target.paths)
        stored = ledger.runs(target.paths) | ({} if for_bot else run_files.read_all(job.files, target.paths.runs))
        return cls(target, reference, stored, state.drift if state else None, job.clock(), for_bot, sent_hash)

    @property
    def runs(self) -> list[Run]:
        return sorted((one.run for one in self.stored.values()), key=lambda run: (run.origin.at, run.id))

    @cached_property
    def drift(self) -> Drift | None:
        seen = lifecycle.observe(self.reference, self.runs) if self.reference and self.for_bot else None
        return lifecycle.applies(self.marked, self.reference) or seen

    @property
    def wants_candidate(self) -> bool:
        return lifecycle.wants_candidate(self.reference, self.target.setup, self.drift, self.sent_hash)

    def candidate(self, since: datetime | None = None) -> Candidate:
        policy, since = self.target.suite.spec.promotion, since or (self.drift.since if self.drift else None)
        setup = self.target.setup
        return select_qualifying_runs(
            self.runs,
            setup,
            policy.min_runs,
            policy.window_days,
            self.now,
            for_bot=self.for_bot,
            since=since,
            sent_hash=self.sent_hash,
        )

    def progress(self) -> Progress | None:
        if not self.wants_candidate:
            return None
        key, needed = self.target.setup.key, self.target.suite.spec.promotion.min_runs
        return progress(self.candidate(), key.model_id or key.provider, key.id, needed)

    def standing(self, retired: list[PromotionRecord], trouble: str) -> TargetStatus:
        place = self.target.paths
        summary = trusted(self.reference, self.drift) if self.reference else None
        return TargetStatus(place.slot, place.folder, summary, self.progress(), retired, *trend(self.runs), trouble)
