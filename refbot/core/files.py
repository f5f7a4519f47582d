"""Reads a repository's files through one interface, and splits those that are too large for GitHub.

The file itself then holds one line, with the number of parts and a hash of the whole.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from refbot.core.errors import RefbotError, UsageError

EVERY_SUITE = "**/refbot.yml"  # The suites that a command or a job runs if none is named.
MAX_FILE_BYTES = 100_000_000
MAX_CELLS = 20_000_000  # in one table or sheet


Changes = Mapping[str, bytes | None]  # New contents by path. None deletes the file.
SPLIT_FORMAT = 3
PART_BYTES = 50_000_000  # GitHub warns about a larger file.
MAX_PARTS = 40
_INDEX = re.compile(rb'\{"format":%d,"parts":(\d{1,2}),"hash":"(\w+)"\}\s*' % SPLIT_FORMAT)


class Files(Protocol):
    """Reads a repository's files. Paths are relative to its root, with forward slashes."""

    def read(self, path: str) -> bytes | None:
        """Return the file's content, or None if it does not exist. Raise an error if it exists but cannot be read."""

    def glob(self, pattern: str) -> list[str]:
        """Return the paths of the files that match a glob pattern."""

    def content_ids(self) -> Mapping[str, str]:
        """Return the id that git gives each file's content, by path. Files that git ignores are left out."""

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


def part_path(path: str, number: int) -> str:
    return f"{path}.part{number}"


def split_file(path: str, content: bytes | None, exists: Callable[[str], bool]) -> dict[str, bytes | None]:
    """Return the changes that write or delete a file, with the parts that it needs and without those it does not."""
    parts: list[bytes] = []
    if content is not None and len(content) > MAX_FILE_BYTES:
        if len(content) > MAX_PARTS * PART_BYTES:
            limit = MAX_PARTS * PART_BYTES // 10**9
            raise RefbotError(f"{path}: it would exceed the limit of {limit} GB. Split the suite, or lower `samples`.")
        parts = [content[start : start + PART_BYTES] for start in range(0, len(content), PART_BYTES)]
        content = f'{{"format":{SPLIT_FORMAT},"parts":{len(parts)},"hash":"{_hash(content)}"}}\n'.encode()
    changes: dict[str, bytes | None] = {part_path(path, n): part for n, part in enumerate(parts, 1)}
    changes[path] = content
    number = len(parts) + 1
    while exists(part_path(path, number)):
        changes[part_path(path, number)] = None
        number += 1
    return changes


def join_file(path: str, content: bytes | None, read: Callable[[str], bytes | None]) -> bytes | None:
    """Return a file's whole content. `content` is what the file itself holds, and `read` reads one of its parts."""
    index = _INDEX.fullmatch(content) if content else None
    if index is None:
        return content
    count = min(int(index[1]), MAX_PARTS)
    whole = b"".join(read(part_path(path, number)) or b"" for number in range(1, count + 1))
    if _hash(whole) != index[2].decode():
        raise RefbotError(
            f"{path}: one of its {count} parts, such as {part_path(path, 1)}, is missing or was changed. "
            "Restore them with git, or delete the file and its parts and make it again."
        )
    return whole


def _hash(content: bytes) -> str:
    """Return a hash that stays the same when git changes the line endings."""
    return hashlib.sha256(content.replace(b"\r", b"")).hexdigest()[:16]


def content_id(content: bytes) -> str:
    """Return the id that git gives this content."""
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def matching(paths: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Return the paths that one of the globs matches, or that lie in a folder that it matches. Dotfiles count too."""
    from wcmatch import glob

    inside = [pattern.rstrip("/") + ending for pattern in patterns for ending in ("", "/**")]
    return glob.globfilter(list(paths), inside, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX)
