"""Decodes stored files, checks their format version, and explains why one cannot be read."""

from typing import TypeVar

import msgspec

from refbot.core.errors import RefbotError
from refbot.core.records.reference import FORMAT
from refbot.core.wording import code_span

T = TypeVar("T")
BOM = b"\xef\xbb\xbf"


class CorruptFileError(RefbotError):
    """A stored file exists, but is damaged or has a merge conflict."""


class Versioned(msgspec.Struct):
    format: int


def refuse_lfs_pointer(content: bytes, path: str) -> None:
    """Raise an error if a file holds only Git LFS's pointer to its content."""
    if content.startswith(b"version https://git-lfs.github.com/spec/"):
        raise RefbotError(
            f"{path}: this is a Git LFS pointer, and not the file itself. Fetch it with `git lfs pull`, or with "
            "`lfs: true` on `actions/checkout`. refbot reads the base branch without LFS, so take `.refbot` out of "
            "LFS with `git lfs untrack` and `git add --renormalize .`."
        )


def decode(content: bytes, shape: type[T], path: str, fix: str, newest: int = FORMAT) -> T:
    """Decode a stored file as `shape`. If the file is damaged, raise an error that ends with the advice in `fix`."""
    content = content.removeprefix(BOM)
    refuse_lfs_pointer(content, path)
    try:
        version = msgspec.json.decode(content, type=Versioned).format
        if version > newest:
            raise RefbotError(f"{path}: a newer refbot wrote this, in format {version}. Upgrade refbot to read it.")
        return msgspec.json.decode(content, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = "a merge left it in conflict" if b"\n<<<<<<< " in content else f"it is damaged ({code_span(error)})"
        raise CorruptFileError(f"{path}: {cause}. {fix}") from None
