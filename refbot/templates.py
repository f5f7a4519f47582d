"""Sandboxed Jinja templates over a case's variables."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any, NoReturn

from jinja2 import (
    FunctionLoader,
    StrictUndefined,
    TemplateAssertionError,
    TemplateError,
    TemplateSyntaxError,
    Undefined,
    meta,
    nodes,
)
from jinja2.exceptions import SecurityError

from refbot import sandbox
from refbot.core.errors import UsageError
from refbot.core.text import as_text, normalize_name
from refbot.wording import code_span, suggestion

Variables = Mapping[str, Any]


def _refuse_file(name: str) -> NoReturn:
    raise SecurityError(
        f"it asks for the file {code_span(name)}, but only a prompt can read a file, and only with a plain "
        '`{% include "file" %}`. Write that, or copy the text into the template'
    )


@cache
def _sandbox() -> sandbox.Sandbox:
    return sandbox.Sandbox(
        loader=FunctionLoader(_refuse_file),
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Undefined) else as_text(value),
    )


class Template:
    """A parsed template. `names` holds the variables that it reads, and `where` is its place for messages."""

    def __init__(self, source: str, where: str) -> None:
        self.where = where
        try:
            tree = _sandbox().parse(source)
            self._pieces = _plain_pieces(tree)
            self.names = frozenset(meta.find_undeclared_variables(tree))
            self._compiled = None if self._pieces is not None else _sandbox().compile_with_limits(source)
        except TemplateSyntaxError as error:
            raise UsageError(f"{where}, line {error.lineno}: {_explain_syntax(error)}") from None
        except RecursionError:
            raise UsageError(f"{where}: the template is nested too deeply. Simplify it.") from None

    @property
    def is_plain(self) -> bool:
        """Whether the template holds only text and `{{ name }}`."""
        return self._compiled is None

    def render(self, variables: Variables) -> str:
        """Return the template filled with `variables`. Raise `UsageError` if one is missing or the template fails."""
        values = variables if variables.keys() >= self.names else _with_aliases(variables, self.names)
        try:
            if self._compiled is not None:
                return sandbox.render(self._compiled, values)
            filled = ""
            for text, is_variable in self._pieces or ():
                filled += as_text(values[text]) if is_variable else text
                if len(filled) > sandbox.MAX_OUTPUT:
                    sandbox.check_size(len(filled))
            return filled
        except (KeyError, TemplateError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"{self.where}: {self._explain(error, values)}") from None
        except MemoryError:
            raise UsageError(f"{self.where}: the template ran out of memory. Simplify it.") from None

    def verify(self, variables: Variables) -> None:
        """Raise the `UsageError` that `render` would raise. A plain template with all its variables is not rendered."""
        if self._compiled is not None or not variables.keys() >= self.names:
            self.render(variables)

    def _explain(self, error: Exception, values: Variables) -> str:
        for name in sorted(self.names - values.keys()):
            if repr(name) in str(error):
                optional = f" If it is optional, test `{name} is defined`." if self._compiled else ""
                return f"the variable {code_span(name)} is undefined. {suggestion(name, values)}{optional}"
        return f"the template failed: {str(error).rstrip('.')}."


def _explain_syntax(error: TemplateSyntaxError) -> str:
    """Return the cause and the fix of a syntax error, with Jinja's names for the closing braces spelled out."""
    cause = (error.message or "").rstrip(".")
    cause = cause.replace("'end of print statement'", "`}}`").replace("'end of statement block'", "`%}`")
    fix = "Put text that is not a template between {% raw %} and {% endraw %}."
    if isinstance(error, TemplateAssertionError):  # valid syntax, but with an unknown filter or test
        fix = "Check the spelling. All of Jinja's built-in filters are available, except `random`."
    return f"the template cannot be read: {cause}. {fix}"


def _plain_pieces(tree: nodes.Template) -> list[tuple[str, bool]] | None:
    """Split a template into (text, is_variable) pieces, or return None if it has more than text and `{{ name }}`.

    Joining these pieces is ten times faster than rendering with Jinja.
    """
    if not all(isinstance(node, nodes.Output) for node in tree.body):
        return None
    pieces = []
    for node in (child for output in tree.body for child in output.iter_child_nodes()):
        if isinstance(node, nodes.TemplateData):
            pieces.append((node.data, False))
        elif isinstance(node, nodes.Name):
            pieces.append((node.name, True))
        else:
            return None
    return pieces


def _with_aliases(variables: Variables, names: frozenset[str]) -> Variables:
    """Return the variables, adding each of `names` that matches one of them apart from case, spaces or hyphens."""
    normalized = {normalize_name(name): value for name, value in variables.items()}
    return {name: normalized[normalize_name(name)] for name in names if normalize_name(name) in normalized} | dict(
        variables
    )


@lru_cache(maxsize=1024)
def template(source: str, where: str) -> Template:
    """Return the parsed template, from a cache if it was parsed before."""
    return Template(source, where)


def filler(value: Any, where: str, used: list[Template]) -> Callable[[Variables], Any]:
    """Return a function that renders every string inside a JSON value. The templates found are appended to `used`."""
    if isinstance(value, str) and "{" in value:
        used.append(template(value, where))
        return used[-1].render
    if isinstance(value, list):
        items = [filler(item, where, used) for item in value]
        return lambda variables: [item(variables) for item in items]
    if isinstance(value, dict):
        members = {key: filler(item, where, used) for key, item in value.items()}
        return lambda variables: {key: member(variables) for key, member in members.items()}
    return lambda _: value
