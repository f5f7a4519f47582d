"""The `command` provider: the user's app always runs, and only its model calls are recorded and replayed."""

import re
from collections.abc import Callable

from refbot.core.calls import ReplySource, Request, TargetOutput, fingerprint
from refbot.core.errors import CallError
from refbot.core.records.replies import Reply
from refbot.core.secrets import Secrets
from refbot.core.targets import CommandTarget
from refbot.core.text import digest
from refbot.providers.app.proxy import CaseCalls, ModelProxy
from refbot.providers.app.runner import AppRunner
from refbot.providers.base import BaseProvider, unanswered
from refbot.providers.transport.connection import Connection

# An app may make several model calls at once for one case.
PROXY_THREADS_PER_CASE = 4


class CommandProvider(BaseProvider):
    """Answers a case by running the user's app. `make_runner` is given the proxy that the app must call."""

    runs_code = True

    def __init__(
        self,
        spec: CommandTarget,
        connection: Connection,
        secrets: Secrets,
        concurrency: int,
        make_runner: Callable[[ModelProxy], AppRunner],
    ) -> None:
        super().__init__(spec, connection)
        self._secrets = secrets
        self._proxy = ModelProxy(connection, self.cost, spec.ignore, PROXY_THREADS_PER_CASE * concurrency)
        self._runner = make_runner(self._proxy)

    def answer(self, request: Request, replies: ReplySource) -> TargetOutput:
        """Run the app on one case, and return its output with the model calls that it made."""
        calls = CaseCalls(request, replies)
        try:
            output = self._runner.run(request.for_application(), calls)
        except CallError as error:
            calls.errors.append(CallError(self._secrets.mask(str(error))))
        recordings, prompts = tuple(calls.recordings), tuple(calls.system_prompts)
        # A failed model call fails the case, even if the app carried on without it.
        if calls.errors:
            return unanswered(calls.errors[0], recordings, prompts)
        tool_calls = tuple(tool for recording in recordings for tool in recording.reply.tool_calls)
        reply = Reply(self._secrets.mask(output.text).removesuffix("\n"), tool_calls, "stop")
        # The fingerprint covers only the model calls. If it stays the same and the score falls, the app's code did it.
        model_calls = sorted((recording.request, fingerprint(recording.reply)) for recording in recordings)
        reply_hash = digest(model_calls, 8) if model_calls else fingerprint(reply)
        # Dates, times and ids differ in every run, so words with a digit in them are left out.
        ignored = frozenset(re.sub(r"\S*\d\S*", "", text) for text in calls.ignored)
        return TargetOutput(
            reply, recordings, reply_hash, system_prompts=prompts, latency_ms=output.latency_ms, ignored=ignored
        )

    def close(self) -> None:
        self._runner.close()
        super().close()
        self._proxy.close()
