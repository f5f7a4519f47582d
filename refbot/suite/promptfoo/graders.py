"""Chooses the models for the assertions that ask one."""

from collections.abc import Iterable
from typing import Any

from refbot.suite.importing.result import CannotCarry, Json
from refbot.suite.promptfoo import providers
from refbot.suite.promptfoo.source import Source
from refbot.wording import code_span

_JUDGES = {"openai": ("gpt-4.1", "gpt-4o", "gpt-5"), "anthropic": ("claude-sonnet-4-5", "claude-opus-4-5")}
_DEFAULT_EMBEDDER = "text-embedding-3-large"  # promptfoo's own choice when it has a key for OpenAI


def _of_kind(configured: Any, kind: str) -> Any:
    """Return the grader of one kind. A configuration may name one for `text` and another for `embedding`."""
    if isinstance(configured, dict) and "id" not in configured and configured.keys() & {"text", "embedding"}:
        return configured.get(kind)
    return configured if configured and providers.is_embedder(configured) == (kind == "embedding") else None


def judge(source: Source, configured: Any, targets: Iterable[Json]) -> Json:
    """Return the configured grader as a target, or else a model that is not under test."""
    tested = [target for target in targets if "model" in target]
    models = {target["model"].rpartition("/")[2] for target in tested}
    if grader := _of_kind(source.loaded(configured), "text"):
        provider = providers.spelled_out(grader)
        source.losses.add_unknown(provider, ("id", "label", "config"), "grader key", providers.shown_id(provider))
        try:
            target = providers.model_target(source, provider)
        except CannotCarry as reason:
            source.losses.add(f"The grader {code_span(providers.shown_id(provider))} was left out. {reason}")
        else:
            if target["model"].rpartition("/")[2] in models:
                source.losses.add(f"{code_span(target['model'])} judges its own replies, as it did in promptfoo.")
            return target
    only_anthropic = {target["provider"] for target in tested} == {"anthropic"}
    for vendor in ("anthropic", "openai") if only_anthropic else ("openai", "anthropic"):
        for model in _JUDGES[vendor]:
            if not any(name == model or name.startswith(f"{model}-20") for name in models):
                source.losses.add(f"No grader was carried over, so the judge is {code_span(model)}. You can change it.")
                return {"provider": vendor, "model": model}
    raise CannotCarry("It has no grader. Name a model that is not under test in `options.provider`.")


def embedder(source: Source, configured: Any) -> Json:
    """Return the configured embedding model as a target, or else promptfoo's default."""
    if grader := _of_kind(source.loaded(configured), "embedding"):
        return providers.embedding_target(source, providers.spelled_out(grader))
    source.losses.add(f"No embedding model is configured, so `similar` now uses {code_span(_DEFAULT_EMBEDDER)}.")
    return {"provider": "openai", "model": _DEFAULT_EMBEDDER}
