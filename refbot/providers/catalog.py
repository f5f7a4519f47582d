"""Builds the provider for a target."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from refbot.core.calls import Provider
from refbot.core.secrets import Secrets
from refbot.core.targets import AnyTarget, EmbeddingTarget, HttpTarget, ModelTarget
from refbot.providers.app.processes import AppFolder
from refbot.providers.embeddings import EmbeddingProvider
from refbot.providers.http import HttpProvider
from refbot.providers.model import ModelProvider
from refbot.providers.transport.connection import Connection
from refbot.suite.spec import Tool


def provider_for(
    spec: AnyTarget,
    tools: Sequence[Tool],
    folder: Callable[[], AppFolder],
    env: Mapping[str, str],
    secrets: Secrets,
    concurrency: int,
) -> Provider:
    """Return a new provider for the target, which the caller must close.

    `folder` gives the suite's folder on disk. It is called only for a target that runs the user's app.
    """
    connect = partial(Connection, env=env, secrets=secrets, concurrency=concurrency)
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

    make_runner = partial(Workers if spec.function or spec.worker else ProcessPerCase, spec, folder())
    return CommandProvider(spec, connect, secrets, concurrency, env, make_runner)
