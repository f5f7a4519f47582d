"""The `program` and `python` checks, which score a reply with the user's own code."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

import msgspec
from pydantic import Field

from refbot.checks.base import CheckContext, CheckSpec, Sample, Scorer, Sources, parse_json
from refbot.core.errors import CannotScore
from refbot.core.fields import Data, Texts
from refbot.core.records.runs import Score
from refbot.core.text import digest, one_line

MAX_OUTPUT_BYTES = 1_000_000
_STDERR_TAIL = 300
# The program gets only these variables, so that it sees no key and no token.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TZ", "NODE_PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
_SCRIPT = re.compile(r"[\w./-]+\.(py|[cm]?[jt]s|rb|sh|pl|php)")
_INSTALLED = {".venv", "venv", "node_modules"}


class Program(CheckSpec):
    """A program reads the reply and the case as JSON, and prints a bool, a score, or a score with a reason."""

    type: Literal["program"]
    run: Texts = Field(min_length=1, description="The program and its arguments. No shell is involved.")
    files: Texts = Field([], description="Further files or globs that the program reads.")
    settings: Data = Field(None, description="Any JSON for the program. Its texts are templates.")
    timeout: float = Field(30, gt=0, le=3600, description="Seconds for one reply.")

    def definition(self) -> dict[str, Any]:
        """Return the settings that affect the score, which the timeout does not."""
        return {key: value for key, value in super().definition().items() if key != "timeout"}

    def own_files(self, sources: Sources) -> list[str]:
        """Return the repository's files that `run` and `files` name. Installed packages are not among them."""
        words = [word for word in self.run if not word.startswith("/") and _INSTALLED.isdisjoint(word.split("/"))]
        named = [word for word in words if _SCRIPT.fullmatch(word) or sources.has(word)]
        for pattern in self.files:
            named += sources.matching(pattern)
        return list(dict.fromkeys(named))

    def scorer(self, context: CheckContext) -> Scorer:
        for name in self.own_files(context.sources):
            content = context.sources.bytes(name)
            is_binary = b"\0" in content
            context.read.append(
                f"(a binary file; its hash is {digest(content)})" if is_binary else context.sources.text(name)
            )
        fill = context.filler(self.settings)

        @lru_cache(maxsize=256)  # Samples often repeat a reply, and starting a process is slow.
        def ask(given: bytes) -> Score:
            output = _output_of(self.run, given, context.sources.directory(), self.timeout)
            return _read_score(output, self.default_threshold if self.threshold is None else self.threshold)

        def score(sample: Sample) -> Score:
            given = {
                "reply": sample.text,
                "tool_calls": sample.reply.tool_calls,
                "case": sample.variables,
                "settings": fill(sample.variables),
            }
            return ask(msgspec.json.encode(given) + b"\n")

        return score


def _output_of(argv: Sequence[str], given: bytes, folder: str, timeout: float) -> str:
    """Run the program with `given` as its input, and return what it printed. Raise `CannotScore` if it fails."""
    import signal
    import subprocess
    import tempfile

    env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {"PYTHONDONTWRITEBYTECODE": "1"}
    # These are files because a pipe that a grandchild process holds open would block the read.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        stdin.write(given)
        stdin.seek(0)
        try:
            process = subprocess.Popen(
                argv, stdin=stdin, stdout=out, stderr=err, cwd=folder, env=env, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise CannotScore(f"{argv[0]} could not start ({error}); {_how_to_start()}") from None
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise CannotScore(f"the program ran for over {timeout:g} s; make it faster, or raise `timeout`") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status:
            err.seek(max(0, err.seek(0, os.SEEK_END) - _STDERR_TAIL))
            tail = one_line(err.read(_STDERR_TAIL).decode(errors="replace"), _STDERR_TAIL)
            raise CannotScore(f"the program exited with status {status}" + (f": {tail}" if tail else ""))
        if out.seek(0, os.SEEK_END) > MAX_OUTPUT_BYTES:
            raise CannotScore(f"the program printed over {MAX_OUTPUT_BYTES // 10**6} MB; print only its score")
        out.seek(0)
        return out.read(MAX_OUTPUT_BYTES).decode(errors="replace")


def _how_to_start() -> str:
    if "REFBOT_CONTAINER" in os.environ:
        return "the action's container has only Python, so use the host action, as docs/action.md shows"
    return "install it, and write `run` as a list of the program and its arguments"


def _read_score(output: str, threshold: float) -> Score:
    """Return the score on the last line of a program's output. Raise `CannotScore` if there is none.

    If the program also says whether the reply passes, and its score says otherwise, `pass` decides.
    """
    line = output.strip().rpartition("\n")[2]
    result = parse_json(line)
    value, reason = (result.get("score"), result.get("reason")) if isinstance(result, dict) else (result, "")
    passes = result.get("pass") if isinstance(result, dict) else None
    if isinstance(passes, bool) and not (isinstance(value, int | float) and (value >= threshold) == passes):
        value = passes
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise CannotScore(
            f"the program's last line is {one_line(line, 80) or 'empty'}; "
            'print true, false, a score from 0 to 1, or {"score": 0.5, "reason": "..."}'
        )
    return Score(float(value), str(reason or ""))


class Python(CheckSpec):
    """`function(reply, case)` returns a bool, a score from 0 to 1, or a pair of that and a reason."""

    type: Literal["python"]
    function: str = Field(pattern=r"^.+\.py:\w+$", description="`file.py:function`")

    def definition(self) -> dict[str, Any]:
        """Return the settings that affect the score, with the function's name but not its file's name."""
        return super().definition() | {"function": self.function.rpartition(":")[2]}

    def scorer(self, context: CheckContext) -> Scorer:
        path, _, name = self.function.rpartition(":")
        context.read.append(context.sources.text(path))
        function = context.sources.function(path, name)

        def score(sample: Sample) -> Score:
            calls = msgspec.to_builtins(sample.reply.tool_calls)
            reply = _ReplyText(sample.text, list(calls))
            try:
                result = function(reply, msgspec.to_builtins(sample.variables))
            except (Exception, SystemExit) as error:
                raise CannotScore(f"{self.function} raised {type(error).__name__}: {error}") from None
            value, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, "")
            if not isinstance(value, int | float) or not 0 <= value <= 1:
                raise CannotScore(f"{self.function} returned {value!r}; return a bool or a score from 0 to 1")
            return Score(float(value), str(reason))

        return score


class _ReplyText(str):
    """The reply's text, with its `tool_calls` attached."""

    tool_calls: list[dict[str, str]]

    def __new__(cls, text: str, tool_calls: list[dict[str, str]]) -> "_ReplyText":
        reply = super().__new__(cls, text)
        reply.tool_calls = tool_calls
        return reply
