"""Runs the user's app as a new process for each case."""

import logging
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from refbot.core.targets import CommandTarget
from refbot.providers.app.case_calls import CaseCalls
from refbot.providers.app.order import is_computing
from refbot.providers.app.processes import (
    ANSWER_FILE,
    MAX_OUTPUT_BYTES,
    MAX_STDERR_BYTES,
    AppFolder,
    Processes,
    size_of,
    too_much_output,
)
from refbot.providers.app.provider import AppOutput
from refbot.providers.app.proxy import ModelProxy

logger = logging.getLogger(__name__)


class ProcessPerCase:
    """An `AppRunner` that starts the app once for each case, and kills its whole process group afterwards."""

    def __init__(self, spec: CommandTarget, folder: AppFolder, env: Mapping[str, str], proxy: ModelProxy) -> None:
        self._timeout, self._proxy = spec.timeout, proxy
        self._processes = Processes(spec, spec.run, folder, env)

    def run(self, case_input: dict[str, Any], calls: CaseCalls) -> AppOutput:
        """Write the input to a new process as one line of JSON. Return its answer file, or else its standard output."""
        # These are files because a pipe that a grandchild process holds open would block the read.
        with (
            tempfile.TemporaryDirectory(prefix="refbot-") as scratch,
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
            self._proxy.address() as address,
        ):
            given.write(msgspec.json.encode(case_input) + b"\n")
            given.seek(0)
            answer, started, address.calls = Path(scratch, "answer"), time.monotonic(), calls
            process = self._processes.start(address.url, {ANSWER_FILE: str(answer)}, given, out, err)
            calls.order.is_busy = lambda: process.poll() is not None or is_computing(process.pid)
            try:
                failure = self._wait(process, out, err, started)
            finally:
                self._processes.kill(process.pid)
                process.wait()
            elapsed = round((time.monotonic() - started) * 1000)
            logger.debug("Process %d: status %d in %d ms", process.pid, process.returncode, elapsed)
            size = answer.stat().st_size if answer.is_file() else size_of(out)
            if failure or size > MAX_OUTPUT_BYTES:
                raise self._processes.failure(failure or too_much_output(MAX_OUTPUT_BYTES), err)
            out.seek(0)
            return AppOutput(
                (answer.read_bytes() if answer.is_file() else out.read()).decode(errors="replace"), elapsed
            )

    def _wait(self, process: "subprocess.Popen[bytes]", out: IO[bytes], err: IO[bytes], started: float) -> str:
        """Wait until the process exits or passes a limit. Return what went wrong, or "" if it succeeded."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
            if max(size_of(out), size_of(err)) > MAX_STDERR_BYTES:
                return too_much_output(MAX_OUTPUT_BYTES if size_of(out) > size_of(err) else MAX_STDERR_BYTES)
            if process.returncode is not None:
                return f"exited with status {process.returncode}" if process.returncode else ""
            if time.monotonic() - started > self._timeout:
                return f"did not finish within its timeout of {self._timeout:g} s"

    def close(self) -> None:
        self._processes.close()
