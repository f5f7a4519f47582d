"""Compares the model settings in a prompt file with the suite's targets, which are what refbot really sends."""

from collections.abc import Mapping
from typing import Any

from refbot.core.fields import as_values
from refbot.core.targets import ModelTarget
from refbot.suite.spec import SuiteSpec
from refbot.wording import format_names

_OTHER_NAMES = {
    "max_tokens": ("max_completion_tokens", "max_output_tokens"),
    "response_format": ("text", "output_config"),
}


def unsent_settings(path: str, settings: Mapping[str, Any], spec: SuiteSpec) -> list[str]:
    """Return a warning if the prompt file at `path` has settings that none of the suite's models has."""
    targets = [target for target in spec.targets.values() if isinstance(target, ModelTarget)]
    unsent = [
        name
        for name, value in as_values(dict(settings)).items()
        if value is not None and targets and not any(_has(spec, target, name, value) for target in targets)
    ]
    if not unsent:
        return []
    return [
        f"{path}: the suite does not match this file's {format_names(unsent, 10)}. "
        "refbot sends the suite's `model`, `params` and `tools`, so set the same there."
    ]


def _has(spec: SuiteSpec, target: ModelTarget, name: str, value: Any) -> bool:
    if name == "model":  # These files write the vendor before the model, as in `openai/gpt-6-luna`.
        return str(value).rpartition("/")[2].casefold() == target.model.rpartition("/")[2].casefold()
    if name == "tools":
        return bool(spec.tools) or not value
    given = [target.params[key] for key in (name, *_OTHER_NAMES.get(name, ())) if key in target.params]
    return bool(given) if name == "response_format" else value in given
