"""Builds one provider for each model or application, and keeps it until the command ends."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from refbot.core.calls import Provider
from refbot.core.personal_data import PersonalData
from refbot.core.secrets import Secrets
from refbot.core.targets import CalledTarget, CommandTarget, EmbeddingTarget, HttpTarget, ModelTarget, TestsTarget
from refbot.providers.app.processes import AppFolder
from refbot.providers.http import HttpProvider
from refbot.providers.model import EmbeddingProvider, ModelProvider
from refbot.providers.transport.connection import Connection
from refbot.providers.transport.tokens import TokenSource
from refbot.suite.model import Suite, Target
from refbot.suite.spec import Tool

if TYPE_CHECKING:
    from refbot.providers.test_command.command import SideCommand

DEFAULT_CONCURRENCY = 8
Log = Callable[[str], None]


def provider_for(
    spec: CalledTarget,
    tools: Sequence[Tool],
    folder: Callable[[], AppFolder],
    env: Mapping[str, str],
    secrets: Secrets,
    concurrency: int,
    log: Log,
    connect: Callable[[CalledTarget], Connection],
) -> Provider:
    """Return a new provider for the target, which the caller must close.

    `folder` gives the suite's folder on disk. It is called only for a target that runs the user's app.
    """
    if isinstance(spec, EmbeddingTarget):
        return EmbeddingProvider(spec, connect(spec))
    if isinstance(spec, ModelTarget):
        return ModelProvider(spec, connect(spec), tools)
    if isinstance(spec, HttpTarget):
        return HttpProvider(spec, connect(spec))
    # These are imported here so that a suite without an app starts quickly.
    from refbot.providers.app.process_per_case import ProcessPerCase
    from refbot.providers.app.provider import CommandProvider
    from refbot.providers.app.workers import Workers

    make_runner = Workers if spec.function or spec.worker else ProcessPerCase
    return CommandProvider(spec, connect, secrets, concurrency, env, folder(), make_runner, log)


class ProviderPool:
    """Targets and judges with equal settings share a provider, and so its connections and its rate limit."""

    def __init__(
        self,
        env: Mapping[str, str],
        secrets: Secrets,
        concurrency: int | None,
        folder_of: Callable[[Suite], AppFolder],
        personal_data: Callable[[Suite], PersonalData],
        log_for: Callable[[Target], Log],
    ) -> None:
        self._log_for, self.mask = log_for, secrets.mask
        self._commands: dict[tuple[str, str], SideCommand] = {}
        self._env, self._secrets, self._concurrency = env, secrets, concurrency
        self._folder_of, self.personal_data = folder_of, personal_data
        self._providers: dict[tuple[str, ...], Provider] = {}
        # A lookup by value is too slow for every call. The spec is kept so that its id is not reused.
        self._by_id: dict[int, tuple[CalledTarget, Provider]] = {}
        self._lock = threading.Lock()
        self._token_source = cache(partial(TokenSource, env=env, secrets=secrets))

    def connect(self, spec: CalledTarget) -> Connection:
        """Return a new connection to this provider, which the caller must close."""
        return Connection(spec, self._env, self._secrets, self.concurrency(spec), self._token_source)

    def concurrency(self, spec: CalledTarget) -> int:
        """Return how many calls to this provider may be in flight."""
        return self._concurrency or spec.concurrency or DEFAULT_CONCURRENCY

    def get(self, target: Target, spec: CalledTarget) -> Provider:
        """Return the provider for `spec`, which is the target's own or that of one of its judges."""
        with self._lock:
            if id(spec) not in self._by_id:
                self._by_id[id(spec)] = spec, self._by_value(target, spec)
            return self._by_id[id(spec)][1]

    def _by_value(self, target: Target, spec: CalledTarget) -> Provider:
        suite = target.suite
        tools = suite.spec.tools if spec is target.spec else []
        folder = suite.directory() if isinstance(spec, CommandTarget) else ""
        if any(check.rule.type == "program" for check in suite.checks_by_name.values()):
            self._folder_of(suite)  # This links the installed packages into another commit's files.
        key = (type(spec).__name__, spec.model_dump_json(), folder, *(tool.model_dump_json() for tool in tools))
        if key not in self._providers:
            concurrency = self.concurrency(spec)
            self._providers[key] = provider_for(
                spec,
                tools,
                partial(self._folder_of, suite),
                self._env,
                self._secrets,
                concurrency,
                self._log_for(target),
                self.connect,
            )
        return self._providers[key]

    def test_command(self, target: Target, spec: TestsTarget) -> "SideCommand":
        """Return the command that runs the tests in this version of the target's files."""
        from refbot.providers.test_command.command import SideCommand

        command = SideCommand(spec, partial(self._folder_of, target.suite), self._env, self._log_for(target))
        return self._commands.setdefault((target.suite.path, target.address), command)

    def why_unavailable(self, target: Target) -> str | None:
        """Return why the target or one of its judges cannot be called, or None if all can."""
        if isinstance(target.spec, TestsTarget):
            return self.test_command(target, target.spec).unavailable() or None
        reasons = (self.get(target, spec).unavailable() for spec in (target.spec, *target.suite.judges.values()))
        return next(filter(None, reasons), None)

    def close(self) -> None:
        self._by_id.clear()
        while self._providers:
            self._providers.popitem()[1].close()
