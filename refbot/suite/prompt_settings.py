"""Applies the model and the parameters that a prompt file names, because they are what production sends."""

from collections.abc import Mapping
from typing import Any

from refbot.core.targets import ModelTarget
from refbot.suite.spec import SuiteSpec

FILE_ENDINGS = (".prompty", ".prompt", ".prompt.yml", ".prompt.yaml")
_OTHER_NAMES = {
    "max_tokens": ("max_completion_tokens", "max_output_tokens"),
    "response_format": ("text", "output_config"),
}
_ONLY_COMPARED = ("model", "tools", "response_format")  # Each file format has its own way of writing the last two.


def same_model(one: str, other: str) -> bool:
    """Return True if two names are one model's. Some are written with the vendor first, as in `openai/gpt-6-luna`."""
    return one.rpartition("/")[2].casefold() == other.rpartition("/")[2].casefold()


def with_file_settings(spec: SuiteSpec, settings: Mapping[str, Any]) -> SuiteSpec:
    """Return the suite with the file's model where a target names none, and its parameters for that model."""
    targets = {
        name: _with_settings(target, settings) if isinstance(target, ModelTarget) else target
        for name, target in spec.targets.items()
    }
    return spec.model_copy(update={"targets": targets}) if settings else spec


def _with_settings(target: ModelTarget, settings: Mapping[str, Any]) -> ModelTarget:
    named = str(settings.get("model", ""))
    if named and target.model and not same_model(named, target.model):
        return target
    params = {
        "max_output_tokens" if (name, target.provider) == ("max_tokens", "openai-responses") else name: value
        for name, value in settings.items()
        if name not in _ONLY_COMPARED and not _given(target, name)
        if name != "top_k" or target.provider == "anthropic"  # OpenAI's APIs refuse it.
    }
    model = target.model or (named if "openrouter" in (target.base_url or "") else named.rpartition("/")[2])
    return target.model_copy(update={"model": model, "params": params | target.params})


def find_overridden(spec: SuiteSpec, settings: Mapping[str, Any]) -> frozenset[str]:
    """Return the file's settings that none of the suite's models is sent."""
    targets = [target for target in spec.targets.values() if isinstance(target, ModelTarget)]
    return frozenset(
        name
        for name, value in settings.items()
        if targets and not any(_sends(spec, one, name, value) for one in targets)
    )


def _given(target: ModelTarget, name: str) -> list[Any]:
    return [target.params[key] for key in (name, *_OTHER_NAMES.get(name, ())) if key in target.params]


def _sends(spec: SuiteSpec, target: ModelTarget, name: str, value: Any) -> bool:
    if name == "model":
        return same_model(str(value), target.model)
    if name == "tools":
        return bool(spec.tools) or not value
    return bool(_given(target, name)) if name == "response_format" else value in _given(target, name)
