"""Reads the images and PDFs that a case names."""

import hashlib
import posixpath
import re
from functools import partial
from typing import Any

from msgspec import Struct

from refbot.core.calls import Attachment
from refbot.core.errors import UsageError
from refbot.core.text import as_text
from refbot.core.wording import code_span
from refbot.suite.folder import Folder

MAX_BYTES = 20_000_000
MAX_FILES = 100  # in one case
MAX_CASE_BYTES = 40_000_000
MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".pdf": "application/pdf",
}


def media_type_of(name: str) -> str | None:
    """Return the media type of a file that can be attached, or None for any other name."""
    return MEDIA_TYPES.get(posixpath.splitext(name)[1].lower())


class AttachmentReader(Struct, frozen=True):
    """Hashes each file once, however many cases name it."""

    folder: Folder
    _by_name: dict[str, Attachment] = {}

    def read(self, place: str, value: Any) -> list[Attachment]:
        """Return the files that one value of a case names. It is a list, or names between `;`, `|` or line ends."""
        parts = map(as_text, value) if isinstance(value, list) else re.split("[;|\n]", as_text(value or ""))
        names = [part.strip().removeprefix("file://") for part in parts if part.strip()]
        if len(names) > MAX_FILES:
            raise UsageError(f"{place}: the case has more than {MAX_FILES} attachments. Split it.")
        size = 0
        for name in names:
            if name not in self._by_name:
                self._by_name[name] = self._read_file(place, name)
            size += self._by_name[name].size
            if size > MAX_CASE_BYTES:
                limit = f"{MAX_CASE_BYTES // 10**6} MB"
                raise UsageError(f"{place}: the case's attachments exceed the limit of {limit}. Make them smaller.")
        return [self._by_name[name] for name in names]

    def _read_file(self, place: str, name: str) -> Attachment:
        media_type = media_type_of(name)
        if media_type is None or "://" in name:
            raise UsageError(
                f"{place}: {code_span(name)} cannot be attached. "
                "Name a PNG, JPEG, GIF, WebP or PDF file in the repository."
            )
        self.folder.named_at = place
        content, path = self.folder.bytes(name), self.folder.locate(name)
        if content.startswith(b"version https://git-lfs"):
            raise UsageError(f"{place}: {code_span(path)} is only a pointer to Git LFS. Commit the file itself.")
        if not content:
            raise UsageError(f"{place}: {code_span(path)} is empty. Save the file again.")
        if len(content) > MAX_BYTES:
            raise UsageError(
                f"{place}: {code_span(path)} exceeds the limit of {MAX_BYTES // 10**6} MB. Make it smaller."
            )
        import filetype

        media_type = filetype.guess_mime(content) or media_type  # A file's name often has the wrong ending.
        if media_type not in MEDIA_TYPES.values():
            raise UsageError(f"{place}: {code_span(path)} holds {media_type}. Save it as PNG, JPEG, GIF, WebP or PDF.")
        hashed = hashlib.sha256(content).hexdigest()
        return Attachment(path, media_type, len(content), hashed, partial(self.folder.bytes, name))
