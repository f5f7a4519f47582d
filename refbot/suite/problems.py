"""Collects a suite's mistakes, so that they are all reported at once, each with its file and line."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from refbot.core.errors import UsageError
from refbot.core.fields import RawScalar
from refbot.core.wording import closest_name, code_span, pluralize, suggestion
from refbot.suite.documents import Document
from refbot.suite.yaml_builder import Path

MAX_SHOWN = 40
_MODEL_PARAMETER = re.compile(r"temperature|top_[pk]|max_\w*tokens|seed|stop|response_format|tool_choice")

M = TypeVar("M", bound=BaseModel)


class Problems:
    """The error messages found so far while loading a suite, in order and without repeats."""

    def __init__(self) -> None:
        self.messages: dict[str, None] = {}
        self.warnings: list[str] = []  # These do not stop the suite from loading.

    def add(self, message: str) -> None:
        self.messages[message] = None

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Catch a `UsageError` from the block and add its message, so that loading can go on."""
        try:
            yield
        except UsageError as error:
            self.add(str(error))

    def raise_any(self) -> None:
        """Raise one `UsageError` that lists the problems, if there are any."""
        if not self.messages:
            return
        lines = list(self.messages)[:MAX_SHOWN]
        if len(self.messages) > MAX_SHOWN:
            lines.append(f"… and {pluralize(len(self.messages) - MAX_SHOWN, 'more problem')}.")
        raise UsageError("\n".join(lines))

    def validated(self, model: type[M], data: Any, document: Document, at: Path, also: Sequence[str] = ()) -> M | None:
        """Return `data` as an instance of `model`, or add its mistakes and return None.

        `at` is the path of `data` in `document`. `also` lists valid keys that are read elsewhere, for spelling
        suggestions.
        """
        try:
            return model.model_validate(without_blanks(data))
        except ValidationError as error:
            details = error.errors()
            misspelt = {
                closest_name(str(detail["loc"][-1]), _valid_keys(model, detail, also))
                for detail in details
                if detail["type"] == "extra_forbidden"
            }
            for detail in details:
                if detail["type"] == "missing" and detail["loc"][-1] in misspelt:
                    continue  # the message about the misspelt key already names this one
                path = _path(data, detail["loc"])
                self.add(f"{document.where(*at, *path)}: {_explain(model, detail, (*at, *path), also)}")
            return None


def without_blanks(data: Any) -> Any:
    """Return a mapping without the keys that have no value in the YAML. Any other data is returned unchanged."""
    if not isinstance(data, dict):
        return data
    return {key: value for key, value in data.items() if not (isinstance(value, RawScalar) and not value)}


def _path(data: Any, location: Path) -> Path:
    """Turn the location of a pydantic error into a path in the file, dropping the steps that pydantic adds."""
    path: list[str | int] = []
    for index, step in enumerate(location):
        is_key = isinstance(data, dict) and step in data
        is_index = isinstance(data, list) and step in range(len(data))
        if is_key or is_index:
            data = data[step]
            path.append(step)
        elif index == len(location) - 1 and isinstance(data, dict) and step != data.get("provider"):
            path.append(step)
    return tuple(path)


def _models(annotation: Any) -> list[type[BaseModel]]:
    """Return the pydantic models that appear anywhere in a type annotation."""
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models(argument)]


def _providers(model: type[BaseModel]) -> tuple[str, ...]:
    field = model.model_fields.get("provider")
    return get_args(field.annotation) if field else ()


def _valid_keys(model: type[BaseModel], detail: ErrorDetails, also: Sequence[str]) -> list[str]:
    """Return the keys that are allowed in the mapping where pydantic found an unknown key."""
    models = [model]
    for step in detail["loc"][:-1]:
        tagged = [candidate for candidate in models if step in _providers(candidate)]
        field = models[0].model_fields.get(str(step))
        if tagged:
            models = tagged
        elif field:
            models = _models(field.annotation) or models
    keys = [field.alias or name for name, field in models[0].model_fields.items()]
    return [*keys, *also] if models == [model] else keys


def _explain(model: type[BaseModel], detail: ErrorDetails, path: Path, also: Sequence[str]) -> str:
    """Return a pydantic error as a message that gives the cause and the fix."""
    name = code_span("".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip("."))
    context = detail.get("ctx", {})
    match detail["type"]:
        case "extra_forbidden" if _MODEL_PARAMETER.fullmatch(str(path[-1])):
            return f"unknown key {code_span(path[-1])}. It goes under the target's `params:`."
        case "extra_forbidden":
            fix = suggestion(str(detail["loc"][-1]), _valid_keys(model, detail, also))
            return f"unknown key {code_span(path[-1])}. {fix}"
        case "missing":
            return f"{name} is missing. Add it."
        case "union_tag_not_found":
            return f"{name} has no `provider`. Add one, such as `provider: openai`."
        case "union_tag_invalid":
            providers = context["expected_tags"].replace("'", "").split(", ")
            other = "For a compatible server, use `openai` with a `base_url`."
            return f"unknown provider {code_span(context['tag'])}. {suggestion(context['tag'], providers)} {other}"
        case "value_error":
            return f"{name}: {context['error']}."
        case "string_pattern_mismatch" if "A-Za-z0-9]+" in context["pattern"]:
            return (
                f"{code_span(detail['input'])} cannot be used, because this name becomes a folder's name. "
                f"Use letters from a to z and digits, with `-`, `_` or `.` only between them."
            )
        case "string_pattern_mismatch" if path[-1] == "api_key_env":  # do not quote it: it may be the key
            return f"{name} takes the name of a variable, such as `OPENAI_API_KEY`, and never the key."
        case "string_pattern_mismatch":
            return f"{name} is {code_span(detail['input'])}. Write it like `checks.py:my_check`."
        case "model_type" if path[-1] == "target":
            return "a judge needs a whole `target` of its own, such as `{provider: openai, model: gpt-6-luna}`."
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"{name} must be a set of `key: value` lines, and is {code_span(detail['input'], 40)}."
    return f"{name} is {code_span(detail['input'], 40)}. {detail['msg'].replace('Input', 'It')}."
