"""Reads the tools that one case brings."""

from typing import Any

from pydantic import ValidationError

from refbot.core.errors import UsageError
from refbot.suite.documents import parse_yaml
from refbot.suite.spec import Tool
from refbot.wording import code_span

_DEFINING_KEYS = ("description", "parameters", "input_schema")


def read_case_tools(place: str, value: Any) -> tuple[Tool, ...] | None:
    """Return the tools that a case's `tools` defines, or None if it holds something else, such as expected calls."""
    if type(value) is str and value.startswith("[") and any(key in value for key in _DEFINING_KEYS):
        value = parse_yaml(f"{place}, in the cell", value).data
    if not (isinstance(value, list) and value and all(map(_is_definition, value))):
        return None
    try:
        return tuple(map(Tool.model_validate, value))
    except ValidationError as error:
        key = next(iter(error.errors()[0]["loc"]), "name")
        raise UsageError(
            f"{place}: a tool of this case is wrong at {code_span(key)}. "
            "Give each tool a `name`, a `description` and its `parameters`."
        ) from None


def _is_definition(item: Any) -> bool:
    tool = item.get("function", item) if isinstance(item, dict) else None
    return isinstance(tool, dict) and "arguments" not in tool and any(key in tool for key in _DEFINING_KEYS)
