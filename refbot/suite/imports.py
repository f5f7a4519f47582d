"""Finds the repository's modules that the code of a check imports, without running them."""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator

from refbot.core.files import Files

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
