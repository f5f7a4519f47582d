"""Starts the user's program with its environment, and leaves neither its processes nor its files behind."""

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
from refbot.providers.transport.endpoint import RUNNER_PREFIXES, secret_names

PLACEHOLDER_KEY = "refbot"
ANSWER_FILE = "REFBOT_ANSWER_FILE"
_TOKEN_NAMES = ("INPUT_GITHUB_TOKEN", "INPUT_APP_KEY", "GITHUB_TOKEN", "GH_TOKEN")
# The GitHub token, and the files through which a step can change the later steps of its job.
_WITHHELD = frozenset(
    {"GH_TOKEN", "GITHUB_TOKEN", "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"}
)
# The variables that the official SDKs, LangChain and LiteLLM read.
_ADDRESS_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
}
MAX_OUTPUT_BYTES = 1_000_000
MAX_STDERR_BYTES = 20_000_000
STDERR_TAIL = 400
_NOT_THE_USERS = {".git", ".venv", "venv", "node_modules", "site-packages"}
_LACKS_A_PACKAGE = ("ModuleNotFoundError", "Cannot find module", "ERR_MODULE_NOT_FOUND", "not found")
IN_CONTAINER = ". The action's container cannot see your job's programs or packages; use the host action"
Stream = IO[bytes] | int


def without_github(env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` without GitHub's token and the runner's variables."""
    tokens = [env[name] for name in _TOKEN_NAMES if env.get(name)]
    return {
        name: value
        for name, value in env.items()
        if name not in _WITHHELD and not name.startswith(RUNNER_PREFIXES) and not any(t in value for t in tokens)
    }


def app_environment(spec: CommandTarget, env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment of an app, which has a placeholder for each API key."""
    keys = {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", *secret_names(spec)} - _WITHHELD
    no_proxy = ",".join(filter(None, [env.get("NO_PROXY") or env.get("no_proxy"), "127.0.0.1"]))
    settings = {"NO_PROXY": no_proxy, "no_proxy": no_proxy, "REFBOT_MODEL": spec.model}
    settings["OPENAI_AGENTS_DISABLE_TRACING"] = "1"  # It would send traces to the provider, round refbot.
    return without_github(env) | dict.fromkeys(keys, PLACEHOLDER_KEY) | settings


def proxy_variables(spec: CommandTarget, url: str) -> dict[str, str]:
    """Return the variables that make the app's clients send their calls to the proxy at `url`."""

    def standard(api: str, address: str) -> dict[str, str]:
        return dict.fromkeys(_ADDRESS_VARIABLES[api], address if api == "anthropic" else f"{address}/v1")

    variables = standard("openai", url) | standard("anthropic", url) | dict.fromkeys(spec.variables, url)
    for name, upstream in spec.upstreams.items():
        address = f"{url}/~{name}"
        variables |= (
            dict.fromkeys(upstream.variables, address) if upstream.variables else standard(upstream.api, address)
        )
    return variables


class AppFolder(Struct, frozen=True):
    """Where a program runs."""

    root: Path  # The root of the files that it runs from.
    path: Path  # The suite's folder.
    env: Mapping[str, str]  # Variables that make it use these files and not an installed copy.

    def search_path(self, env: Mapping[str, str]) -> str:
        """Return `PATH` with the project's own virtual environments in front, the nearest first."""
        inside = [parent for parent in (self.path, *self.path.parents) if parent.is_relative_to(self.root)]
        own = [
            str(found) for parent in inside for name in (".venv", "venv") if (found := parent / name / "bin").is_dir()
        ]
        return os.pathsep.join([*own, env.get("PATH", os.defpath)])


class Processes:
    """The running processes of one program. Each has its own process group, which is killed as a whole."""

    def __init__(self, spec: CommandTarget, argv: Sequence[str], folder: AppFolder, env: Mapping[str, str]) -> None:
        self._spec, self._argv, self._folder = spec, argv, folder
        self._env = app_environment(spec, env) | dict(folder.env)
        self._hint = IN_CONTAINER if "REFBOT_CONTAINER" in env else ""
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
