"""Builds the provider for a target."""

from collections.abc import Callable, Mapping, Sequence

from refbot.core.calls import Provider
from refbot.core.secrets import Secrets
from refbot.core.targets import AnyTarget, HttpTarget, ModelTarget
from refbot.providers.command import CommandProvider
from refbot.providers.connection import Connection
from refbot.providers.http import HttpProvider
from refbot.providers.model import ModelProvider
from refbot.suite.spec import Tool


def provider_for(
    spec: AnyTarget,
    tools: Sequence[Tool],
    folder: Callable[[], str],
    env: Mapping[str, str],
    secrets: Secrets,
    concurrency: int,
) -> Provider:
    connection = Connection(spec, env, secrets, concurrency)
    if isinstance(spec, ModelTarget):
        return ModelProvider(spec, connection, tools)
    if isinstance(spec, HttpTarget):
        return HttpProvider(spec, connection)
    return CommandProvider(spec, connection, folder(), env, secrets, concurrency)
