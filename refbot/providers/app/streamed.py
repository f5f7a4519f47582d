"""Runs one long command of the user's, such as a build or a test suite, and passes its output on as it comes."""

import os
import select
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from refbot.core.errors import CallError
from refbot.core.text import one_line
from refbot.providers.app.processes import IN_CONTAINER, STDERR_TAIL

MAX_LOGGED_BYTES = 5_000_000
MAX_LINE = 1 << 16
QUIET_SECONDS = 30
Log = Callable[[str], None]


def run_streamed(command: Sequence[str], folder: Path, env: Mapping[str, str], timeout: float, log: Log) -> str:
    """Run a command to its end. Return "" if it succeeded, or else its exit status and the end of its output.

    Raise `CallError` if it cannot start or is still running at `timeout`. Its process group never outlives this.
    """
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        process = subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **pipes)  # type: ignore[call-overload]
    except OSError as error:
        hint = IN_CONTAINER if "REFBOT_CONTAINER" in env else "; give a list of a program and its arguments"
        raise CallError(f"the command {command[0]} could not start ({error.strerror}){hint}") from None
    with process:
        try:
            tail = _pass_on(process, timeout, log)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    return f"exited with status {process.returncode}. Its output ends: {tail}" if process.returncode else ""


def _pass_on(process: "subprocess.Popen[bytes]", timeout: float, log: Log) -> str:
    """Log whole lines until the process exits, so that no secret is cut in two. Return the last of them."""
    assert process.stdout
    started = heard = time.monotonic()
    unread, logged, last = b"", 0, deque[str](maxlen=8)
    while True:
        has_exited = process.poll() is not None
        chunk = os.read(process.stdout.fileno(), MAX_LINE) if select.select([process.stdout], [], [], 0.02)[0] else b""
        lines, _, unread = (unread + chunk).rpartition(b"\n")
        is_over = has_exited and not chunk
        if is_over or len(unread) > MAX_LINE:
            lines, unread = b"\n".join(filter(None, (lines, unread))), b""
        now = time.monotonic()
        if lines:
            text, logged = lines.decode(errors="replace"), logged + len(lines)
            last.append(text[-STDERR_TAIL:])
            if logged <= MAX_LOGGED_BYTES:
                heard = now
                log(text)
        elif now - heard > QUIET_SECONDS:
            heard = now
            log(f"The command is still running, after {now - started:.0f} s.")
        if is_over or (has_exited and now - started > timeout):
            return one_line(" ".join(last)[-STDERR_TAIL:], STDERR_TAIL)
        if now - started > timeout:
            raise CallError(f"the command did not finish within its timeout of {timeout:g} s")
        if not chunk:
            time.sleep(0.005)  # A program that has closed its output must not make this spin.
