"""Runs the user's program for one case, and leaves nothing of it behind."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from refbot.core.errors import CallError
from refbot.core.text import one_line

MAX_OUTPUT_BYTES = 1_000_000
MAX_STDERR_BYTES = 20_000_000
STDERR_TAIL = 400
_LACKS_A_PACKAGE = ("ModuleNotFoundError", "Cannot find module", "ERR_MODULE_NOT_FOUND", "not found")
_IN_CONTAINER = (
    ". The action's container cannot see your job's programs or packages; "
    "install refbot beside your application, as docs/your-own-app.md shows"
)


class Processes:
    def __init__(self, argv: Sequence[str], folder: str, timeout: float, in_container: bool) -> None:
        self._argv, self._folder, self._timeout = argv, folder, timeout
        self._hint = _IN_CONTAINER if in_container else ""
        self._running: set[int] = set()
        self._closed = False
        self._lock = threading.Lock()

    def run(self, stdin: bytes, env: Mapping[str, str]) -> tuple[str, int]:
        """Its standard output, and the milliseconds that it took."""
        # Files, not pipes: a grandchild that holds a pipe open would keep us waiting.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            given.write(stdin)
            given.seek(0)
            started = time.monotonic()
            process = self._start(env, given, out, err)
            try:
                fault = self._watch(process, out, err, started)
            finally:
                self._end(process.pid)
                process.wait()
            if fault:
                err.seek(max(0, _size(err) - STDERR_TAIL))
                tail = one_line(err.read(STDERR_TAIL).decode(errors="replace"), STDERR_TAIL)
                hint = self._hint if any(sign in tail for sign in _LACKS_A_PACKAGE) else ""
                raise CallError(f"the command {fault}{hint}" + (f". Its standard error ends: {tail}" if tail else ""))
            out.seek(0)
            return out.read().decode(errors="replace"), round((time.monotonic() - started) * 1000)

    def _start(
        self, env: Mapping[str, str], given: IO[bytes], out: IO[bytes], err: IO[bytes]
    ) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._closed:
                raise CallError("the run was stopped")
            try:
                process = subprocess.Popen(
                    self._argv, stdin=given, stdout=out, stderr=err, cwd=self._folder, env=env, start_new_session=True
                )
            except OSError as error:
                hint = self._hint or "; `run` is a list of a program and its arguments"
                raise CallError(f"the command {self._argv[0]} could not start ({error.strerror}){hint}") from None
            self._running.add(process.pid)
            return process

    def _watch(self, process: "subprocess.Popen[bytes]", out: IO[bytes], err: IO[bytes], started: float) -> str:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
            for file, limit in ((out, MAX_OUTPUT_BYTES), (err, MAX_STDERR_BYTES)):
                if _size(file) > limit:
                    return f"wrote more than the limit of {limit // 10**6} MB"
            if process.returncode is not None:
                return f"exited with status {process.returncode}" if process.returncode else ""
            if time.monotonic() - started > self._timeout:
                return f"passed its timeout of {self._timeout:g} s"

    def _end(self, group: int) -> None:
        with self._lock, suppress(ProcessLookupError, PermissionError):
            self._running.discard(group)
            os.killpg(group, signal.SIGKILL)

    def close(self) -> None:
        with self._lock:
            self._closed, groups = True, list(self._running)
        for group in groups:
            self._end(group)


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size
