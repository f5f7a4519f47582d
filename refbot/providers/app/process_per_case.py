"""Runs the user's app as a new process for each case."""

import logging
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

import msgspec

from refbot.core.errors import CallError
from refbot.core.targets import CommandTarget
from refbot.core.text import one_line
from refbot.providers.app.environment import app_environment, proxy_variables
from refbot.providers.app.proxy import CaseCalls, ModelProxy
from refbot.providers.app.runner import AppOutput

logger = logging.getLogger(__name__)

MAX_OUTPUT_BYTES = 1_000_000
MAX_STDERR_BYTES = 20_000_000
STDERR_TAIL = 400
_LACKS_A_PACKAGE = ("ModuleNotFoundError", "Cannot find module", "ERR_MODULE_NOT_FOUND", "not found")
_IN_CONTAINER = (
    ". The action's container cannot see your job's programs or packages; "
    "install refbot beside your application, as docs/your-own-app.md shows"
)


class ProcessPerCase:
    """An `AppRunner` that starts the app once for each case, and kills its whole process group afterwards."""

    def __init__(self, spec: CommandTarget, folder: str, env: Mapping[str, str], proxy: ModelProxy) -> None:
        self._argv, self._folder, self._timeout = spec.run, folder, spec.timeout
        self._env, self._proxy = app_environment(spec, env), proxy
        self._hint = _IN_CONTAINER if "REFBOT_CONTAINER" in env else ""
        self._running: set[int] = set()
        self._closed = False
        self._lock = threading.Lock()

    def run(self, case_input: dict[str, Any], calls: CaseCalls) -> AppOutput:
        """Write the input to a new process as one line of JSON, and return its standard output."""
        with self._proxy.address_for(calls) as url:
            return self._run_process(msgspec.json.encode(case_input) + b"\n", self._env | proxy_variables(url))

    def _run_process(self, stdin: bytes, env: Mapping[str, str]) -> AppOutput:
        # These are files because a pipe that a grandchild process holds open would block the read.
        with tempfile.TemporaryFile() as input_file, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            input_file.write(stdin)
            input_file.seek(0)
            started = time.monotonic()
            process = self._start(env, input_file, out, err)
            try:
                failure = self._wait(process, out, err, started)
            finally:
                self._kill(process.pid)
                process.wait()
            elapsed = round((time.monotonic() - started) * 1000)
            logger.debug("Process %d (%s): status %d in %d ms", process.pid, self._argv[0], process.returncode, elapsed)
            if failure:
                raise CallError(self._failure_message(failure, err))
            out.seek(0)
            return AppOutput(out.read().decode(errors="replace"), elapsed)

    def _failure_message(self, failure: str, err: IO[bytes]) -> str:
        err.seek(max(0, _size(err) - STDERR_TAIL))
        tail = one_line(err.read(STDERR_TAIL).decode(errors="replace"), STDERR_TAIL)
        message = f"the command {failure}"
        if any(sign in tail for sign in _LACKS_A_PACKAGE):
            message += self._hint
        if tail:
            message += f". Its standard error ends: {tail}"
        return message

    def _start(
        self, env: Mapping[str, str], input_file: IO[bytes], out: IO[bytes], err: IO[bytes]
    ) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._closed:
                raise CallError("the run was stopped")
            try:
                process = subprocess.Popen(
                    self._argv,
                    stdin=input_file,
                    stdout=out,
                    stderr=err,
                    cwd=self._folder,
                    env=env,
                    start_new_session=True,
                )
            except OSError as error:
                hint = self._hint or "; `run` is a list of a program and its arguments"
                raise CallError(f"the command {self._argv[0]} could not start ({error.strerror}){hint}") from None
            self._running.add(process.pid)
            return process

    def _wait(self, process: "subprocess.Popen[bytes]", out: IO[bytes], err: IO[bytes], started: float) -> str:
        """Wait until the process exits or passes a limit. Return what went wrong, or "" if it succeeded."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
            for file, limit in ((out, MAX_OUTPUT_BYTES), (err, MAX_STDERR_BYTES)):
                if _size(file) > limit:
                    return f"wrote more than the limit of {limit // 10**6} MB"
            if process.returncode is not None:
                return f"exited with status {process.returncode}" if process.returncode else ""
            if time.monotonic() - started > self._timeout:
                return f"did not finish within its timeout of {self._timeout:g} s"

    def _kill(self, group: int) -> None:
        with self._lock, suppress(ProcessLookupError, PermissionError):
            self._running.discard(group)
            os.killpg(group, signal.SIGKILL)

    def close(self) -> None:
        with self._lock:
            self._closed, groups = True, list(self._running)
        for group in groups:
            self._kill(group)


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size
