"""YAML and JSON, with the line of every value and with scalars kept as they were typed."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

import yaml

from refbot.core.errors import UsageError
from refbot.core.fields import RawScalar
from refbot.wording import code_span

MAX_DEPTH = 50
MAX_ALIASED_VALUES = 1_000_000
LINES_TO_DEPTH = 4

Path = tuple[str | int, ...]

_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them."
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"[-+]?(?:\d{1,30}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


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


def _scalar(text: str) -> Any:
    """By YAML 1.2, where `no` and `12:30` are text. A value that would be spelled differently keeps both forms."""
    value: Any
    if text.lower() in _WORDS:
        value = _WORDS[text.lower()]
    elif _NUMBER.fullmatch(text) and math.isfinite(float(text)):
        value = int(text) if text.lstrip("+-").isdigit() else float(text)
    else:
        return text
    return value if json.dumps(value) == text else RawScalar(text, value)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    """Builds values from the parser's events. PyYAML's own builder reads YAML 1.1 and has no limits."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.events = yaml.parse(text, _Parser)
        self.lines: dict[Path, int] = {}
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its depth
        self.size = self.aliased = self.deepest = 0

    def mistake(self, event: Any, message: str) -> UsageError:
        return UsageError(f"{self.name}:{_line(event)}: {message}")

    def document(self) -> Any:
        values = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.value(event, ())) != "":
                values.append(value)
                if len(values) > 1:
                    raise self.mistake(event, "a second document starts here. Take out the `---`.")
        return values[0] if values else None

    def value(self, event: Any, path: Path) -> Any:
        if len(path) <= LINES_TO_DEPTH:
            self.lines.setdefault(path, _line(event))
        size, outer, self.deepest = self.size, self.deepest, len(path)
        self.size += 1
        if isinstance(event, yaml.AliasEvent):
            value = self.alias(event)
        elif isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _scalar(event.value)
        elif len(path) < MAX_DEPTH:
            value = (
                self.items(path)
                if isinstance(event, yaml.SequenceStartEvent)
                else self.members(path, bool(event.flow_style))
            )
        else:
            self.deepest = MAX_DEPTH + 1
        if self.deepest > MAX_DEPTH:
            raise self.mistake(event, _TOO_DEEP)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = (value, self.size - size, self.deepest - len(path))
        self.deepest = max(outer, self.deepest)
        return value

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise self.mistake(
                event, f"{code_span('*' + event.anchor)} names no finished anchor. If it is text, quote it."
            )
        value, size, depth = self.anchors[event.anchor]
        self.size += size
        self.aliased += size
        self.deepest += depth
        if self.aliased > MAX_ALIASED_VALUES:
            raise self.mistake(event, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values. Use fewer.")
        return value

    def items(self, path: Path) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.value(event, (*path, len(items))))
        return items

    def members(self, path: Path, braced: bool) -> dict[str, Any]:
        members: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.mistake(event, 'a key must be text. If this is a template, quote it: "{{ name }}".')
            if event.value in members:
                raise self.mistake(event, f"the key {code_span(event.value)} is repeated. Keep one.")
            if len(path) < LINES_TO_DEPTH:
                self.lines[(*path, event.value)] = _line(event)
            value = self.value(next(self.events), (*path, event.value))
            if braced and isinstance(value, RawScalar) and not value:  # the rest of a value that a comma cut short
                fix = "Quote text that holds a comma, write 0.8 for 0,8, and put a space after each colon."
                raise self.mistake(event, f"{code_span(event.value)} is read as a key with no value. {fix}")
            sources = value if isinstance(value, list) else [value]
            if event.value == "<<" and all(isinstance(source, dict) for source in sources):
                merged = {key: item for source in reversed(sources) for key, item in source.items()} | merged
            else:
                members[event.value] = value
        return merged | members


def parse_yaml(name: str, text: str) -> Document:
    builder = _Builder(name, text)
    try:
        return Document(name, builder.document(), builder.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # the parser reads ahead, and can reach its own limit first
            raise UsageError(f"{name}:{line}: {_TOO_DEEP}") from None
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

    too_deep = UsageError(f"{where}: {_TOO_DEEP}")
    try:
        data = json.loads(text, object_pairs_hook=members, parse_float=_scalar, parse_constant=str)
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
