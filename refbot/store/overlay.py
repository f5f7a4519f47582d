"""A revision's files with some of them replaced, without writing to the revision itself."""

import shutil
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from refbot.core.files import Files
from refbot.store.disk import DiskFiles

# Installed packages can be huge. They are linked into the copy when a program is about to run in it.
_SKIPPED = (".git", ".refbot", "__pycache__", ".venv", "venv", "node_modules")


class OverlayFiles(Struct, frozen=True, dict=True):
    files: Files
    replaced: Mapping[str, str]
    on_disk: bool = False  # A program will read the replaced files, so they need a folder of their own.

    def read(self, path: str) -> bytes | None:
        return self.replaced[path].encode() if path in self.replaced else self.files.read(path)

    def glob(self, pattern: str) -> list[str]:
        return self.files.glob(pattern)

    def directory(self) -> str:
        return self._copy.name if self.on_disk else self.files.directory()

    @cached_property
    def _copy(self) -> "tempfile.TemporaryDirectory[str]":
        copy, source = tempfile.TemporaryDirectory(prefix="refbot-", ignore_cleanup_errors=True), self.files.directory()
        shutil.copytree(source, copy.name, symlinks=True, ignore=shutil.ignore_patterns(*_SKIPPED), dirs_exist_ok=True)
        for path, text in self.replaced.items():
            Path(copy.name, path).unlink(missing_ok=True)  # It may be a link to the user's own file.
            DiskFiles(Path(copy.name)).write(path, text.encode())
        return copy
