"""Makes live calls within the spending limits, and writes each one to the journal."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec import Struct

from refbot.core.calls import Call, LiveResponse
from refbot.core.errors import FatalProviderError, LimitReached
from refbot.core.records.replies import Recording
from refbot.runner.journal import Journal
from refbot.runner.replies import Caller, Key, key_of, stored_under
from refbot.runner.spending import DefaultLimit, SpendingLimit


@dataclass
class LiveCalls:
    """The live calls of one piece of work, which may hold several runs."""

    journal: Journal
    limit: SpendingLimit
    allowance: DefaultLimit | None = None
    halted: bool = False  # The work was cut short, so the journal is kept for the next attempt.

    def run_id(self, number: int) -> str:
        return f"{self.journal.batch}-{number}"

    def caller(self, run: int = 0, prepaid: Iterable[Recording] = ()) -> Caller:
        """Return the object that makes the live calls of this work's n-th run, where the first run is 0.

        It makes no call for a reply that is `prepaid`, or that an interrupted attempt left in the journal.
        """
        return _RunCaller(self, run, {key_of(one): one for one in (*prepaid, *self.journal.take(run))})


class _RunCaller(Struct, frozen=True):
    """Makes one run's calls, and is the `Meter` of their tries."""

    calls: LiveCalls
    run: int
    paid: Mapping[Key, Recording]
    unanswered: list[LiveResponse | None] = []

    def call(self, key: Key, call: Call) -> Recording:
        if paid := stored_under(key, self.paid):
            return paid
        try:
            response = call(self)
        except FatalProviderError:
            self.calls.halted = True
            raise
        case, address, request, draw, scope = key
        recording = Recording(
            case,
            request,
            draw,
            response.reply,
            response.raw,
            latency_ms=response.latency_ms,
            parts=response.parts,
            scope=scope,
            address=address,
            from_request=response.from_request,
        )
        self.calls.journal.add(self.run, recording)
        self.calls.limit.charge(response.price, response.reply)
        if self.calls.allowance:
            self.calls.allowance.charge(response.reply)
        return recording

    def admit(self) -> None:
        allowance = self.calls.allowance
        if allowance:
            allowance.admit()
        try:
            self.calls.limit.admit()
        except LimitReached:
            if allowance:
                allowance.refund()
            raise

    def refund(self) -> None:
        self.calls.limit.refund()
        if self.calls.allowance:
            self.calls.allowance.refund()

    def charge_unanswered(self, response: LiveResponse | None = None) -> None:
        self.unanswered.append(response)
        if response:
            self.calls.limit.charge(response.price, response.reply)
