"""Builds values from PyYAML's parser events, by YAML 1.2 and with limits on depth and aliases."""

import json
import math
import re
from typing import Any

import yaml

from refbot.core.errors import UsageError
from refbot.core.fields import RawScalar
from refbot.core.wording import code_span

MAX_DEPTH = 50
MAX_VALUES = 3_000_000  # in one document, or one line of JSONL
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 100_000_000
LINES_TO_DEPTH = 4

Path = tuple[str | int, ...]

TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them."
TOO_MANY = f"this exceeds the limit of {MAX_VALUES:,} values in one piece. Split it, or save it as JSONL."
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"[-+]?(?:\d{1,30}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def parse_scalar(text: str) -> Any:
    """Return the value of an unquoted scalar by YAML 1.2, in which `no` and `12:30` are text.

    If JSON would write the value differently, as with `1.10`, return a `RawScalar` that keeps the text too.
    """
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


class YamlBuilder:
    """Builds one file's value and notes its line numbers. PyYAML's own builder reads YAML 1.1 and has no limits."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.events = yaml.parse(text, _Parser)
        self.lines: dict[Path, int] = {}
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}  # the value, its size, characters and depth
        self.size = self.aliased = self.deepest = 0
        self.characters = self.aliased_characters = 0

    def mistake(self, event: Any, message: str) -> UsageError:
        """Return a `UsageError` whose message starts with the event's file and line."""
        return UsageError(f"{self.name}:{_line(event)}: {message}")

    def document(self) -> Any:
        """Return the value of the file's only document, or None if the file is empty."""
        values = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.value(event, ())) != "":
                values.append(value)
                if len(values) > 1:
                    raise self.mistake(event, "a second document starts here. Take out the `---`.")
        return values[0] if values else None

    def value(self, event: Any, path: Path) -> Any:
        """Build the value that starts at `event` and lies at `path` in the document."""
        if len(path) <= LINES_TO_DEPTH:
            self.lines.setdefault(path, _line(event))
        size, outer, self.deepest = self.size, self.deepest, len(path)
        characters = self.characters
        self.size += 1
        if self.size - self.aliased > MAX_VALUES:
            raise self.mistake(event, TOO_MANY)
        if isinstance(event, yaml.AliasEvent):
            value = self.alias(event)
        elif isinstance(event, yaml.ScalarEvent):
            self.characters += len(event.value)
            value = event.value if event.style or event.tag else parse_scalar(event.value)
        elif len(path) >= MAX_DEPTH:
            raise self.mistake(event, TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.items(path)
        else:
            value = self.members(path, bool(event.flow_style))
        if self.deepest > MAX_DEPTH:
            raise self.mistake(event, TOO_DEEP)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = (
                value,
                self.size - size,
                self.characters - characters,
                self.deepest - len(path),
            )
        self.deepest = max(outer, self.deepest)
        return value

    def alias(self, event: Any) -> Any:
        """Return the value that an `*alias` refers to, and count it towards the limits on size and depth."""
        if event.anchor not in self.anchors:
            raise self.mistake(
                event,
                f"{code_span('*' + event.anchor)} is read as a YAML alias, "
                f"but no complete anchor of that name comes before it. If it is text, quote it.",
            )
        value, size, characters, depth = self.anchors[event.anchor]
        self.size += size
        self.aliased += size
        self.characters += characters
        self.aliased_characters += characters
        self.deepest += depth
        if self.aliased_characters > MAX_ALIASED_CHARACTERS:
            raise self.mistake(event, f"aliases expand to more than {MAX_ALIASED_CHARACTERS:,} characters. Use fewer.")
        if self.aliased > MAX_ALIASED_VALUES:
            raise self.mistake(event, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values. Use fewer.")
        return value

    def items(self, path: Path) -> list[Any]:
        """Build a list from the events up to its end."""
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.value(event, (*path, len(items))))
        return items

    def members(self, path: Path, braced: bool) -> dict[str, Any]:
        """Build a mapping from the events up to its end, applying `<<` merges. `braced` means it is written in `{}`."""
        members: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.mistake(event, 'a key must be text. If this is a template, quote it: "{{ name }}".')
            if event.value in members:
                raise self.mistake(event, f"the key {code_span(event.value)} is repeated. Keep one.")
            self.characters += len(event.value)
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
