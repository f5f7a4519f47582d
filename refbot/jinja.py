"""Parses and renders a template with Jinja. It is imported only if a template needs it."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NoReturn

from jinja2 import (
    FunctionLoader,
    StrictUndefined,
    TemplateAssertionError,
    TemplateError,
    TemplateSyntaxError,
    Undefined,
    meta,
)
from jinja2.exceptions import SecurityError

from refbot import sandbox
from refbot.core.errors import UsageError
from refbot.core.text import as_text
from refbot.wording import code_span

Render = Callable[[Mapping[str, Any]], str]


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


def parse(source: str, where: str) -> tuple[frozenset[str], Render]:
    """Return the variables that a template reads, and a function that renders it."""
    try:
        names = frozenset(meta.find_undeclared_variables(_sandbox().parse(source)))
        return names, partial(_render, _sandbox().compile_with_limits(source))
    except TemplateSyntaxError as error:
        raise UsageError(f"{where}, line {error.lineno}: {_explain_syntax(error)}") from None
    except RecursionError:
        raise UsageError(f"{where}: the template is nested too deeply. Simplify it.") from None


def _render(compiled: Any, variables: Mapping[str, Any]) -> str:
    try:
        return sandbox.render(compiled, variables)
    except TemplateError as error:
        raise ValueError(str(error)) from None


def _explain_syntax(error: TemplateSyntaxError) -> str:
    """Return the cause and the fix of a syntax error, with Jinja's names for the closing braces spelled out."""
    cause = (error.message or "").rstrip(".")
    cause = cause.replace("'end of print statement'", "`}}`").replace("'end of statement block'", "`%}`")
    fix = "Put text that is not a template between {% raw %} and {% endraw %}."
    if isinstance(error, TemplateAssertionError):  # valid syntax, but with an unknown filter or test
        fix = "Check the spelling. All of Jinja's built-in filters are available, except `random`."
    return f"the template cannot be read: {cause}. {fix}"
