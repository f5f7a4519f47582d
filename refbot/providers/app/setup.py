"""Runs an app's `setup`, whose model calls go through the proxy and are recorded like a case's."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from refbot.core.calls import SETUP, LiveResponse, ReplySource, Request
from refbot.core.errors import CallError
from refbot.core.personal_data import PersonalData
from refbot.core.records.replies import Recording
from refbot.core.targets import CommandTarget
from refbot.providers.app.case_calls import CaseCalls
from refbot.providers.app.processes import AppFolder, app_environment, proxy_variables
from refbot.providers.app.proxy import ModelProxy
from refbot.providers.app.streamed import Log, run_streamed

SETUP_SECONDS = 3600
MAX_SETUP_CALLS = 20_000


@dataclass
class AppSetup:
    spec: CommandTarget
    folder: AppFolder
    env: Mapping[str, str]
    proxy: ModelProxy
    log: Log
    _built_from: list[Recording] | None = None  # The replies that it had when it last succeeded.
    _error: CallError | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def is_built_from(self, replies: ReplySource) -> bool:
        """Return True if these replies would build what is there. Those that a live run lacks are copied into it."""

        def is_same(used: Recording) -> bool:
            copy = LiveResponse(used.reply, 0, lambda _: 0.0, used.raw, used.parts, used.from_request)
            return replies.get_reply(SETUP, used.request, 0, lambda _: copy).raw == used.raw

        with suppress(CallError):
            return self._built_from is not None and all(map(is_same, self._built_from))
        return False

    def run(self, personal: PersonalData, replies: ReplySource) -> CallError | None:
        """Run the setup, and return the error if it or one of its model calls fails."""
        self._built_from = None
        calls = CaseCalls(Request(SETUP, 0, [], {}, personal), replies, limit=MAX_SETUP_CALLS)
        with self.proxy.address() as address:
            address.calls = calls
            env = app_environment(self.spec, self.env) | dict(self.folder.env) | proxy_variables(self.spec, address.url)
            try:
                if failure := run_streamed(self.spec.setup, self.folder.path, env, SETUP_SECONDS, self.log):
                    calls.errors.append(CallError(f"`setup` {failure}"))
            except CallError as error:
                calls.errors.append(error)
        calls.order.is_over = True
        if calls.errors:
            return calls.errors[0]
        self._built_from = calls.recordings
        return None

    def run_once(self, personal: PersonalData, replies: ReplySource) -> CallError | None:
        """Run the setup if there is one and it has not run yet. Return its error."""
        with self._lock:
            if self.spec.setup and self._built_from is None and self._error is None:
                self._error = self.run(personal, replies)
        return self._error
