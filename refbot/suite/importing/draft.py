"""Holds the files of a new suite in memory, so that it can be validated before anything is written."""

import json
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from refbot.core.files import Files, matches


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
