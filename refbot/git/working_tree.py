"""Reads and writes the files of the working tree, or a view of some files with others laid over them."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from refbot.core.errors import RefbotError, UsageError
from refbot.core.files import MAX_FILE_BYTES, Changes, Files, content_id, is_glob, join_file, split_file, too_large
from refbot.core.secrets import Secrets

# Installed packages can be huge. They are linked into the copy when a program is about to run in it.
_SKIPPED = (".git", ".refbot", "__pycache__", ".venv", "venv", "node_modules")


class DiskFiles:
    def __init__(self, root: Path, list_ids: Callable[[], Mapping[str, str]] | None = None) -> None:
        """`list_ids` asks git for the ids of the contents. Without it they are worked out here."""
        self.root, self._list_ids = root.resolve(), list_ids

    def content_ids(self) -> Mapping[str, str]:
        if self._list_ids:
            return self._list_ids()
        paths = (path for path in self.glob("**") if set(path.split("/")).isdisjoint(_SKIPPED))
        return {path: content_id(self.read(path) or b"") for path in paths}

    def locate(self, path: str) -> Path:
        """Return where a file is on disk. A link that leads out of the repository is refused."""
        file = Path(os.path.realpath(self.root / path))
        if not file.is_relative_to(self.root) or ".git" in file.relative_to(self.root).parts:
            raise UsageError(f"{path}: this is a link out of the repository's files. Replace it with the file itself.")
        return file

    def read(self, path: str) -> bytes | None:
        return join_file(path, self._read_one(path), self._read_one)

    def _read_one(self, path: str) -> bytes | None:
        file = self.locate(path)
        try:
            if not file.is_file():
                return None
            if file.stat().st_size > MAX_FILE_BYTES:
                raise too_large(path)
            return file.read_bytes()
        except OSError as error:
            raise UsageError(f"{path}: it cannot be read ({error.strerror}). Check its permissions.") from None

    def glob(self, pattern: str) -> list[str]:
        if (self.root / pattern).is_file():  # a name may hold brackets
            return [pattern]
        if not is_glob(pattern):
            return []
        from wcmatch import glob

        found = glob.iglob(pattern, root_dir=self.root, flags=glob.GLOBSTAR | glob.FOLLOW | glob.NODIR)
        return sorted(path.as_posix() for path in map(Path, found) if "__pycache__" not in path.parts)

    def directory(self) -> str:
        return str(self.root)

    def write(self, path: str, content: bytes | None) -> None:
        """Write a file, in parts if it is too large. If `content` is None, delete it."""
        for name, part in split_file(path, content, lambda name: self.locate(name).exists()).items():
            if part is None:
                self.locate(name).unlink()
            else:
                write_atomic(self.locate(name), part, self._draft_folder(name))

    def _draft_folder(self, path: str) -> Path | None:
        """Return an ignored folder for the draft of a file in `.refbot`, so a killed process leaves git nothing."""
        folder, found, inside = f"/{path}".rpartition("/.refbot/")
        if not found or inside.startswith("runs/"):
            return None
        scratch = f"{folder}/.refbot/runs".lstrip("/")
        return self.private_folder(scratch, scratch)

    def apply(self, changes: Changes) -> dict[str, bytes | None]:
        """Write or delete files, and return the changes that made a difference."""
        made = {path: content for path, content in changes.items() if self.read(path) != content}
        for path, content in made.items():
            self.write(path, content)
        return made

    def private_folder(self, path: str, top: str) -> Path:
        """Make a folder inside `top`, and give `top` a `.gitignore` that keeps all of it out of git."""
        if not self.locate(f"{top}/.gitignore").exists():
            self.write(f"{top}/.gitignore", b"*\n")
        _make_folder(self.locate(path))
        return self.locate(path)

    @contextmanager
    def locked(self, folder: str, top: str, on_wait: Callable[[], None]) -> Iterator[None]:
        """Hold a private folder's lock. If another process has it, call `on_wait`, and wait."""
        from filelock import FileLock, Timeout

        file = self.private_folder(folder, top) / "lock"
        lock = FileLock(file)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            lock.acquire()
        try:
            chown_like_parent(file)
            yield
        finally:
            lock.release()


def write_masked(file: Path, text: str, secrets: Secrets) -> None:
    """Write a report or a run, with secrets masked."""
    write_atomic(file, secrets.mask(text).encode())


def write_atomic(file: Path, content: bytes, draft_folder: Path | None = None) -> None:
    """Replace a file in one step, so that it has its old or its new content even if the process dies."""
    if file.exists() and not file.is_file():
        raise UsageError(f"{file}: this is no ordinary file, so it was not replaced. Name a file.")
    file = file.resolve()
    draft = (draft_folder or file.parent) / (f".{file.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        _make_folder(file.parent)
        try:
            with draft.open("xb") as opened:
                opened.write(content)
                opened.flush()
                os.fsync(opened.fileno())
            chown_like_parent(draft)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RefbotError(f"{file}: it cannot be written ({error.strerror}). Check the folder and the disk.") from None


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        chown_like_parent(folder)


def chown_like_parent(path: Path) -> None:
    """Give a file to its folder's owner when running as root.

    The container runs as root, and files owned by root break the next checkout on a self-hosted runner.
    """
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        owner = path.parent.stat()
        with suppress(OSError):  # some mounts have one fixed owner
            os.chown(path, owner.st_uid, owner.st_gid)


class OverlayFiles(Struct, frozen=True, dict=True):
    files: Files
    replaced: Mapping[str, bytes | None]  # None takes a file away.
    on_disk: bool = False  # A program will read the replaced files, so they need a folder of their own.

    def read(self, path: str) -> bytes | None:
        return self.replaced[path] if path in self.replaced else self.files.read(path)

    def glob(self, pattern: str) -> list[str]:
        return self.files.glob(pattern)

    def content_ids(self) -> Mapping[str, str]:
        kept = {path: one for path, one in self.files.content_ids().items() if path not in self.replaced}
        return kept | {path: content_id(content) for path, content in self.replaced.items() if content is not None}

    def directory(self) -> str:
        return self._copy.name if self.on_disk else self.files.directory()

    @cached_property
    def _copy(self) -> "tempfile.TemporaryDirectory[str]":
        copy, source = tempfile.TemporaryDirectory(prefix="refbot-", ignore_cleanup_errors=True), self.files.directory()
        shutil.copytree(source, copy.name, symlinks=True, ignore=shutil.ignore_patterns(*_SKIPPED), dirs_exist_ok=True)
        for path, content in self.replaced.items():
            Path(copy.name, path).unlink(missing_ok=True)  # It may be a link to the user's own file.
            DiskFiles(Path(copy.name)).write(path, content)
        return copy
