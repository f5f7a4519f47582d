"""The `command` provider: the user's app always runs, and only its model calls are recorded."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.calls import Call, LiveResponse, Meter, ReplySource, Request, TargetOutput, fingerprint
from refbot.core.errors import NOT_RECORDED, CallError, NotRecorded
from refbot.core.personal_data import PersonalData
from refbot.core.records.replies import REFUSED, Recording, Reply, Usage, total_usage
from refbot.core.secrets import Secrets
from refbot.core.targets import CalledTarget, CommandTarget
from refbot.core.text import digest
from refbot.providers.apis.dialect import error_text
from refbot.providers.app.case_calls import CaseCalls
from refbot.providers.app.direct_calls import DirectCallGuard
from refbot.providers.app.processes import AppFolder
from refbot.providers.app.proxy import ModelProxy
from refbot.providers.app.setup import AppSetup
from refbot.providers.app.streamed import Log
from refbot.providers.base import BaseProvider, unanswered
from refbot.providers.stand_ins import with_stand_ins
from refbot.providers.transport.connection import Connection
from refbot.providers.transport.endpoint import provider_addresses

# An app may make several model calls at once for one case.
PROXY_THREADS_PER_CASE = 4
MAX_FRESH_STARTS = 3
ORDER_TRIALS = 5
WENT_ROUND = (
    "the app called {host} directly, so that call would not be recorded or replayed. Let every client read its "
    "address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or name the variable that it reads under `variables`"
)


class AppOutput(Struct, frozen=True):
    """What the app answered for one case, and how long it took."""

    text: str
    latency_ms: int


class AppRunner(Protocol):
    """Runs the app on one case at a time, from several threads at once."""

    def run(self, case_input: dict[str, Any], calls: CaseCalls) -> AppOutput:
        """Give the app one case's input and return its answer. Raise `CallError` if the app fails.

        The runner tells the app the proxy's address, and has the proxy add the app's model calls to `calls`.
        """

    def close(self) -> None:
        """Stop everything that the runner started. Cases that are still running fail."""


class CommandProvider(BaseProvider):
    """Answers a case by running the user's app."""

    spec: CommandTarget

    def __init__(
        self,
        spec: CommandTarget,
        connect: Callable[[CalledTarget], Connection],
        secrets: Secrets,
        concurrency: int,
        env: Mapping[str, str],
        folder: AppFolder,
        make_runner: Callable[[CommandTarget, AppFolder, Mapping[str, str], ModelProxy], AppRunner],
        log: Log,
    ) -> None:
        super().__init__(spec, connect(spec))
        self.runs_code = spec.replay
        self._secrets, self._calls_model = secrets, spec.calls_model
        self._upstreams = {name: BaseProvider(one, connect(one)) for name, one in spec.upstream_targets().items()}
        self._upstreams[""] = BaseProvider(spec, self.connection)
        self._proxy = ModelProxy(self._upstreams, spec.ignore, secrets.mask, PROXY_THREADS_PER_CASE * concurrency)
        self._guard = DirectCallGuard(provider_addresses(spec, env) if spec.calls_model else set(), env)
        env = {**env, **self._guard.variables}
        self._make_runner = partial(make_runner, spec, folder, env, self._proxy)
        self._runner, self._setup = self._make_runner(), AppSetup(spec, folder, env, self._proxy, log)

    def set_up(self, personal: PersonalData, replies: ReplySource) -> CallError | None:
        if not (self.spec.setup and self.spec.replay) or self._setup.is_built_from(replies):
            return None
        self.restart()  # A worker may hold what the last setup built.
        return self._setup.run(personal, replies)

    def restart(self) -> None:
        self._runner.close()
        self._runner = self._make_runner()

    def unavailable(self) -> str:
        reasons = (upstream.unavailable() for upstream in self._upstreams.values() if self._calls_model)
        return next(filter(None, reasons), "")

    def cost(self, reply: Reply) -> float | None:
        if reply.finish == REFUSED:
            return 0.0
        return self._proxy.upstream_of_model.get(reply.model, self._upstreams[""]).cost(reply)

    def answer(self, request: Request, replies: ReplySource) -> TargetOutput:
        """Run the app on one case, and return its output with the model calls that it made."""
        if not self.spec.replay:
            return self._stored_answer(request, replies)
        calls = CaseCalls(request, replies)
        output = self._attempt(calls)
        for _ in range(0 if request.turn else MAX_FRESH_STARTS):  # A turn that is repeated could reach the app's state.
            if calls.broken_chain:  # The new hashes follow from the request that missed, so a replay finds them too.
                first_error, calls = calls.errors[0], CaseCalls(request, replies, f"~{calls.broken_chain[:8]}")
                output = self._attempt(calls)
                if calls.errors and isinstance(calls.errors[0], NotRecorded):
                    calls.errors.insert(0, first_error)
        calls.save_order()
        if output and not (calls.errors or request.turn) and self._depends_on_order(calls, output):
            for recording in calls.recordings:
                recording.as_first = any(recording.request in keys - {first} for first, keys in calls.parallel.items())
            calls = CaseCalls(request, replies, calls.chain)
            output = self._attempt(calls)
        return self._as_output(calls, output)

    def _stored_answer(self, request: Request, replies: ReplySource) -> TargetOutput:
        """Return the app's answer as one reply. The app runs only if none is stored, and its own calls are not kept."""

        def call(meter: Meter) -> LiveResponse:
            calls = CaseCalls(request, _LiveReplies(meter))
            if error := self._setup.run_once(request.personal, calls.replies):
                raise error
            output = self._as_output(calls, self._attempt(calls))
            if output.error:
                raise calls.errors[0]
            usage = total_usage([one.reply.usage or Usage() for one in output.calls])
            reply = replace(output.reply, usage=usage, model=next((one.reply.model for one in output.calls), ""))
            return with_stand_ins(LiveResponse(reply, output.latency_ms or 0, self.cost), request.personal)

        try:
            key = digest([self.spec.model, request.for_application()])
            recording = replies.get_reply(request.case, key, request.draw, call)
        except CallError as error:
            return unanswered(error)
        return TargetOutput(recording.reply, (recording,), fingerprint(recording.reply))

    def _attempt(self, calls: CaseCalls) -> AppOutput | None:
        try:
            return self._runner.run(calls.request.for_application(), calls)
        except CallError as error:
            refusal = next((one.raw for one in calls.recordings if one.reply.finish == REFUSED), None)
            cause = f"the provider answered {refusal.status}: {error_text(refusal.body)}. Then " if refusal else ""
            calls.errors.append(CallError(self._secrets.mask(f"{cause}{error}")))
            return None
        finally:
            with calls.order.lock:
                calls.order.is_over = True

    def _depends_on_order(self, calls: CaseCalls, output: AppOutput) -> bool:
        """Return True if the app's result depends on which of its identical, parallel calls gets which reply.

        No replay can repeat that order. This is tried only when the replies are new, and makes no call.
        """
        by_key = {recording.request: recording for recording in calls.recordings}
        groups = [
            sorted(keys)
            for keys in calls.parallel.values()
            if len({fingerprint(by_key[key].reply) for key in keys}) > 1
            if any(by_key[key].latency_ms is not None for key in keys) and not any(by_key[key].as_first for key in keys)
        ]
        for trial in range(1, ORDER_TRIALS + 1) if groups else ():
            swaps = {
                key: keys[(n * (-1) ** trial + trial // 2 + 1) % len(keys)]
                for keys in groups
                for n, key in enumerate(keys)
            }
            again = CaseCalls(calls.request, _OwnReplies(by_key), calls.chain, swaps)
            other = self._attempt(again)
            if other is None or again.errors or other.text != output.text:
                return True
        return False

    def _as_output(self, calls: CaseCalls, output: AppOutput | None) -> TargetOutput:
        recordings, prompts = (
            tuple(calls.recordings),
            tuple(call.system_prompt for call, _ in calls.answered if call.system_prompt),
        )
        tools = {name: text for call, _ in calls.answered for name, text in call.tools.items()}
        requests = [call.parts for call, _ in calls.answered]
        if self._guard.refused:
            calls.errors.insert(0, CallError(WENT_ROUND.format(host=self._guard.refused)))
        # A failed model call fails the case, even if the app carried on without it.
        if calls.errors or output is None:
            return replace(unanswered(calls.errors[0], recordings, prompts), requests=requests, tools=tools)
        reply = Reply(self._secrets.mask(output.text).removesuffix("\n"), calls.tool_calls(), "stop")
        # The fingerprint covers only the model calls. If it stays the same and the score falls, the app's code did it.
        model_calls = sorted((recording.request, fingerprint(recording.reply)) for recording in recordings)
        reply_hash = digest(model_calls, 8) if model_calls else fingerprint(reply)
        # Dates, times and ids differ in every run, so words with a digit in them are left out.
        ignored = frozenset(re.sub(r"\S*\d\S*", "", text) for text in calls.ignored)
        return TargetOutput(
            reply,
            recordings,
            reply_hash,
            system_prompts=prompts,
            latency_ms=output.latency_ms,
            ignored=ignored,
            requests=requests,
            steps=calls.steps(),
            tools=tools,
        )

    def close(self) -> None:
        self._runner.close()
        for upstream in self._upstreams.values():
            upstream.close()
        self._proxy.close()
        self._guard.close()


class _OwnReplies(Struct, frozen=True):
    """A source of the replies that one case has already had, and of no others."""

    by_key: Mapping[str, Recording]

    def get_reply(self, case: str, request: str, draw: int, call: Call) -> Recording:
        if request not in self.by_key:
            raise NotRecorded(NOT_RECORDED)
        return self.by_key[request]

    def has_reply(self, case: str, request: str, draw: int) -> bool:
        return request in self.by_key

    def recorded_for(self, case: str) -> list[Recording]:
        return []


class _LiveReplies(Struct, frozen=True):
    """A source that makes every call, and keeps none."""

    meter: Meter

    def get_reply(self, case: str, request: str, draw: int, call: Call) -> Recording:
        made = call(self.meter)
        return Recording(case, request, draw, made.reply, made.raw, from_request=made.from_request)

    def has_reply(self, case: str, request: str, draw: int) -> bool:
        return False

    def recorded_for(self, case: str) -> list[Recording]:
        return []
