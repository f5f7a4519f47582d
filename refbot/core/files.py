"""A repository's files, whether on disk or in a commit."""

from fnmatch import fnmatchcase
from typing import Protocol

from refbot.core.errors import UsageError

MAX_FILE_BYTES = 100_000_000


class Files(Protocol):
    """Paths are relative to the repository's root, with forward slashes."""

    def read(self, path: str) -> bytes | None:
        """The content, or None if there is no such file. A file that cannot be read is an error."""

    def glob(self, pattern: str) -> list[str]: ...

    def directory(self) -> str:
        """A folder on disk that holds these files, for code that has to run."""


def too_large(path: str) -> UsageError:
    return UsageError(f"{path}: the file passes the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")


def matches(path: str, pattern: str) -> bool:
    """As a shell's glob does: `*` stays within a name, `**` spans folders, and neither takes hidden ones."""

    def fits(names: list[str], parts: list[str]) -> bool:
        if not names or not parts:
            return not names and not parts
        hidden = names[0].startswith(".")
        if parts[0] == "**":
            return fits(names, parts[1:] or ["*"]) or (not hidden and fits(names[1:], parts))
        return hidden <= parts[0].startswith(".") and fnmatchcase(names[0], parts[0]) and fits(names[1:], parts[1:])

    return path == pattern or fits(path.split("/"), pattern.split("/"))
