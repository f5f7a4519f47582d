"""Chooses the attached images that the report has room for, and encodes each of them once."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from refbot.core.calls import Attachment
from refbot.core.errors import RefbotError

MAX_IMAGE_BYTES = 1_000_000
MAX_TOTAL_BYTES = 10_000_000


class Image(NamedTuple):
    number: int
    path: str
    data_url: str


def embed_images(attachments: Iterable[Attachment]) -> dict[str, Image]:
    """Return the images that fit the limits, by their hash. Earlier attachments are preferred."""
    images: dict[str, Image] = {}
    room = MAX_TOTAL_BYTES
    for file in attachments:
        if file.is_image and file.hash not in images and file.size <= min(MAX_IMAGE_BYTES, room):
            with suppress(RefbotError):  # A file that is gone by now is listed by its name.
                data_url = f"data:{file.media_type};base64,{base64.b64encode(file.read()).decode()}"
                images[file.hash] = Image(len(images) + 1, file.path, data_url)
                room -= file.size
    return images


def format_size(size: int) -> str:
    """Return a file's size in KB or MB."""
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{max(1, round(size / 1e3))} KB"
