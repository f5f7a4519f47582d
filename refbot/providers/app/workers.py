"""Runs the user's app in a few long-lived processes, each of which answers one case at a time.

A worker reads `{"id": ..., "case": {...}}` from one line of standard input. It prints one line with the same `id` and
an `answer` or an `error`. Every other line that it prints is ignored.
"""

import logging
import os
import select
import shutil
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from refbot.core.errors import CallError
from refbot.core.targets import CommandTarget
from refbot.core.text import as_text, one_line
from refbot.providers.app.case_calls import CaseCalls
from refbot.providers.app.order import is_computing
from refbot.providers.app.processes import (
    MAX_OUTPUT_BYTES,
    MAX_STDERR_BYTES,
    STDERR_TAIL,
    AppFolder,
    Processes,
    size_of,
    too_much_output,
)
from refbot.providers.app.provider import AppOutput
from refbot.providers.app.proxy import ModelProxy

logger = logging.getLogger(__name__)


class _Answer(msgspec.Struct):
    id: str
    answer: Any = None
    error: str | None = None
    ms: int | None = None  # How long the case took, without the worker's start-up.
    restart: bool = False  # The case left work running, which must not reach the next case.


def _read_answer(line: bytes, case_id: str) -> _Answer | None:
    """Return the answer to this case, or None if the line is anything else, such as a log of the worker's input."""
    if case_id.encode() not in line or not (b'"answer"' in line or b'"error"' in line):
        return None
    try:
        answer = msgspec.json.decode(line[line.find(b"{") :].decode(), type=_Answer)
    except UnicodeDecodeError:
        return _Answer(case_id, error="its answer is not UTF-8")
    except RecursionError:
        return _Answer(case_id, error="its answer is nested too deeply")
    except msgspec.DecodeError:
        return None
    return answer if answer.id == case_id and (answer.answer is not None or answer.error is not None) else None


def worker_command(spec: CommandTarget, folder: AppFolder, env: Mapping[str, str]) -> list[str]:
    """Return the program and arguments that start one worker."""
    if not spec.function:
        return spec.run
    python = spec.python or shutil.which("python", path=folder.search_path(env)) or "python3"
    return [python, str(Path(__file__).with_name("python_worker.py")), spec.function]


class _Worker:
    """One process, with its own address at the proxy."""

    def __init__(self, processes: Processes, proxy: ModelProxy) -> None:
        self._processes, self._unread = processes, b""
        self.sessions: set[str] = set()  # The conversations that it has had.
        self.is_spent = False  # A case left work running, which must not reach the next case.
        with ExitStack() as stack:
            self._address = stack.enter_context(proxy.address())
            self._err = stack.enter_context(tempfile.TemporaryFile("a+b"))
            self._process = processes.start(self._address.url, {}, subprocess.PIPE, subprocess.PIPE, self._err)
            stack.enter_context(self._process)
            stack.callback(processes.kill, self._process.pid)
            self._resources = stack.pop_all()
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self._input, False)
        logger.debug("Started worker %d.", self._process.pid)

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def answer(self, case_input: dict[str, Any], calls: CaseCalls, timeout: float) -> _Answer:
        """Send one case and wait for its answer. Raise `CallError` if the worker must be replaced."""
        case_id, deadline = uuid.uuid4().hex, time.monotonic() + timeout
        unsent = msgspec.json.encode({"id": case_id, "case": case_input}) + b"\n"
        self._err.truncate(0)
        calls.order.is_busy = lambda: (
            is_computing(self._process.pid) or bool(select.select([self._output], [], [], 0)[0])
        )
        self._address.calls = calls
        try:
            while True:
                readable, writable, _ = select.select([self._output], [self._input] if unsent else [], [], 0.05)
                if writable:
                    with suppress(BrokenPipeError, BlockingIOError):
                        unsent = unsent[os.write(self._input, unsent) :]
                with calls.order.lock:  # No reply is handed over between the app's answer and the end of its case.
                    chunk = os.read(self._output, 1 << 16) if readable else b""
                    *lines, self._unread = (self._unread + chunk).split(b"\n")
                    if answer := next(filter(None, (_read_answer(line, case_id) for line in lines)), None):
                        calls.order.is_over = True
                        return answer
                self._check_limits(deadline, timeout, is_quiet=not chunk)
        finally:
            self._address.calls = None

    def _check_limits(self, deadline: float, timeout: float, *, is_quiet: bool) -> None:
        failure = ""
        if len(self._unread) > MAX_OUTPUT_BYTES:
            failure = too_much_output(MAX_OUTPUT_BYTES)
        elif size_of(self._err) > MAX_STDERR_BYTES:
            failure = too_much_output(MAX_STDERR_BYTES)
        elif is_quiet and self.has_exited:
            failure = f"exited with status {self._process.returncode} before it answered"
        elif time.monotonic() > deadline:
            failure = f"did not answer within its timeout of {timeout:g} s"
        if failure:
            raise self._processes.failure(failure, self._err)

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._resources.close()


class Workers:
    """An `AppRunner` that reuses processes. A worker that crashes or hangs costs one case, and is replaced."""

    def __init__(self, spec: CommandTarget, folder: AppFolder, env: Mapping[str, str], proxy: ModelProxy) -> None:
        self._timeout, self._proxy = spec.timeout, proxy
        self._processes = Processes(spec, worker_command(spec, folder, env), folder, env)
        self._idle: list[_Worker] = []
        self._talking: dict[str, _Worker] = {}  # By their session, the workers that wait for its next turn.
        self._busy = 0
        self._changed = threading.Condition()

    def run(self, case_input: dict[str, Any], calls: CaseCalls) -> AppOutput:
        """Give the case to an idle worker, or to a new one, and return its answer. A conversation keeps its worker."""
        session = case_input["session"] if calls.request.turn else ""
        with self._turn(session) as idle:
            worker, started = idle or _Worker(self._processes, self._proxy), time.monotonic()
            try:
                answer = worker.answer(case_input, calls, self._timeout)
            except BaseException:
                worker.close()
                raise
            worker.sessions.update(filter(None, [session]))
            worker.is_spent |= answer.restart or calls.in_flight
            if calls.request.has_next_turn and answer.error is None and not calls.errors:
                self._talking[session] = worker
            elif worker.is_spent:
                worker.close()
            else:
                self._idle.append(worker)
        if answer.error is not None:
            raise CallError(f"the app failed: {one_line(answer.error, STDERR_TAIL)}")
        return AppOutput(
            as_text(answer.answer), round((time.monotonic() - started) * 1000) if answer.ms is None else answer.ms
        )

    @contextmanager
    def _turn(self, session: str) -> Iterator[_Worker | None]:
        """Wait until another case may run, and give an idle worker if there is one.

        A replay only uses the processor, so more workers than cores would just repeat the start-up.
        """
        with self._changed:
            while self._busy >= (os.cpu_count() or 1) and not self._proxy.has_called_live:
                self._changed.wait(0.05)
            self._busy += 1
            talking = self._talking.pop(session, None)
            worker = talking or (self._idle.pop() if self._idle else None)
        if worker and (worker.has_exited or (session in worker.sessions and not talking)):  # It may remember them.
            worker.close()
            worker = None
        try:
            yield worker
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify()

    def close(self) -> None:
        self._idle += self._talking.values()
        self._talking.clear()
        while self._idle:
            self._idle.pop().close()
        self._processes.close()
