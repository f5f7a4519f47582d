"""Loads the function of a `python` check."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from refbot.core.errors import UsageError
from refbot.wording import code_span, suggestion


class _Imports:
    """Keeps the modules that a check imports from its own folder out of `sys.modules` while it is not running.

    Otherwise the base branch's checks could get this change's versions of those modules.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = str(folder)
        self.modules: dict[str, ModuleType] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Inside the block, make the folder's modules importable and discard anything that is printed."""
        sys.modules.update(self.modules)
        sys.path.append(self.folder)
        known, writes, sys.dont_write_bytecode = len(sys.modules), sys.dont_write_bytecode, True
        try:
            # Printed text would corrupt the output of `--json`.
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                yield
        finally:
            sys.dont_write_bytecode = writes
            sys.path.remove(self.folder)
            imported = list(sys.modules)[known:] if len(sys.modules) > known else []
            for name in imported:
                top = Path(self.folder, name.partition(".")[0])
                if top.is_dir() or top.with_suffix(".py").is_file():
                    self.modules[name] = sys.modules[name]
            for name in self.modules:
                sys.modules.pop(name, None)


def load_function(root: str, path: str, source: str, name: str) -> Callable[..., Any]:
    """Run `source` as the Python file at `path`, and return its function `name`. Raise `UsageError` on failure."""
    file = Path(root, path)
    imports = _Imports(file.parent)
    module = imports.modules["refbot_check"] = ModuleType("refbot_check")
    module.__file__ = str(file)
    try:
        with imports.active():
            exec(compile(source, str(file), "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        missing = isinstance(error, ImportError)
        fix = "Run refbot where that module is installed: see docs/your-own-app.md." if missing else "Correct it."
        raise UsageError(
            f"{path}: loading it raised {code_span(f'{type(error).__name__}: {error}', 300)}. {fix}"
        ) from None
    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        raise UsageError(f"{path}: there is no function {code_span(name)}. {suggestion(name, functions)}")

    def call(*arguments: Any) -> Any:
        with imports.active():
            return functions[name](*arguments)

    return call
