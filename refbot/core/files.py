"""A repository's files, whether on disk or in a commit."""

from typing import Protocol

MAX_FILE_BYTES = 100_000_000


class Files(Protocol):
    """Paths are relative to the repository's root, with forward slashes."""

    def read(self, path: str) -> bytes | None:
        """The content, or None if there is no such file. A file that cannot be read is an error."""

    def glob(self, pattern: str) -> list[str]: ...

    def directory(self) -> str:
        """A folder on disk that holds these files, for code that has to run."""
