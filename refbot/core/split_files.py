"""Splits a stored file that is too large for GitHub into parts, and joins the parts again.

The file itself then holds one line, with the number of parts and a hash of the whole.
"""

import hashlib
import re
from collections.abc import Callable

from refbot.core.errors import RefbotError
from refbot.core.files import MAX_FILE_BYTES

SPLIT_FORMAT = 3
PART_BYTES = 50_000_000  # GitHub warns about a larger file.
MAX_PARTS = 40
_INDEX = re.compile(rb'\{"format":%d,"parts":(\d{1,2}),"hash":"(\w+)"\}\s*' % SPLIT_FORMAT)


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
