"""Pays for live calls: within the suite's limits, and into the journal."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from refbot.core.calls import Call, Recording
from refbot.core.errors import Halt
from refbot.lanes.journal import Journal
from refbot.lanes.meter import Meter
from refbot.lanes.tape import Tape


@dataclass
class Account:
    journal: Journal
    meter: Meter
    halted: bool = False  # the work was cut short, so the journal is worth keeping

    def run_id(self, run: int) -> str:
        return f"{self.journal.batch}-{run}"

    def tape(self, run: int, held: Iterable[Recording] = (), *, by_request: bool = False) -> Tape:
        return Tape([*held, *self.journal.held(run)], partial(self._pay, run), by_request=by_request)

    def _pay(self, run: int, case: str, request: str, draw: int, call: Call) -> Recording:
        try:
            self.meter.admit()
            paid = call()
        except Halt:
            self.halted = True
            raise
        recording = Recording(case, request, draw, paid.reply, paid.raw, latency_ms=paid.latency_ms)
        self.journal.add(run, recording)
        self.meter.charge(lambda: paid.price(paid.reply))
        return recording
