"""Gives each piece of live work its journal, and holds all of a suite's work to one spending limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from refbot.core.text import digest
from refbot.project.console import Clock, Console
from refbot.runner.journal import Journal
from refbot.runner.live_calls import LiveCalls
from refbot.runner.spending import SpendingLimit
from refbot.store.disk import DiskFiles, chown_like_parent
from refbot.suite.model import Target

# With no limit set, a job's own recording and blame stop at this many times a run's calls, plus this many calls.
ALLOWED_RUNS = 15
ALLOWED_CALLS = 300


@dataclass
class Spending:
    files: DiskFiles
    console: Console
    clock: Clock
    max_calls: int | None = None  # If set, these two replace the suite's own limits.
    max_cost: float | None = None
    limits: dict[str, SpendingLimit] = field(default_factory=dict)  # by the suite's path

    def limit(self, target: Target) -> SpendingLimit:
        """Return the limit that the target shares with the rest of its suite."""
        spec = target.suite.spec
        limit = SpendingLimit(self.max_calls or spec.max_calls, self.max_cost or spec.max_cost)
        return self.limits.setdefault(target.suite.path, limit)

    def allowance(self, target: Target, run_calls: int) -> SpendingLimit | None:
        """Return the limit on the calls that a job makes unasked, or None if the user has set a limit of their own."""
        spec = target.suite.spec
        if self.max_calls or self.max_cost or spec.max_calls or spec.max_cost:
            return None
        limit = SpendingLimit(ALLOWED_RUNS * run_calls + ALLOWED_CALLS, None, "the default of max_calls")
        return self.limits.setdefault(f"{target.paths.key} unasked", limit)

    @contextmanager
    def live_calls(
        self, target: Target, *purpose: object, allowance: SpendingLimit | None = None
    ) -> Iterator[LiveCalls]:
        """Open the journal for a piece of work. The same purpose and system resume an interrupted journal."""
        folder = self.files.private_folder(target.paths.runs, target.paths.scratch)
        path = folder / f"journal-{digest([purpose, target.setup.baseline_key, target.setup.corpus_hash], 10)}.jsonl"
        calls = LiveCalls(Journal(path, self.clock()), self.limit(target), allowance)
        chown_like_parent(path)
        if calls.journal.size:
            self.console.log(f"Resuming: {calls.journal.size:,} replies were already paid for.")
        finished = False
        try:
            yield calls
            finished = not calls.halted
        finally:
            calls.journal.close(finished=finished)
