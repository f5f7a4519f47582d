"""The worker behind `function:`. It runs under the app's own Python, so it uses only the standard library."""

from __future__ import annotations

import sys

sys.path[0] = ""  # The app's folder takes the place of this file's, whose modules would hide the app's.

import asyncio
import dataclasses
import importlib.util
import inspect
import json
import os
import threading
import time
import traceback
from pathlib import Path
from typing import Any


def load(name: str) -> Any:
    """Import `file.py` as a module, and return the function that `file.py:function` names."""
    path, _, function = name.rpartition(":")
    file = Path(path).absolute()
    # A file inside a package is imported under its full name, so that its relative imports work.
    root = next(parent for parent in file.parents if not (parent / "__init__.py").exists())
    sys.path[:1] = [str(root), str(Path.cwd())]
    spec = importlib.util.spec_from_file_location(".".join(file.relative_to(root).with_suffix("").parts), file)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, function)


def plain(value: Any) -> Any:
    """Return a value that JSON can hold, for a pydantic model or a dataclass."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    raise TypeError(f"the answer holds a {type(value).__name__}; return text, or something that JSON can hold")


def is_app_file(path: str) -> bool:
    return path.startswith(sys.path[0]) and "site-packages" not in path


def runs_app_code(thread: threading.Thread) -> bool:
    """Return True if a thread runs one of the app's own functions, and not a library's."""
    code = getattr(getattr(thread, "function", None) or getattr(thread, "_target", None), "__code__", None)
    return bool(code and is_app_file(code.co_filename))


def answer(function: Any, case: Any, loop: asyncio.AbstractEventLoop) -> dict[str, Any]:
    threads, started = set(threading.enumerate()), time.monotonic()
    try:
        result = function(case)
        if inspect.isawaitable(result):
            result = loop.run_until_complete(result)
        outcome: dict[str, Any] = {
            "answer": result if isinstance(result, str) else json.dumps(result, default=plain, ensure_ascii=False)
        }
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = ([one for one in frames if is_app_file(one.filename)] or frames)[-1]
        outcome = {"error": f"{type(error).__name__}: {error} ({Path(frame.filename).name}:{frame.lineno})"}
    outcome["ms"] = round((time.monotonic() - started) * 1000)
    # Work that this case left running would make its calls during the next case.
    tasks = asyncio.all_tasks(loop)
    for task in tasks:
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.wait(tasks, timeout=1))
    outcome["restart"] = bool(asyncio.all_tasks(loop)) or any(map(runs_app_code, set(threading.enumerate()) - threads))
    return outcome


def main() -> None:
    # The app gets no input, and what it prints goes to standard error, so it cannot disturb the protocol.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    loop = asyncio.new_event_loop()  # Async clients keep their connections, so every case uses the same loop.
    asyncio.set_event_loop(loop)
    function = load(sys.argv[1])
    for line in requests:
        request = json.loads(line)
        print(json.dumps({"id": request["id"], **answer(function, request["case"], loop)}), file=answers, flush=True)


if __name__ == "__main__":
    main()
