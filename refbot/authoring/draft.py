"""Holds the parts and files of a new suite in memory, so that it can be validated before it is written."""

import json
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from refbot.core.errors import UsageError
from refbot.core.files import Files, matches
from refbot.core.secrets import mask_known_keys
from refbot.core.templates import Template
from refbot.core.wording import code_span, format_names
from refbot.suite.documents import Document
from refbot.suite.folder import Folder
from refbot.suite.problems import Problems
from refbot.suite.rules import RuleReader

Json = dict[str, Any]
_PLACE = "check"


class CannotCarry(Exception):
    """One part of a file has no equivalent in refbot. The message is a sentence that says why, or what to do."""


@dataclass
class Losses:
    """Sentences about what was left out or changed, each with the places that it concerns."""

    _places: dict[str, dict[str, None]] = field(default_factory=dict)

    def add(self, sentence: str, place: str = "") -> None:
        places = self._places.setdefault(sentence, {})
        if place:
            places[place] = None

    def add_unknown(self, keys: Iterable[str], known: Collection[str], kind: str, place: str = "") -> None:
        """Name each of `keys` that is not `known`. `kind` says what such a key is, such as "option"."""
        for key in keys:
            if key not in known:
                self.add(f"The {kind} {code_span(key)} was left out.", place)

    def sentences(self) -> list[str]:
        """Return each sentence once, followed by its first few places."""
        return [
            mask_known_keys(f"{sentence} See {format_names(list(places), 3)}." if places else sentence)
            for sentence, places in self._places.items()
        ]


class Imported(Struct, frozen=True):
    name: str
    prompts: list[str]  # Each is a file's name, and gets a suite of its own.
    settings: Json  # the suite's other keys
    cases: list[Json]
    losses: Losses


def unique(name: str, taken: Collection[str] | Mapping[str, Any]) -> str:
    """Return the name, with a number after it if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


@dataclass
class Draft:
    """The repository's files, together with new ones that are not written yet."""

    files: Files
    suite_path: str
    new: dict[str, str] = field(default_factory=dict)  # by their paths in the repository

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.suite_path)

    def add(self, name: str, text: str) -> str:
        """Put a file beside the suite under a name that is free, and return that name."""
        while self._is_taken(path := posixpath.join(self.folder, name)):
            if self.new.get(path) == text:
                return name
            name = f"refbot-{name}"
        self.new[path] = text
        return name

    def _is_taken(self, path: str) -> bool:
        on_disk = Path(self.files.directory(), path)
        return path in self.new or path == self.suite_path or on_disk.exists() or on_disk.is_symlink()

    def relative(self, path: str) -> str:
        """Return the name by which the suite refers to a file of the repository."""
        return posixpath.relpath(path, self.folder or ".")

    def read(self, path: str) -> bytes | None:
        return self.new[path].encode() if path in self.new else self.files.read(path)

    def glob(self, pattern: str) -> list[str]:
        return sorted([*self.files.glob(pattern), *(path for path in self.new if matches(path, pattern))])

    def content_ids(self) -> Mapping[str, str]:
        return self.files.content_ids()

    def directory(self) -> str:
        return self.files.directory()


class _Dumper(yaml.SafeDumper):
    pass


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if re.search("[\x85\u2028\u2029]", text):  # Only the older YAML 1.1 takes these for line ends.
        style = '"'
    elif "\n" in text:
        style = "|"
    elif re.fullmatch(r"[-+]?\.?\d\S*", text):  # PyYAML would leave `1e3` bare, which is a number in YAML 1.2.
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(data: Any) -> str:
    """Return the data as YAML."""
    # Through JSON, so that PyYAML writes no anchors for what is shared.
    return yaml.dump(json.loads(json.dumps(data)), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def literal(text: str) -> str:
    """Return a template that gives exactly this text."""
    return with_line_end(re.sub(r"\{(?=[{%#])", "{{ '{' }}", text))


def with_line_end(source: str) -> str:
    """Return the template with an empty comment after its last line end, which Jinja would otherwise drop."""
    return source + "{##}" if source.endswith("\n") and "{" in source else source


def without_place(error: UsageError) -> str:
    """Return the first message of an error, without the file and line at its start, as a sentence."""
    message = str(error).partition("\n")[0].partition(": ")[2] or str(error)
    return message[0].upper() + message[1:]


@dataclass
class CheckTrial:
    """Loads checks as a suite does, so that one that would not be valid can be left out by itself."""

    draft: Draft
    tools: Json
    _templates: dict[str, list[Template]] = field(default_factory=dict)  # by the check, as JSON

    def verify(self, check: Json, variables: Json) -> None:
        """Raise `CannotCarry` unless the check is valid for a case with these variables."""
        key = json.dumps(check)
        try:
            if key not in self._templates:
                rules = RuleReader(Folder(self.draft, self.draft.suite_path), Problems(), "strict", self.tools)
                loaded = rules.checks([check], "check", Document(_PLACE, [check], {}), ("checks",))
                rules.problems.raise_any()
                self._templates[key] = rules.templates[loaded[0].rule.name]
            for template in self._templates[key]:
                template.verify(variables)
        except UsageError as error:
            raise CannotCarry(without_place(error)) from None


def share_checks(cases: list[Json], losses: Losses) -> list[Json]:
    """Take the checks that every case has out of the cases, and return them. A case with no check gets one."""
    shared = [check for check in cases[0]["checks"] if all(check in case["checks"] for case in cases)]
    for case in cases:
        own = [check for check in case.pop("checks") if check not in shared]
        if not (own or shared):
            own = [{"name": "answers", "type": "length", "min": 1}]
            losses.add("A case that has no check now only has to get some text as its answer.", case["id"])
        if own:
            case["checks"] = _with_unique_names(own)
    return _with_unique_names(shared)


def _with_unique_names(checks: list[Json]) -> list[Json]:
    taken: set[str] = set()
    named = []
    for check in checks:
        name = unique(check.get("name") or check["type"], taken)
        taken.add(name)
        named.append(check | {"name": name} if "name" in check else check)
    return named
