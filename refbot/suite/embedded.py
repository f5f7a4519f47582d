"""Reads a prompt that is one part of a file: a Python constant, or one key of YAML or JSON."""

import ast
import inspect
import re
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from refbot.core.errors import UsageError
from refbot.core.wording import code_span, suggestion
from refbot.suite.documents import Document
from refbot.suite.folder import Folder

MAX_CHARACTERS = 5_000_000
_NAME = re.compile(r"(.+\.py):(\w+)|(.+?\.(?:ya?ml|json))#(.+)", re.IGNORECASE)
_TRIMS: dict[str, Callable[[str], str]] = {"strip": str.strip, "lstrip": str.lstrip, "rstrip": str.rstrip}
_DEDENTS: dict[str, Callable[[str], str]] = {
    "dedent": textwrap.dedent,
    "textwrap.dedent": textwrap.dedent,
    "cleandoc": inspect.cleandoc,
    "inspect.cleandoc": inspect.cleandoc,
}


class Embedded(Struct, frozen=True):
    """One part of a file. `title` is the file's path with the constant or key after it."""

    path: str
    title: str
    value: Any


def read_embedded(folder: Folder, name: str) -> Embedded | None:
    """Return what `prompts.py:NAME` or `prompts.yml#a.key` names, or None if `name` is a whole file."""
    match = _NAME.fullmatch(name)
    if not match or folder.files.read(folder.locate(name)) is not None:
        return None
    file = match[1] or match[3]
    path = folder.locate(file)
    if match[1]:
        return Embedded(path, f"{path}:{match[2]}", _constant(path, folder.text(file), match[2]))
    return Embedded(path, f"{path}#{match[4]}", _under_key(folder.document(file), match[4]))


def _under_key(document: Document, dotted: str) -> Any:
    value, keys = document.data, dotted.split(".")
    while keys:
        members = value if isinstance(value, dict) else {}
        if isinstance(value, list):
            members = {str(index): item for index, item in enumerate(value)}
        if ".".join(keys) in members:  # a key can hold dots itself
            return members[".".join(keys)]
        key = keys.pop(0)
        if key not in members:
            fix = suggestion(key, members) if members else "Name a key that holds the prompt."
            raise UsageError(f"{document.name}: there is no key {code_span(dotted)}. {fix}")
        value = members[key]
    return value


def _constant(path: str, source: str, name: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for `\d` in a string
            module = ast.parse(source)
        return _Constants(path, module).text(name)
    except SyntaxError as error:
        raise UsageError(f"{path}:{error.lineno}: this is not valid Python: {error.msg}. Correct it.") from None
    except (RecursionError, MemoryError):
        raise UsageError(f"{path}: {code_span(name)} refers to itself or is nested too deeply. Simplify it.") from None


class _Constants:
    """Works out a module's text constants without running it."""

    def __init__(self, path: str, module: ast.Module) -> None:
        self._path, self._module = path, module
        self._texts: dict[str, str] = {}
        self._values: dict[str, ast.expr] = {}
        for statement in module.body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    self._values[name] = value

    def text(self, name: str) -> str:
        if name in self._texts:
            return self._texts[name]
        if name not in self._values:
            fix = suggestion(name, self._values) if self._values else "Assign the prompt to it there."
            raise UsageError(f"{self._path}: {code_span(name)} is not assigned at the top level of the file. {fix}")
        lines = sorted(node.lineno for node in ast.walk(self._module) if _binds(node, name) and hasattr(node, "lineno"))
        if len(lines) > 1:
            raise UsageError(
                f"{self._path}:{lines[1]}: {code_span(name)} is assigned again, "
                "so its value is not known without running the file. Assign it once."
            )
        self._texts[name] = self._evaluate(self._values[name])
        return self._texts[name]

    def _evaluate(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(str(text)) if not re.search("[\ud800-\udfff]", text):
                return text
            case ast.Name(name):
                return self.text(name)
            case ast.BinOp(left, ast.Add(), right):
                text = self._evaluate(left) + self._evaluate(right)
                if len(text) > MAX_CHARACTERS:
                    raise UsageError(f"{self._path}:{node.lineno}: this text is too long. Shorten it.")
                return text
            case ast.Call(ast.Attribute(value, method), [], []) if method in _TRIMS:
                return _TRIMS[method](self._evaluate(value))
            case ast.Call(function, [argument], []) if ast.unparse(function) in _DEDENTS:
                return _DEDENTS[ast.unparse(function)](self._evaluate(argument))
        raise UsageError(
            f"{self._path}:{node.lineno}: refbot does not run this file, and so reads only plain strings, `+`, "
            "`strip()` and `dedent()`. In place of an f-string, write a plain string and fill it with `format()`."
        )


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.alias):
        return (node.asname or node.name) == name
    return isinstance(node, ast.Name) and node.id == name and not isinstance(node.ctx, ast.Load)
