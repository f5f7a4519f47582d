"""Converts promptfoo's providers into targets, and chooses the models for assertions that ask one."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from refbot.authoring.draft import CannotCarry, Json
from refbot.authoring.ended_models import ENDED, ENDING
from refbot.authoring.promptfoo.code import script_target
from refbot.authoring.promptfoo.services import compatible_target
from refbot.authoring.promptfoo.source import FILE, Source, without_secrets
from refbot.core.secrets import mask_known_keys
from refbot.core.targets import ModelTarget
from refbot.core.wording import code_span

# By the start of the id, longest first.
_KINDS: dict[str, Json] = {
    "openai:responses:": {"provider": "openai-responses"},
    "openai:chat:": {"provider": "openai"},
    "openai:": {"provider": "openai"},
    "anthropic:messages:": {"provider": "anthropic"},
    "anthropic:": {"provider": "anthropic"},
}
# promptfoo sends these the same defaults as OpenAI. The others have APIs or defaults of their own.
_AS_OPENAI = ("openai:", "anthropic:", "openrouter:", "azure", "groq:", "togetherai:", "deepseek:", "litellm:")
_REMEDIES = {
    "bedrock": "Only OpenAI's models are on Bedrock's OpenAI-compatible endpoint. For another, use a gateway.",
    "github": "GitHub Models has closed. Name the model at its own provider.",
    "http": "Write an `http` target for it: see docs/targets.md.",
    "": "If it has an OpenAI-compatible endpoint, add a target for that: see docs/providers.md.",
}
_EMBEDDING = re.compile(r"openai:embeddings?:")
_NO_CHAT = re.compile(
    r"(completion|embeddings?|assistant|image|video|realtime|moderation|live|transcription|agents?|chatkit|audio|rerank|text-|feature-|token-|sentence-|foundry-|voice|responses)\b|codex-|claude-(agent|code)|chat$|responses$"
)
_SETTINGS = {"apiBaseUrl": "base_url", "apiKeyEnvar": "api_key_env"}
_CHAT_PARAMS = {"max_tokens", "seed", "stop", "response_format", "frequency_penalty", "presence_penalty"}
_PARAMS = {
    "openai": _CHAT_PARAMS | {"max_completion_tokens", "reasoning_effort", "verbosity"},
    "openai-responses": {"max_output_tokens", "instructions", "reasoning", "parallel_tool_calls"},
    "anthropic": {"max_tokens", "top_k", "stop_sequences", "thinking"},
}
_REASONING_MODEL = re.compile(r"(.*/)?(o[134]|gpt-5)")
_GPT_6 = re.compile(r"(.*/)?gpt-6")
_NO_TEMPERATURE = re.compile(r"claude-(opus-4-[7-9]|[a-z]+-[5-9])")
_FROM_ENV = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_SECRET_NAME = re.compile(r"key$|token$|secret|password|authorization|cookie", re.IGNORECASE)
_JUDGES = {
    "openai": ("gpt-6-luna", "gpt-5.6-luna", "gpt-5.4-mini"),
    "anthropic": ("claude-haiku-5-5", "claude-haiku-4-5"),
}
_DEFAULT_EMBEDDER = "text-embedding-3-large"  # promptfoo's own choice when it has a key for OpenAI


def spelled_out(provider: Any) -> Json:
    """Return a provider as a mapping with an `id`. promptfoo also allows a bare id, and `{id: settings}`."""
    if isinstance(provider, dict) and "id" not in provider and len(provider) == 1:
        ((name, rest),) = provider.items()
        return (rest if isinstance(rest, dict) else {}) | {"id": name}
    return provider if isinstance(provider, dict) else {"id": provider}


def shown_id(provider: Json) -> str:
    """Return a provider's id as messages show it."""
    return without_secrets(str(provider.get("id")))


def is_embedder(provider: Any) -> bool:
    """Return True if the provider is an embedding model."""
    return "embedding" in str(spelled_out(provider).get("id"))


def tested_target(source: Source, provider: Json) -> Json:
    """Return the target for a provider under test. Raise `CannotCarry` if refbot has none."""
    place, config = shown_id(provider), provider.get("config") or {}
    source.losses.add_unknown(provider, ("id", "label", "config", "transform"), "provider key", place)
    plain = {key: value for key, value in config.items() if _is_plain(key, value)}
    if script := script_target(source, str(provider.get("id")), plain):
        source.losses.add_unknown(config, plain, "setting", place)
        source.losses.add(
            "A script now gets only `vars` as its context, and its model calls must go through refbot: see "
            "docs/targets.md. Give its target a `model`, or `calls_model: false` if it calls none.",
            place,
        )
        return script
    # promptfoo's assertions read a model's `<think>` text too.
    return model_target(source, provider, also=("tools",)) | {"reasoning": "keep"}


def embedding_target(source: Source, provider: Json) -> Json:
    """Return the target for an embedding model. Raise `CannotCarry` if it is not one of OpenAI's kind."""
    name = str(provider.get("id"))
    if not _EMBEDDING.match(name):
        raise CannotCarry(f"Its model {code_span(shown_id(provider))} is not behind OpenAI's Embeddings API.")
    connection, rest = _connection(provider.get("config") or {})
    source.losses.add_unknown(rest, (), "setting", name)
    return {"provider": "openai", "model": _EMBEDDING.sub("", name)} | connection


def model_target(source: Source, provider: Json, also: tuple[str, ...] = ()) -> Json:
    """Return the target for a chat model, or raise `CannotCarry`. `also` lists settings that are read elsewhere."""
    name, place = str(provider.get("id")), shown_id(provider)
    prefix = next((start for start in _KINDS if name.startswith(start)), None)
    named = _KINDS[prefix] | {"model": name.removeprefix(prefix)} if prefix else compatible_target(name)
    if (
        named is None
        or _NO_CHAT.match(name.removeprefix(prefix or "") if prefix else name.partition(":")[2])
        or "{{" in name
    ):
        raise CannotCarry(next(remedy for start, remedy in _REMEDIES.items() if name.startswith(start)))
    config = dict(provider.get("config") or {})
    if name.startswith("azure") and (host := config.pop("apiBaseUrl", None) or config.pop("apiHost", None)):
        config["apiBaseUrl"] = f"https://{str(host).removeprefix('https://').rstrip('/')}/openai/v1"
    connection, rest = _connection(config)
    target: Json = named | connection
    if "api_key_env" in connection:
        target.pop("api_key_command", None)
    if "base_url" not in target and target["model"] in ENDED:
        raise CannotCarry("That model has been retired. Name a current one.")
    if "base_url" not in target and (end := ENDING.get(target["model"])):
        source.losses.add(f"{code_span(target['model'])} retires on {end}. `refbot migrate --to MODEL` tries another.")
    allowed = _PARAMS[target["provider"]] | {"temperature", "top_p", "tool_choice", "passthrough"}
    given = {key: source.loaded(value) for key, value in rest.items() if key in allowed}
    params = {key: value for key, value in given.items() if _is_plain(key, value)}
    source.losses.add_unknown(rest, [*params, *also], "setting", place)
    passed = params.pop("passthrough", {})
    if not name.startswith(_AS_OPENAI):
        source.losses.add(
            "A provider is now called through its OpenAI-compatible API, with that API's defaults.", place
        )
    else:
        params = _as_sent(target, params, source, place)
    if "thinking" in params or name.startswith("openrouter:"):
        source.losses.add("Checks no longer read the reasoning that a provider returns beside its answer.", place)
    if params | passed:
        target["params"] = params | passed
    try:
        ModelTarget.model_validate(target)
    except ValidationError as error:
        first = error.errors()[0]
        raise CannotCarry(f"Its {code_span('.'.join(map(str, first['loc'])) or 'config')} is not valid here.") from None
    return target


def _connection(config: Json) -> tuple[Json, Json]:
    """Return a target's address, key variable and headers, and the settings that are left."""
    connection: Json = {}
    rest: Json = {}
    for key, value in config.items():
        text = _FROM_ENV.sub(r"${\1}", str(value))
        if key in _SETTINGS and _is_plain(key, text) and text == without_secrets(text):
            connection[_SETTINGS[key]] = text
        elif key == "apiKey" and (variable := _FROM_ENV.fullmatch(str(value))):
            connection["api_key_env"] = variable[1]
        elif key == "headers":
            for header, typed in value.items():
                filled = _FROM_ENV.sub(r"${\1}", str(typed))
                if _is_plain("" if "${" in filled else header, filled):
                    connection.setdefault("headers", {})[header] = filled
                else:
                    rest[f"headers.{header}"] = typed
        else:
            rest[key] = value
    if "api_key_env" not in connection and "apiKeyEnvar" in rest:
        raise CannotCarry("Its `apiKeyEnvar` is not the name of a variable.")
    if "apiBaseUrl" in rest or "apiHost" in rest:  # Without its address, the calls would go to another provider.
        raise CannotCarry("Its address cannot be copied. Add a target with a `base_url`: see docs/providers.md.")
    return connection, rest


def _is_plain(key: str, value: Any) -> bool:
    """Return True if a setting can be copied, because it holds no secret, no template and no file's name."""
    if isinstance(value, dict):
        return all(_is_plain(name, item) for name, item in value.items())
    if isinstance(value, list):
        return all(_is_plain(key, item) for item in value)
    if not isinstance(value, str):
        return True
    return not (_SECRET_NAME.search(key) or "{{" in value or value.startswith(FILE) or mask_known_keys(value) != value)


def _as_sent(target: Json, params: Json, source: Source, place: str) -> Json:
    """Return the parameters that promptfoo sends. It has defaults of its own, and drops what a model would refuse."""
    limit = "max_output_tokens" if target["provider"] == "openai-responses" else "max_tokens"
    defaults, dropped = {"temperature": 0, limit: 1024}, set()
    if target["provider"] == "anthropic":
        if "thinking" in params:
            defaults[limit] = 2048
        if params.keys() & {"thinking", "top_p"} or _NO_TEMPERATURE.match(target["model"]):
            dropped = {"temperature"}
    elif _GPT_6.match(target["model"]):
        if "max_tokens" in params:
            params = {"max_completion_tokens": params["max_tokens"]} | {
                k: params[k] for k in params if k != "max_tokens"
            }
        effort = params.get("reasoning_effort") or (params.get("reasoning") or {}).get("effort")
        defaults, dropped = ({"temperature": 0}, set()) if effort == "none" else ({}, {"temperature", "top_p"})
    elif _REASONING_MODEL.match(target["model"]):
        defaults, dropped = {}, {"temperature", "max_tokens"}
    else:
        dropped = {"max_completion_tokens", "verbosity"}
    source.losses.add_unknown([key for key in params if key in dropped], (), "unused setting", place)
    return {key: value for key, value in (defaults | params).items() if key not in dropped}


def _of_kind(configured: Any, kind: str) -> Any:
    """Return the grader of one kind. A configuration may name one for `text` and another for `embedding`."""
    if isinstance(configured, dict) and "id" not in configured and configured.keys() & {"text", "embedding"}:
        return configured.get(kind)
    return configured if configured and is_embedder(configured) == (kind == "embedding") else None


def judge(source: Source, configured: Any, targets: Iterable[Json]) -> Json:
    """Return the configured grader as a target, or else a model that is not under test."""
    tested = [target for target in targets if "model" in target]
    models = {target["model"].rpartition("/")[2] for target in tested}
    if grader := _of_kind(source.loaded(configured), "text"):
        provider = spelled_out(grader)
        source.losses.add_unknown(provider, ("id", "label", "config"), "grader key", shown_id(provider))
        try:
            target = model_target(source, provider)
        except CannotCarry as reason:
            source.losses.add(f"The grader {code_span(shown_id(provider))} was left out. {reason}")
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
        return embedding_target(source, spelled_out(grader))
    source.losses.add(f"No embedding model is configured, so `similar` now uses {code_span(_DEFAULT_EMBEDDER)}.")
    return {"provider": "openai", "model": _DEFAULT_EMBEDDER}
