"""The interface for reading a repository's files, whether they are on disk or in a commit."""

from collections.abc import Mapping
from typing import Protocol

from refbot.core.errors import UsageError

EVERY_SUITE = "**/refbot.yml"  # The suites that a command or a job runs if none is named.
MAX_FILE_BYTES = 100_000_000


Changes = Mapping[str, bytes | None]  # New contents by path. None deletes the file.


class Files(Protocol):
    """Reads a repository's files. Paths are relative to its root, with forward slashes."""

    def read(self, path: str) -> bytes | None:
        """Return the file's content, or None if it does not exist. Raise an error if it exists but cannot be read."""

    def glob(self, pattern: str) -> list[str]:
        """Return the paths of the files that match a glob pattern."""

    def directory(self) -> str:
        """Return a folder on disk that holds these files, so that the user's code can run there."""


def too_large(path: str) -> UsageError:
    """Return the error for a file that is larger than `MAX_FILE_BYTES`."""
    return UsageError(f"{path}: the file exceeds the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")


def matches(path: str, pattern: str) -> bool:
    """Return whether the path matches a glob. `*` stays within one name, `**` spans folders, and both skip dotfiles."""
    if path == pattern or not is_glob(pattern):  # A name may hold brackets.
        return path == pattern
    from wcmatch import glob

    return glob.globmatch(path, pattern, flags=glob.GLOBSTAR | glob.FORCEUNIX)


def is_glob(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")
