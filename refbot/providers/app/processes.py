"""Starts the user's program, and leaves neither its processes nor its compiled files behind."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from refbot.core.errors import CallError
from refbot.core.targets import CommandTarget
from refbot.core.text import one_line
from refbot.providers.app.environment import app_environment, proxy_variables

MAX_OUTPUT_BYTES = 1_000_000
MAX_STDERR_BYTES = 20_000_000
STDERR_TAIL = 400
_NOT_THE_USERS = {".git", ".venv", "venv", "node_modules", "site-packages"}
_LACKS_A_PACKAGE = ("ModuleNotFoundError", "Cannot find module", "ERR_MODULE_NOT_FOUND", "not found")
_IN_CONTAINER = (
    ". The action's container cannot see your job's programs or packages; "
    "install refbot beside your application, as docs/your-own-app.md shows"
)

Stream = IO[bytes] | int


class AppFolder(Struct, frozen=True):
    """Where a program runs."""

    root: Path  # The root of the files that it runs from.
    path: Path  # The suite's folder.
    env: Mapping[str, str]  # Variables that make it use these files and not an installed copy.


class Processes:
    """The running processes of one program. Each has its own process group, which is killed as a whole."""

    def __init__(self, spec: CommandTarget, argv: Sequence[str], folder: AppFolder, env: Mapping[str, str]) -> None:
        self._spec, self._argv, self._folder = spec, argv, folder
        self._env = app_environment(spec, env) | dict(folder.env)
        self._hint = _IN_CONTAINER if "REFBOT_CONTAINER" in env else ""
        self._running: set[int] = set()
        self._first_start: float | None = None
        self._closed = False
        self._lock = threading.Lock()

    def start(
        self, url: str, env: Mapping[str, str], stdin: Stream, out: Stream, err: Stream
    ) -> "subprocess.Popen[bytes]":
        """Start the program, with the proxy's address and `env` in its environment."""
        with self._lock:
            if self._closed:
                raise CallError("the run was stopped")
            self._first_start = self._first_start or time.time()
            try:
                process = subprocess.Popen(
                    self._argv,
                    stdin=stdin,
                    stdout=out,
                    stderr=err,
                    cwd=self._folder.path,
                    env=self._env | proxy_variables(self._spec, url) | dict(env),
                    start_new_session=True,
                )
            except OSError as error:
                hint = (
                    "; set `python` to your interpreter"
                    if self._spec.function
                    else "; `run` is a list of a program and its arguments"
                )
                raise CallError(
                    f"the command {self._argv[0]} could not start ({error.strerror}){self._hint or hint}"
                ) from None
            self._running.add(process.pid)
            return process

    def kill(self, group: int) -> None:
        with self._lock, suppress(ProcessLookupError, PermissionError):
            if group in self._running:
                self._running.discard(group)
                os.killpg(group, signal.SIGKILL)

    def failure(self, what: str, err: IO[bytes]) -> CallError:
        """Return the error for a program that failed, with the end of its standard error."""
        start = max(0, size_of(err) - STDERR_TAIL)
        tail = one_line(os.pread(err.fileno(), STDERR_TAIL, start).decode(errors="replace"), STDERR_TAIL)
        message = f"the command {what}"
        if any(sign in tail for sign in _LACKS_A_PACKAGE):
            message += self._hint
        return CallError(f"{message}. Its standard error ends: {tail}" if tail else message)

    def close(self) -> None:
        with self._lock:
            self._closed, groups = True, list(self._running)
        for group in groups:
            self.kill(group)
        if self._first_start:
            _remove_new_bytecode(self._folder.root, self._first_start - 1)


def _remove_new_bytecode(root: Path, since: float) -> None:
    """Delete the bytecode that Python has just written beside the user's files. That of installed packages stays."""
    for folder, names, files in os.walk(root):
        names[:] = [name for name in names if name not in _NOT_THE_USERS]
        if Path(folder).name == "__pycache__":
            with suppress(OSError):  # Another worker may be removing it, or it may still hold older files.
                for file in (Path(folder, name) for name in files):
                    if file.stat().st_mtime >= since:
                        file.unlink()
                Path(folder).rmdir()


def size_of(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def too_much_output(limit: int) -> str:
    return f"wrote more than the limit of {limit // 10**6} MB"
