"""Converts promptfoo's providers into targets."""

import re
from typing import Any

from refbot.core.fields import as_values
from refbot.wording import code_span

Json = dict[str, Any]
# By the start of the id, longest first.
_KINDS: dict[str, Json] = {
    "openai:responses:": {"provider": "openai-responses"},
    "openai:chat:": {"provider": "openai"},
    "openai:": {"provider": "openai"},
    "anthropic:messages:": {"provider": "anthropic"},
    "anthropic:": {"provider": "anthropic"},
    "ollama:chat:": {"provider": "openai", "base_url": "http://localhost:11434/v1"},
    "ollama:": {"provider": "openai", "base_url": "http://localhost:11434/v1"},
    "openrouter:": {
        "provider": "openai",
        "base_url": "https://openrouter.ai/api/v1",
        "api_key_env": "OPENROUTER_API_KEY",
    },
    "google:": {
        "provider": "openai",
        "base_url": "https://generativelanguage.googleapis.com/v1beta/openai",
        "api_key_env": "GOOGLE_API_KEY",
    },
}
_NO_CHAT = re.compile(r"(completion|embeddings?|assistant|image|realtime|moderation|live|agents?):")
_SETTINGS = {"apiBaseUrl": "base_url", "apiKeyEnvar": "api_key_env", "headers": "headers"}
_PARAM = re.compile(
    r"temperature|top_[pk]|max_(completion_|output_)?tokens|seed|stop(_sequences)?|response_format|tool_choice"
    r"|(frequency|presence)_penalty|reasoning(_effort)?|thinking|parallel_tool_calls|verbosity|instructions"
)
_FROM_ENV = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")


def _with_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_variables(item) for key, item in value.items()}
    return _FROM_ENV.sub(r"${\1}", value) if isinstance(value, str) else value


def spelled_out(provider: Any) -> Json:
    """Return a provider as a mapping with an `id`. promptfoo also allows a bare id, and `{id: settings}`."""
    if isinstance(provider, dict) and "id" not in provider and len(provider) == 1:
        ((name, rest),) = provider.items()
        return (rest if isinstance(rest, dict) else {}) | {"id": name}
    return provider if isinstance(provider, dict) else {"id": provider}


def target(provider: Json, left: list[str]) -> Json | None:
    """Return the target for a provider, or None if refbot has none. What cannot be converted is appended to `left`."""
    name = str(provider.get("id"))
    prefix = next((start for start in _KINDS if name.startswith(start)), None)
    if prefix is None or _NO_CHAT.match(name.removeprefix(prefix)):
        left.append(f"the provider {code_span(name)}")
        return None
    converted: Json = _KINDS[prefix] | {"model": name.removeprefix(prefix)}
    config = as_values(provider.get("config"))
    for key, value in config.items() if isinstance(config, dict) else ():
        if key in _SETTINGS:
            converted[_SETTINGS[key]] = _with_variables(value)
        elif key == "apiKey" and (variable := _FROM_ENV.fullmatch(str(value))):
            converted["api_key_env"] = variable[1]
        elif key == "passthrough" and isinstance(value, dict):
            converted.setdefault("params", {}).update(value)
        elif _PARAM.fullmatch(key) and not str(value).startswith("file://"):
            converted.setdefault("params", {})[key] = value
        elif key != "tools":
            left.append(f"the setting {code_span(key)} of {code_span(name)}")
    left += [f"{code_span(key)} of {code_span(name)}" for key in provider if key not in ("id", "label", "config")]
    return converted
