"""Makes live calls within the spending limit, and writes each one to the journal."""

from dataclasses import dataclass

from refbot.core.calls import Call
from refbot.core.errors import FatalProviderError
from refbot.core.records.replies import Recording
from refbot.runner.journal import Journal
from refbot.runner.replies import Caller, Key
from refbot.runner.spending import SpendingLimit


@dataclass
class LiveCalls:
    """The live calls of one piece of work, which may hold several runs."""

    journal: Journal
    limit: SpendingLimit
    halted: bool = False  # The work was cut short, so the journal is kept for the next attempt.

    def run_id(self, number: int) -> str:
        return f"{self.journal.batch}-{number}"

    def caller(self, run: int = 0) -> Caller:
        """Return the caller for one of the runs, counted from 0."""
        return _RunCaller(self, run)


@dataclass(frozen=True)
class _RunCaller:
    calls: LiveCalls
    run: int

    def resumed(self) -> list[Recording]:
        return self.calls.journal.take(self.run)

    def call(self, key: Key, call: Call) -> Recording:
        try:
            self.calls.limit.admit()
            response = call()
        except FatalProviderError:
            self.calls.halted = True
            raise
        recording = Recording(*key, response.reply, response.raw, latency_ms=response.latency_ms)
        self.calls.journal.add(self.run, recording)
        self.calls.limit.charge(lambda: response.price(response.reply))
        return recording
