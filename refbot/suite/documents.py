"""YAML and JSON, with the line of every value and with scalars kept as they were typed."""

import json
from dataclasses import dataclass
from typing import Any

import yaml

from refbot.core.errors import UsageError
from refbot.suite.yaml_builder import MAX_DEPTH, TOO_DEEP, Path, YamlBuilder, parse_scalar
from refbot.wording import code_span


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    lines: dict[Path, int]

    def where(self, *path: str | int) -> str:
        """The file and line of a value, or of the nearest value that holds it."""
        for length in range(len(path), 0, -1):
            if line := self.lines.get(path[:length]):
                return f"{self.name}:{line}"
        return self.name


def parse_yaml(name: str, text: str) -> Document:
    builder = YamlBuilder(name, text)
    try:
        return Document(name, builder.document(), builder.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # the parser reads ahead, and can reach its own limit first
            raise UsageError(f"{name}:{line}: {TOO_DEEP}") from None
        fix = "Indent with spaces, and quote text that holds `: ` or `#`, or starts with a symbol."
        fix = "Put text with backslashes in single quotes." if "escape" in str(error.problem) else fix
        raise UsageError(f"{name}:{line}: this is not valid YAML: {error.problem}. {fix}") from None
    except yaml.YAMLError:
        raise UsageError(f"{name}: the file holds a control character, which YAML forbids. Take it out.") from None


def parse_json(name: str, text: str, line: int = 0) -> Document:
    """`line` is where the text stands in its file, if it is only one line of it."""
    where = f"{name}:{line}" if line else name

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            keys = [key for key, _ in pairs]
            raise UsageError(f"{where}: the key {code_span(max(found, key=keys.count))} is repeated. Keep one.")
        return found

    too_deep = UsageError(f"{where}: {TOO_DEEP}")
    try:
        data = json.loads(text, object_pairs_hook=members, parse_float=parse_scalar, parse_constant=str)
        if "\\ud" in text.lower():
            json.dumps(data, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{name}:{line or error.lineno}: this is not valid JSON at column {error.colno}: {error.msg}. "
            "Look for a stray comma, a comment or a single quote."
        ) from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise UsageError(f"{where}: a number is too long, or a `\\u` escape is half a character. Correct it.") from None
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        level = [v for x in level for v in (x.values() if isinstance(x, dict) else x if isinstance(x, list) else ())]
        if not level:
            return Document(where, data, {})
    raise too_deep
