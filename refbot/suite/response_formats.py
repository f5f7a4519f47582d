"""Reads the schema file that a target names as its `response_format`."""

from typing import Any

from refbot.core.errors import UsageError
from refbot.core.targets import ModelTarget
from refbot.suite.documents import Document
from refbot.suite.folder import Folder
from refbot.suite.problems import Problems
from refbot.suite.spec import SuiteSpec


def with_response_formats(spec: SuiteSpec, document: Document, folder: Folder, problems: Problems) -> SuiteSpec:
    """Return the settings with each `response_format: schema.json` replaced by what the API takes."""
    targets = dict(spec.targets)
    for name, target in spec.targets.items():
        if not isinstance(target, ModelTarget) or target.api != "openai":
            continue
        file = target.params.get("response_format")
        if isinstance(file, str) and file.lower().endswith(".json"):
            folder.named_at = document.where("targets", name, "params", "response_format")
            with problems.noted():
                params = target.params | {"response_format": _read_format(folder, file)}
                targets[name] = target.model_copy(update={"params": params})
    return spec.model_copy(update={"targets": targets})


def _read_format(folder: Folder, file: str) -> dict[str, Any]:
    data = folder.data(file)
    if not isinstance(data, dict):
        raise UsageError(f"{folder.locate(file)}: a `response_format` is a JSON object. Write a JSON Schema there.")
    if data.get("type") in ("json_schema", "json_object", "text"):
        return data
    named = data if {"name", "schema"} <= data.keys() else {"name": "response", "schema": data}
    return {"type": "json_schema", "json_schema": named}
