"""Gives one case's model calls their recordings, and collects them."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from refbot.core.calls import Call, LiveResponse, Meter, ReplySource, Request, Step
from refbot.core.errors import CallError, NotRecorded
from refbot.core.records.replies import Recording, Reply, ToolCall
from refbot.providers.app.misses import explain_miss
from refbot.providers.app.order import ReplyOrder, Waiting
from refbot.providers.app.steps import with_results
from refbot.providers.stand_ins import restored

MAX_CALLS_PER_CASE = 200
# A live call takes at least this long, so that calls sent together are seen to overlap even on a very fast server.
SHORTEST_LIVE_CALL = 0.04


class ModelCall(Struct, frozen=True):
    """One request from the app."""

    hash: str
    text: str  # Its JSON with sorted keys, which is the same whenever the hash is.
    parts: dict[str, str]
    system_prompt: str
    continues_chain: bool  # It names an earlier response by the provider's id.
    send: Call
    tools: Mapping[str, str] = {}
    results: Sequence[tuple[str, str]] = ()  # The tool results that it carries, each with its id.


@dataclass
class CaseCalls:
    """The model calls that the app makes in one attempt at one case."""

    request: Request
    replies: ReplySource
    chain: str = ""  # Added to every request's hash when the case is recorded afresh.
    swaps: Mapping[str, str] = field(default_factory=dict)  # Requests that get another request's reply.
    limit: int = MAX_CALLS_PER_CASE
    recordings: list[Recording] = field(default_factory=list)
    order: ReplyOrder = field(default_factory=ReplyOrder)
    answered: list[tuple[ModelCall, Reply]] = field(default_factory=list)  # In the order in which the app got them.
    ignored: list[str] = field(default_factory=list)  # The texts that `ignore` matched.
    errors: list[CallError] = field(default_factory=list)
    broken_chain: str = ""  # The hash of an unrecorded request that continues from a replayed response.
    parallel: dict[str, set[str]] = field(default_factory=dict)  # The identical requests that were in flight together.
    _flying: dict[str, str] = field(default_factory=dict)  # The hash of each request in flight, by its key.
    _times_sent: Counter[str] = field(default_factory=Counter)
    _steps: dict[str, int] = field(default_factory=dict)  # The step of each answered request, by its key.
    _has_overlap: bool = False
    _has_replayed: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def in_flight(self) -> bool:
        return bool(self._flying)

    def respond(self, call: ModelCall) -> Recording | None:
        """Return the recording that answers a call, or None if the app has finished without waiting for it.

        Raise `CallError` if there is no recording and none can be made.
        """
        first_key = call.hash + self.chain
        step = 1 + max(self._steps.copy().values(), default=0)
        key = self._take_key(call, first_key)
        # A call that the app did not wait for has no step of its own, so the case's other calls must tell.
        had_company = any(one.step for one in self.replies.recorded_for(self.request.case))
        waiting = Waiting((step, bool(call.tools), len(call.text), key), had_company)
        with self.order.lock:
            self.order.waiting.append(waiting)
        try:
            recording = self._find(call, key)
            given = restored(self._get(call, first_key) if recording.as_first else recording, call.text)
        except CallError:
            waiting.has_failed = True
            if self.order.wait_for_turn(waiting):
                self.answered.append((call, Reply()))
                raise
            return None
        else:
            waiting.had_company |= bool(recording.step)
            if not self.order.wait_for_turn(waiting):
                return None
            self._steps[recording.request] = recording.step or step
            self.recordings.append(recording)
            self.answered.append((call, given.reply))
            return given
        finally:
            del self._flying[key]

    def _find(self, call: ModelCall, key: str) -> Recording:
        is_recorded = self.replies.has_reply(self.request.case, key, self.request.draw)
        if call.continues_chain and self._has_replayed and not is_recorded:
            # The provider may have forgotten the replayed response, and it belongs to another run.
            self.broken_chain = call.hash
            raise NotRecorded(explain_miss(call.parts, self._unused()))
        self._has_replayed |= is_recorded
        return self._get(call, self.swaps.get(key, key))

    def save_order(self) -> None:
        """Write each call's step into its recording, if the app made calls in parallel and some of them are new.

        A replay is too fast to show which calls were sent together, and they may arrive in any order.
        """
        is_parallel = self._has_overlap or any(one.step for one in self.recordings)
        if is_parallel and any(one.latency_ms is not None for one in self.recordings):
            for recording in self.recordings:
                recording.step = self._steps[recording.request]

    def tool_calls(self) -> tuple[ToolCall, ...]:
        """Return the tool calls of all replies, in the order of the model calls or else of their saved steps."""
        ordered = [(one, reply) for one, (_, reply) in zip(self.recordings, self.answered, strict=True)]
        if any(one.step for one in self.recordings):
            ordered.sort(key=lambda pair: (self._steps[pair[0].request], pair[0].request))
        return tuple(tool for _, reply in ordered for tool in reply.tool_calls)

    def steps(self) -> list[Step]:
        steps = [
            Step(call.parts, reply.text, reply.tool_calls, turn=self.request.turn) for call, reply in self.answered
        ]
        return with_results(steps, [call.results for call, _ in self.answered])

    def _take_key(self, call: ModelCall, first_key: str) -> str:
        with self._lock:
            self._times_sent[first_key] += 1
            if self._times_sent.total() > self.limit:
                raise CallError(f"the command made more than {self.limit:,} model calls for one case")
            repeat = self._times_sent[first_key]
            key = first_key if repeat == 1 else f"{first_key}-{repeat}"  # Each repeat has its own recording.
            twins = {other for other, other_hash in self._flying.copy().items() if other_hash == call.hash}
            if twins:
                self.parallel.setdefault(first_key, set()).update(twins, [key])
            self._has_overlap |= bool(self._flying)
            self._flying[key] = call.hash
            return key

    def _get(self, call: ModelCall, key: str) -> Recording:
        def send(meter: Meter) -> LiveResponse:
            response = call.send(meter)
            time.sleep(max(0, SHORTEST_LIVE_CALL - response.latency_ms / 1000))
            return response

        try:
            return self.replies.get_reply(self.request.case, key, self.request.draw, send)
        except NotRecorded:
            raise NotRecorded(explain_miss(call.parts, self._unused())) from None

    def _unused(self) -> list[Recording]:
        used = {recording.request for recording in self.recordings}
        return [one for one in self.replies.recorded_for(self.request.case) if one.request not in used]
