"""Reads the files that a suite names, by paths relative to the suite file."""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

from refbot.core.errors import UsageError
from refbot.core.fields import as_values
from refbot.core.files import Files
from refbot.core.wording import closest_name, code_span
from refbot.suite.documents import Document, parse_json, parse_yaml
from refbot.suite.user_code import JAVASCRIPT, imported_modules, load_function

logger = logging.getLogger(__name__)


def decode_table(content: bytes) -> tuple[str, str]:
    """Return a table's text, and the name of its encoding."""
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8"


class Folder:
    """The folder of a suite file. It refuses paths outside the repository, and notes each file that is read."""

    def __init__(self, files: Files, suite_path: str) -> None:
        self.files = files
        self.suite_path = suite_path
        self.path = posixpath.dirname(suite_path)
        self.read: set[str] = set()
        self.reading: Literal["settings", "prompts", "cases"] = "settings"  # What the files are now read for.
        self._read_for: dict[str, set[str]] = defaultdict(set)
        self._imports: dict[str, dict[str, str]] = {}
        self.named_at = ""  # the file and line in the suite that names the file being read, for messages

    @property
    def data_files(self) -> frozenset[str]:
        """The files that were read only for prompts or only for cases, and that are not source code."""
        paths = (self._read_for["prompts"] ^ self._read_for["cases"]) - self._read_for["settings"]
        return frozenset(path for path in paths if not path.lower().endswith((".py", *JAVASCRIPT)))

    def locate(self, name: str) -> str:
        """Return the file's path from the repository's root. Raise `UsageError` if it is outside, or in `.git`."""
        path = posixpath.normpath(posixpath.join(self.path, name.replace("\\", "/")))
        if path.startswith(("/", "../")) or path == ".." or ".git" in path.lower().split("/"):
            raise self._mistake(f"{code_span(name)} lies outside the repository's files. Move it inside.")
        return path

    def has(self, name: str) -> bool:
        """Return True if `name`, which may be any text, names a file in the repository."""
        try:
            return self.files.read(self.locate(name)) is not None
        except (UsageError, ValueError):
            return False

    def directory(self) -> str:
        """Return this folder on disk, where the user's code can run."""
        return posixpath.join(self.files.directory(), self.path)

    def bytes(self, name: str) -> bytes:
        """Return the file's content. Raise `UsageError` if it does not exist."""
        path = self.locate(name)
        content = self.files.read(path)
        if content is None:
            near = [
                posixpath.relpath(p, self.path or ".")
                for p in self.files.glob(posixpath.join(posixpath.dirname(path), "*"))
            ]
            closest = closest_name(name, near)
            fix = f"Did you mean {code_span(closest)}?" if closest else "Paths are relative to the suite file."
            raise self._mistake(f"the file {code_span(path)} does not exist. {fix}")
        logger.debug("Read %s (%d bytes)", path, len(content))
        self.read.add(path)
        self._read_for[self.reading].add(path)
        return content

    def text(self, path: str) -> str:
        """Return the file's UTF-8 text, without a byte order mark and with Unix line endings."""
        try:
            text = self.bytes(path).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise UsageError(f"{self.locate(path)}:{line}: the file is not UTF-8. Save it as UTF-8.") from None
        return self._plain(path, text)

    def table(self, path: str) -> str:
        """Return the same for a table, which Excel may also have saved as Windows-1252 or UTF-16."""
        return self._plain(path, decode_table(self.bytes(path))[0])

    def _plain(self, path: str, text: str) -> str:
        if "\0" in text:
            raise UsageError(f"{self.locate(path)}: the file holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def document(self, name: str) -> Document:
        """Parse the file as JSON if its name ends in `.json`, and otherwise as YAML."""
        parse = parse_json if name.lower().endswith(".json") else parse_yaml
        return parse(self.locate(name), self.text(name))

    def data(self, path: str) -> Any:
        """Return the content of a JSON or YAML file as plain values."""
        return as_values(self.document(path).data)

    def function(self, path: str, name: str) -> Callable[..., Any]:
        """Run the Python file at `path`, and return its function `name`."""
        return load_function(self.files.directory(), self.locate(path), self.text(path), name)

    def imports(self, name: str) -> dict[str, str]:
        """Return, by path, the text of the repository's modules that a Python or JavaScript file imports."""
        if name not in self._imports:
            self._imports[name] = imported_modules(self.files, self.locate(name), self.text(name))
            self.read.update(self._imports[name])
            self._read_for["settings"].update(self._imports[name])
        return self._imports[name]

    def matching(self, pattern: str) -> list[str]:
        """Return the files that match a glob, relative to the suite file. Raise `UsageError` if none does."""
        paths = self.files.glob(self.locate(pattern))
        if not paths:
            raise self._mistake(f"no file matches {code_span(pattern)}. Paths are relative to the suite file.")
        return [posixpath.relpath(path, self.path or ".") for path in paths]

    def _mistake(self, message: str) -> UsageError:
        return UsageError(f"{self.named_at}: {message}" if self.named_at else message[0].upper() + message[1:])
