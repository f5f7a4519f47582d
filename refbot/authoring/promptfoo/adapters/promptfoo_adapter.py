"""Runs Python assertions and providers, and commands, that were written for promptfoo. `refbot init` wrote this file.

With no arguments it is a `program` check. With arguments it is a `command` target.
"""

import contextlib
import json
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any


class Unsupported(BaseException):
    """The code asked for something that refbot does not give, so the case gets an error and no score."""


class Context(dict[str, Any]):
    """The second argument of an assertion."""

    def __missing__(self, key: str) -> Any:
        raise Unsupported(f"the context has only `vars` and `config`, and no `{key}`")

    def get(self, key: str, default: Any = None) -> Any:
        return self[key]


def variables(case: dict[str, Any]) -> dict[str, Any]:
    """Return a case's variables under the names that they had in promptfoo."""
    return {re.sub(r"(?i)^var_(id|tags|suspended|history|checks|tools)$", r"\1", name): case[name] for name in case}


def load(file: str, name: str) -> Any:
    """Run a Python file, and return its function `name`, which may be `Class.method`."""
    sys.path.insert(0, str(Path(file).resolve().parent))
    first, *rest = name.split(".")
    found = runpy.run_path(file, run_name=Path(file).stem)[first]
    for part in rest:
        found = getattr(found, part)
    return found


def call(function: Any, *arguments: Any) -> Any:
    result = function(*arguments)
    if not hasattr(result, "__await__"):
        return result
    import asyncio  # It is slow to import, and this program starts once for each reply.

    return asyncio.run(result)


def verdict(result: Any, threshold: Any) -> tuple[bool, str]:
    """Return whether an assertion's result is a pass, and the reason."""
    if isinstance(result, str) and (result.startswith("{") or result.lower() in ("true", "false")):
        result = json.loads(result if result.startswith("{") else result.lower())
    if isinstance(result, bool):
        return result, f"the code returned {result}"
    if hasattr(result, "__dataclass_fields__"):
        result = vars(result)
    if isinstance(result, dict):
        passed, score, reason = result.get("pass", result.get("pass_")), result["score"], result["reason"]
        if not (isinstance(passed, bool) and isinstance(score, (int, float)) and isinstance(reason, str)):
            raise TypeError("a result needs `pass`, `score` and `reason`")
        return passed and (threshold is None or score >= threshold), reason
    score = float(result)
    return score > 0 if threshold is None else score >= threshold, f"the code returned {score:g}"


def output_of(given: dict[str, Any]) -> Any:
    """Return the reply in the shape that promptfoo gives it for OpenAI's Chat Completions."""
    calls = [{"type": "function", "function": one} for one in given["tool_calls"]]
    if calls:
        return {"role": "assistant", "content": given["reply"], "tool_calls": calls} if given["reply"] else calls
    if given["settings"].get("parse"):
        with contextlib.suppress(ValueError):
            return json.loads(given["reply"])
    return given["reply"]


def check(given: dict[str, Any]) -> dict[str, Any]:
    """Apply the assertion in `settings` to the reply."""
    settings = given["settings"]
    if "file" in settings:
        function = load(settings["file"], settings.get("function", "get_assert"))
    else:
        scope: dict[str, Any] = {"json": json}
        exec("def assertion(output, context):\n" + textwrap.indent(settings["body"], "    "), scope)
        function = scope["assertion"]
    context = Context(vars=variables(given["case"]), config=settings.get("config", {}))
    try:
        passed, reason = verdict(call(function, output_of(given), context), settings.get("threshold"))
    except ImportError:  # A missing package says nothing about the reply.
        raise
    except Exception as error:
        return {"score": 0, "reason": f"the code raised {type(error).__name__}: {error}"}
    return {"score": passed != settings["type"].startswith("not-"), "reason": reason}


def answer(case: dict[str, Any], kind: str, config: str, *words: str) -> Any:
    """Return the answer of a provider, which is a command if `kind` is `exec`, and otherwise a Python file."""
    messages = case.pop("messages")
    is_text = len(messages) == 1 and messages[0]["role"] == "user"
    prompt = messages[0]["content"] if is_text else json.dumps(messages, indent=2, ensure_ascii=False)
    options, context = {"config": json.loads(config)}, {"vars": variables(case)}
    if kind == "exec":
        command = [*words, prompt, json.dumps(options), json.dumps(context)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    result = call(load(words[0], words[1] if words[1:] else "call_api"), prompt, options, context)
    if result.get("error"):
        sys.exit(str(result["error"]))
    return result["output"]


def main() -> None:
    given = json.loads(sys.stdin.buffer.read())
    with contextlib.redirect_stdout(sys.stderr):
        result = answer(given, *sys.argv[1:]) if sys.argv[1:] else check(given)
    sys.stdout.buffer.write((result if isinstance(result, str) else json.dumps(result, separators=(",", ":"))).encode())


if __name__ == "__main__":
    main()
