"""Merges the files of shared settings that a suite `extends` into the suite."""

from typing import Any

from refbot.core.errors import UsageError
from refbot.core.fields import listed
from refbot.core.wording import code_span
from refbot.suite.documents import Document
from refbot.suite.folder import Folder
from refbot.suite.problems import without_blanks
from refbot.suite.yaml_builder import Path

RULE_KEYS = ("contracts", "checks", "aggregates")
_MERGED_BY_KEY = ("targets", "vars", "environment", "promotion")
_NOT_SHARED = ("name", "cases", "extends")


class MergedDocument(Document, frozen=True):
    """A suite with its shared settings. It knows the file and the line that each value came from."""

    sources: dict[Path, tuple[Document, Path]]
    shared_files: tuple[str, ...]

    def where(self, *path: str | int) -> str:
        for length in (2, 1):
            if source := self.sources.get(path[:length]):
                return source[0].where(*source[1], *path[length:])
        return self.name


def with_shared_settings(suite: Document, folder: Folder) -> MergedDocument:
    """Return the suite with the settings of each file that it extends. Later files win, and the suite wins over all."""
    folder.named_at = suite.where("extends")
    shared = [_read_shared(folder, name) for name in listed(without_blanks(suite.data).get("extends", []))]
    merged = MergedDocument(suite.name, {}, suite.lines, {}, tuple(document.name for document in shared))
    for document in (*shared, suite):
        for key, value in without_blanks(document.data).items():
            if key != "extends":
                _merge(merged, document, key, value)
    return merged


def _read_shared(folder: Folder, name: Any) -> Document:
    if not isinstance(name, str):
        raise UsageError(f"{folder.named_at}: `extends` takes the name of a file, or a list of names.")
    document = folder.document(name)
    if not isinstance(document.data, dict):
        raise UsageError(f"{document.name}: shared settings are `key: value` lines, as in a suite. Write them so.")
    for key in _NOT_SHARED:
        if key in document.data:
            raise UsageError(f"{document.where(key)}: {code_span(key)} cannot be shared. Move it to the suite.")
    return document


def _merge(merged: MergedDocument, document: Document, key: str, value: Any) -> None:
    present = merged.data.get(key)
    merged.sources[(key,)] = document, (key,)
    if key in _MERGED_BY_KEY and isinstance(value, dict):
        merged.data[key] = (present if isinstance(present, dict) else {}) | value
        merged.sources.update({(key, name): (document, (key, name)) for name in value})
    elif key in RULE_KEYS and isinstance(value, list):
        rules = merged.data[key] = present if isinstance(present, list) else []
        inherited = {_name_of(rule): index for index, rule in enumerate(rules) if _name_of(rule)}
        for index, rule in enumerate(value):
            position = inherited.pop(_name_of(rule), len(rules))
            rules[position : position + 1] = [rule]
            merged.sources[key, position] = document, (key, index)
    else:
        merged.data[key] = value


def _name_of(rule: Any) -> str:
    return str(rule.get("name") or "") if isinstance(rule, dict) else ""
