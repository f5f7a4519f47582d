"""Gives each piece of live work its journal, and holds all of a suite's work to one spending limit."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from refbot.core.errors import RefbotError
from refbot.core.paths import TargetPaths
from refbot.core.records.status import Spent, by_purpose
from refbot.core.targets import CommandTarget
from refbot.core.text import digest
from refbot.git.working_tree import DiskFiles
from refbot.replies.console import Clock, Console
from refbot.replies.limits import DefaultLimit, SpendingLimit
from refbot.replies.live_calls import Journal, LiveCalls
from refbot.store import references
from refbot.suite.model import Target, count_calls

# What is assumed while a target has no reference.
APP_CALLS_PER_CASE = 5
TOKENS_PER_CALL = 10_000


@dataclass
class Spending:
    files: DiskFiles
    console: Console
    clock: Clock
    max_calls: int | None = None  # If set, these two replace the suite's own limits.
    max_cost: float | None = None
    is_job: bool = False
    limits: dict[str, SpendingLimit] = field(default_factory=dict)  # by the suite's path
    default_limits: dict[TargetPaths, DefaultLimit] = field(default_factory=dict)
    spent: list[tuple[Target, Spent]] = field(default_factory=list)

    def book(self, target: Target, purpose: str) -> None:
        """Put the suite's calls that have no purpose yet down to this target and this purpose."""
        limit, booked = self.limit(target), [one for own, one in self.spent if own.suite.path == target.suite.path]
        if calls := limit.calls - sum(one.calls for one in booked):
            cost = limit.cost()
            cost = None if cost is None else max(0, cost - sum(one.cost or 0 for one in booked))
            self.spent.append((target, Spent(purpose, calls, cost)))

    @contextmanager
    def spent_on(self, target: Target, purpose: str) -> Iterator[None]:
        """Book the calls that are made in the block, also if it fails."""
        try:
            yield
        finally:
            self.book(target, purpose)

    def total(self) -> list[Spent]:
        return by_purpose(one for _, one in self.spent)

    def limit(self, target: Target) -> SpendingLimit:
        """Return the limit that the target shares with the rest of its suite."""
        spec = target.suite.spec
        limit = SpendingLimit(self.max_calls or spec.max_calls, self.max_cost or spec.max_cost)
        return self.limits.setdefault(target.suite.path, limit)

    def _default_limit(self, target: Target) -> DefaultLimit | None:
        """Return a job's limit for the target, or None if the user has set a limit of their own."""
        spec, cases = target.suite.spec, len(target.suite.active())
        if not self.is_job or self.max_calls or self.max_cost or spec.max_calls or spec.max_cost:
            return None
        if target.paths not in self.default_limits:
            calls, tokens_per_call = count_calls(target, target.suite.active(), 1) or 1, TOKENS_PER_CALL
            known = None
            with suppress(RefbotError):
                known = references.read_active(self.files, target.paths)
            if known and known.spend.calls:
                calls = max(calls, known.spend.calls * (cases or len(known.cases)) // max(1, len(known.cases)))
                tokens_per_call = (
                    known.spend.usage.input + known.spend.usage.output
                ) // known.spend.calls or TOKENS_PER_CALL
            if isinstance(target.spec, CommandTarget) and not (known and known.spend.calls and target.spec.replay):
                calls *= APP_CALLS_PER_CASE
            self.default_limits[target.paths] = DefaultLimit(calls, calls * tokens_per_call, target.suite.cases)
        return self.default_limits[target.paths]

    def allow_runs(self, target: Target, runs: int) -> None:
        """Raise a job's default limit for this many live runs, with their second looks."""
        if limit := self._default_limit(target):
            limit.runs += 2 * runs

    @contextmanager
    def live_calls(self, target: Target, *purpose: object) -> Iterator[LiveCalls]:
        """Open the journal for a piece of work. The same purpose and system resume an interrupted journal."""
        folder = self.files.private_folder(target.paths.runs, target.paths.scratch)
        path = folder / f"journal-{digest([purpose, target.setup.baseline_key, target.setup.corpus_hash], 10)}.jsonl"
        calls = LiveCalls(Journal(path, self.clock()), self.limit(target), self._default_limit(target))
        if calls.journal.size:
            self.console.log(f"Resuming: {calls.journal.size:,} replies were already paid for.")
        finished = False
        try:
            yield calls
            finished = not calls.halted
        finally:
            calls.journal.close(finished=finished)
