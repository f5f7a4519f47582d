"""Parses YAML and JSON files, keeping line numbers for messages and keeping scalars as they were typed."""

import json
import re
from collections import Counter
from typing import Any

import yaml
from msgspec import Struct

from refbot.core.errors import UsageError
from refbot.core.wording import code_span
from refbot.suite.yaml_builder import MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY, Path, YamlBuilder, parse_scalar

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


class Document(Struct, frozen=True):
    """A parsed file. `lines` gives the line number of each value by its path, and is empty for JSON."""

    name: str
    data: Any
    lines: dict[Path, int]

    def where(self, *path: str | int) -> str:
        """Return "file:line" for the value at `path` or its nearest parent, or the file's name if no line is known."""
        for length in range(len(path), 0, -1):
            if line := self.lines.get(path[:length]):
                return f"{self.name}:{line}"
        return self.name


def parse_yaml(name: str, text: str) -> Document:
    """Parse the text of the YAML file `name`. Raise `UsageError`, with the line and a fix, if it is invalid."""
    builder = YamlBuilder(name, text)
    try:
        return Document(name, builder.document(), builder.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # the parser reads ahead, and can reach its own limit first
            raise UsageError(f"{name}:{line}: {TOO_DEEP}") from None
        if "escape" in str(error.problem):
            fix = "Put text with backslashes in single quotes."
        else:
            fix = "Indent with spaces, and quote text that holds `: ` or `#`, or starts with a symbol."
        raise UsageError(f"{name}:{line}: this is not valid YAML: {error.problem}. {fix}") from None
    except yaml.YAMLError:
        raise UsageError(f"{name}: the file holds a control character, which YAML forbids. Take it out.") from None


def parse_json(name: str, text: str, line: int = 0) -> Document:
    """Parse the text of the JSON file `name`, or raise `UsageError`. For a line of a JSONL file, pass its `line`."""
    where = f"{name}:{line}" if line else name

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            ((repeated, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise UsageError(f"{where}: the key {code_span(repeated)} is repeated. Keep one.")
        return found

    refuse_too_many_values(where, text)
    too_deep = UsageError(f"{where}: {TOO_DEEP}")
    try:
        data = json.loads(text, object_pairs_hook=members, parse_float=parse_scalar, parse_constant=str)
        if "\\ud" in text.lower():
            json.dumps(data, ensure_ascii=False).encode()  # raises ValueError on half of a surrogate pair
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{name}:{line or error.lineno}: this is not valid JSON at column {error.colno}: {error.msg}. "
            "Look for a stray comma, a comment or a single quote."
        ) from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise UsageError(
            f"{where}: a number is too long, or a `\\u` escape lacks the other half of its surrogate pair. Correct it."
        ) from None
    if _is_too_deep(data):
        raise too_deep
    return Document(where, data, {})


def refuse_too_many_values(where: str, json_text: str) -> None:
    """Raise an error for JSON whose values would take gigabytes once they are parsed."""
    if sum(map(json_text.count, ",[")) > MAX_VALUES and sum(map(_STRING.sub("", json_text).count, ",[")) > MAX_VALUES:
        raise UsageError(f"{where}: {TOO_MANY}")


def _is_too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        children: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                children += value.values()
            elif isinstance(value, list):
                children += value
        if not children:
            return False
        level = children
    return True


def is_json_lines(text: str) -> bool:
    """Return True if the text of a `.json` case file has one case on each line, rather than a list of cases."""
    first, _, rest = text.lstrip("\ufeff").strip().partition("\n")
    if not (first.startswith("{") and first.rstrip().endswith("}")):
        return False
    try:
        record = json.loads(first)
    except (ValueError, RecursionError):
        return False
    return bool(rest) or not any(isinstance(value, list) for value in record.values())
