"""Loads the function of a `python` check, and finds the repository's modules that it imports."""

import ast
import io
import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from refbot.core.errors import UsageError
from refbot.core.files import Files
from refbot.core.wording import code_span, suggestion

MAX_MODULES = 500
JAVASCRIPT = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")
_RELATIVE_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]*)["']""")


def imported_modules(files: Files, path: str, source: str) -> dict[str, str]:
    """Return, by path, the text of each module in the repository that this file imports, directly or not.

    Python's modules are looked for beside the file, at the repository's root, and in `src`.
    JavaScript's are those that it names by a relative path.
    """
    roots = dict.fromkeys([posixpath.dirname(path), "", "src"])
    found: dict[str, str] = {}
    waiting, tried = [(path, source)], {path}
    while waiting and len(found) < MAX_MODULES:
        for candidate in _candidates(*waiting.pop(), roots):
            if candidate not in tried and not candidate.startswith(".."):
                tried.add(candidate)
                if files.glob(candidate) == [candidate]:
                    found[candidate] = (
                        (files.read(candidate) or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n")
                    )
                    waiting.append((candidate, found[candidate]))
    return found


def _candidates(path: str, source: str, roots: Iterable[str]) -> Iterator[str]:
    """Yield every path at which a module that this source imports could be."""
    if path.endswith(JAVASCRIPT):
        for name in _RELATIVE_IMPORT.findall(source):
            stem = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            yield from (stem + ending for ending in ("", *JAVASCRIPT, ".json", "/index.js"))
        return
    for node in ast.walk(_parse(source)):
        if isinstance(node, ast.Import):
            names, starts = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names if alias.name != "*"] or [
                node.module or ""
            ]
            starts = [posixpath.join(path, *[".."] * node.level)] if node.level else roots
        else:
            continue
        for name in names:
            parts = [part for part in name.split(".") if part]
            for start in starts:
                for length in range(1, len(parts) + 1):
                    stem = posixpath.normpath(posixpath.join(start, *parts[:length]))
                    yield from (f"{stem}.py", f"{stem}/__init__.py")


def _parse(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # Running the check reports this.
        return ast.Module([], [])


def same_code(one: str, other: str) -> bool:
    """Return True if two Python sources differ only in comments and layout."""
    return one == other or (bool(_parse(one).body) and ast.dump(_parse(one)) == ast.dump(_parse(other)))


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
        fix = "Run refbot where that module is installed. In CI, use the host action." if missing else "Correct it."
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
