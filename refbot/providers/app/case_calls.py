"""Gives one case's model calls their recordings, and collects them."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from refbot.core.calls import Call, LiveResponse, Meter, ReplySource, Request
from refbot.core.errors import CallError, NotRecorded
from refbot.core.records.replies import Recording, ToolCall
from refbot.providers.app.misses import explain_miss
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


@dataclass
class CaseCalls:
    """The model calls that the app makes in one attempt at one case."""

    request: Request
    replies: ReplySource
    chain: str = ""  # Added to every request's hash when the case is recorded afresh.
    swaps: Mapping[str, str] = field(default_factory=dict)  # Requests that get another request's reply.
    limit: int = MAX_CALLS_PER_CASE
    recordings: list[Recording] = field(default_factory=list)
    system_prompts: list[str] = field(default_factory=list)
    requests: list[dict[str, str]] = field(default_factory=list)  # The parts of each request.
    ignored: list[str] = field(default_factory=list)  # The texts that `ignore` matched.
    errors: list[CallError] = field(default_factory=list)
    broken_chain: str = ""  # The hash of an unrecorded request that continues from a replayed response.
    parallel: dict[str, set[str]] = field(default_factory=dict)  # The identical requests that were in flight together.
    _flying: dict[str, str] = field(default_factory=dict)  # The hash of each request in flight, by its key.
    _times_sent: Counter[str] = field(default_factory=Counter)
    _steps: dict[str, int] = field(default_factory=dict)  # The step of each answered request, by its key.
    _tool_calls: dict[str, tuple[ToolCall, ...]] = field(default_factory=dict)  # What the app was given, by key.
    _has_overlap: bool = False
    _has_replayed: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def in_flight(self) -> bool:
        return bool(self._flying)

    def respond(self, call: ModelCall) -> Recording:
        """Return the recording that answers a call. Raise `CallError` if there is none and none can be made."""
        case, draw, first_key = self.request.case, self.request.draw, call.hash + self.chain
        step = 1 + max(self._steps.copy().values(), default=0)
        key = self._take_key(call, first_key)
        try:
            is_recorded = self.replies.has_reply(case, key, draw)
            if call.continues_chain and self._has_replayed and not is_recorded:
                # The provider may have forgotten the replayed response, and it belongs to another run.
                self.broken_chain = call.hash
                raise NotRecorded(explain_miss(call.parts, self._unused()))
            self._has_replayed |= is_recorded
            recording = self._get(call, self.swaps.get(key, key))
            given = restored(self._get(call, first_key) if recording.as_first else recording, call.text)
            self._steps[recording.request] = recording.step or step
            self._tool_calls[recording.request] = given.reply.tool_calls
            self.recordings.append(recording)
            return given
        finally:
            del self._flying[key]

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
        ordered = self.recordings
        if any(one.step for one in ordered):
            ordered = sorted(ordered, key=lambda one: (self._steps[one.request], one.request))
        return tuple(tool for one in ordered for tool in self._tool_calls[one.request])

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
            self.requests.append(call.parts)
            if call.system_prompt:
                self.system_prompts.append(call.system_prompt)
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
