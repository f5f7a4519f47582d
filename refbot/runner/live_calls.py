"""Pays for live calls: within the suite's limits, and into the journal."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from refbot.core.calls import Call
from refbot.core.errors import FatalProviderError
from refbot.core.records.replies import Recording
from refbot.runner.journal import Journal
from refbot.runner.replies import ReplySource
from refbot.runner.spending import SpendingLimit


@dataclass
class LiveCalls:
    journal: Journal
    meter: SpendingLimit
    halted: bool = False  # the work was cut short, so the journal is worth keeping

    def run_id(self, run: int) -> str:
        return f"{self.journal.batch}-{run}"

    def tape(self, run: int, held: Iterable[Recording] = (), *, by_request: bool = False) -> ReplySource:
        return ReplySource([*held, *self.journal.held(run)], partial(self._pay, run), by_request=by_request)

    def _pay(self, run: int, case: str, request: str, draw: int, call: Call) -> Recording:
        try:
            self.meter.admit()
            paid = call()
        except FatalProviderError:
            self.halted = True
            raise
        recording = Recording(case, request, draw, paid.reply, paid.raw, latency_ms=paid.latency_ms)
        self.journal.add(run, recording)
        self.meter.charge(lambda: paid.price(paid.reply))
        return recording
