"""Parses and renders a template with Jinja, within limits on its time and memory. It is imported only if needed."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any, NoReturn

from jinja2 import (
    FunctionLoader,
    StrictUndefined,
    Template,
    TemplateAssertionError,
    TemplateError,
    TemplateSyntaxError,
    Undefined,
    meta,
    nodes,
)
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from refbot.core.errors import UsageError
from refbot.core.text import MAX_TEMPLATE_OUTPUT, TEMPLATE_OUTPUT_TOO_LONG, as_text
from refbot.core.wording import code_span

MAX_COMPUTED = 100_000_000  # characters in all the values that one rendering computes
MAX_STEPS = 1_000_000  # turns of loops, and calls
MAX_EXPONENT = 64
MAX_BITS = 10_000

# The filters and methods whose result can be as long as a number that they are given.
_TAKE_A_SIZE = frozenset({"center", "ljust", "rjust", "zfill", "batch", "slice", "round", "to_bytes", "tojson"})
_PLACEHOLDER = re.compile(r"%(?:\(\w*\))?([-+ #\d.*]+)|\{[^{}:]*:([^}]*)\}")
Render = Callable[[Mapping[str, Any]], str]


@dataclass
class _Work:
    """What one rendering has used so far."""

    steps: int = 0
    characters: int = 0


_work: ContextVar[_Work] = ContextVar("work")


def check_size(size: int) -> None:
    """Raise `SecurityError` if a text of this many characters is too long."""
    if size > MAX_TEMPLATE_OUTPUT:
        raise SecurityError(TEMPLATE_OUTPUT_TOO_LONG)


def _count_steps(steps: int) -> None:
    work = _work.get()
    work.steps += steps
    if work.steps > MAX_STEPS:
        raise SecurityError(f"its loops and calls exceed the limit of {MAX_STEPS:,} steps")


def _count_characters(size: int) -> None:
    check_size(size)
    work = _work.get()
    work.characters += size
    if work.characters > MAX_COMPUTED:
        raise SecurityError(f"the values that it computes exceed the limit of {MAX_COMPUTED:,} characters")


def _size(value: Any) -> int:
    """Return about how long the value is as text. The count stops once it passes the limit."""
    size, waiting = 0, [value]
    while waiting and size <= MAX_TEMPLATE_OUTPUT:
        item = waiting.pop()
        if isinstance(item, str | bytes):
            size += len(item)
        elif isinstance(item, list | tuple | dict):
            size += len(item)
            waiting += item.items() if isinstance(item, dict) else item
        elif isinstance(item, int) and item.bit_length() > MAX_BITS:
            raise SecurityError(f"a number exceeds the limit of {MAX_BITS:,} bits")
    return size


def _measured(value: Any) -> Any:
    _count_characters(_size(value))
    return value


def _looped(items: Iterable[Any]) -> list[Any]:
    listed = list(items)
    _count_steps(len(listed))
    return listed


def _growth(name: str, subject: Any, arguments: Sequence[Any]) -> int:
    """Return how many characters a filter or method may add to `subject`, so that it can be refused before it runs."""
    number = max((abs(one) for one in arguments if isinstance(one, int)), default=0)
    if name in _TAKE_A_SIZE:
        return number
    if not isinstance(subject, str):
        return 0
    texts = [one for one in arguments if isinstance(one, str)]
    longest = max(map(len, texts), default=0)
    match name:
        case "indent" | "expandtabs":
            return max(number, longest) * (subject.count("\n" if name == "indent" else "\t") + 1)
        case "replace" if len(texts) == 2:
            return subject.count(texts[0]) * (len(texts[1]) - len(texts[0]))
        case "join" if arguments:
            return len(subject) * len(arguments[0])
        case "format" | "format_map":
            formats = " ".join(old or new for old, new in _PLACEHOLDER.findall(subject))
            given_width = number if "*" in formats or "{" in formats else 0
            return given_width + sum(map(int, re.findall(r"\d+", formats)))
    return 0


def _limited_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    start = 1 if hasattr(function, "jinja_pass_arg") else 0  # Jinja gives some filters its context first

    @wraps(function)
    def limited(*arguments: Any, **named: Any) -> Any:
        subject, *others = (*arguments[start:], *named.values())
        if name == "join" and others:  # the filter takes the items first, and the method takes the separator first
            items = list(subject)
            arguments = (*arguments[:start], items, *arguments[start + 1 :])
            subject, others = others[0], [items]
        check_size(_growth(name, subject, others))
        return _measured(function(*arguments, **named))

    return limited


def _join_pieces(pieces: Iterable[str]) -> str:
    listed, size = [], 0
    for piece in pieces:
        size += len(piece)
        check_size(size)
        listed.append(piece)
    _count_characters(size)
    return "".join(listed)


class _AddCounters(NodeTransformer):
    """Rewrites the parts of a template that Jinja's sandbox has no hook for, so that they pass through a counter."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **named: Any) -> nodes.Node:
        node = super().generic_visit(node, *arguments, **named)
        through = partial(_filter_node, line=node.lineno)
        if isinstance(node, nodes.For):
            node.iter = through("_looped", node.iter)
        elif isinstance(node, nodes.Concat):
            node.nodes = [through("_measured", part) for part in node.nodes]
        is_built = isinstance(node, nodes.Concat | nodes.List | nodes.Dict)
        if is_built or (isinstance(node, nodes.Tuple) and node.ctx == "load"):
            return through("_measured", node)
        return node


def _filter_node(name: str, node: nodes.Node, line: int) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=line)


class Sandbox(ImmutableSandboxedEnvironment):
    """Compiles templates that count their work. Render them with `render`."""

    intercepted_binops = frozenset({"+", "*", "**", "%"})
    concat = staticmethod(_join_pieces)  # joins the output of macros and blocks

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Without `random` a case always makes the same request. Without `range`, loops cover only the case's own data.
        self.globals.clear()
        self.filters = {name: _limited_filter(name, one) for name, one in self.filters.items() if name != "random"}
        self.filters |= {"_measured": _measured, "_looped": _looped}

    def compile_with_limits(self, source: str) -> Template:
        tree = _AddCounters().visit(self.parse(source))
        tree.set_environment(self)
        return self.from_string(tree)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and max(abs(left), abs(right)) > MAX_EXPONENT:
            raise SecurityError(f"`**` takes numbers up to {MAX_EXPONENT}")
        if operator == "%" and isinstance(left, str):
            check_size(_growth("format", left, right if isinstance(right, tuple) else [right]))
        for repeated, times in ((left, right), (right, left)):
            if operator == "*" and isinstance(repeated, str | bytes | list | tuple):
                check_size(len(repeated) * times)
        return _measured(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        _count_steps(1)
        method = getattr(function, "__wrapped__", function)  # the sandbox wraps `str.format`
        name = getattr(method, "__name__", "")
        if arguments and (name == "join" or isinstance(function, LoopContext)):
            arguments = (_looped(arguments[0]), *arguments[1:])
        check_size(_growth(name, getattr(method, "__self__", None), [*arguments, *named.values()]))
        return _measured(super().call(context, function, *arguments, **named))


def render(template: Template, variables: Mapping[str, Any]) -> str:
    """Return a template's output. Raise `SecurityError` if it passes a limit."""
    token = _work.set(_Work())
    try:
        return _join_pieces(template.generate(variables))
    finally:
        _work.reset(token)


def _refuse_file(name: str) -> NoReturn:
    raise SecurityError(
        f"it asks for the file {code_span(name)}, but only a prompt can read a file, and only with a plain "
        '`{% include "file" %}`. Write that, or copy the text into the template'
    )


@cache
def _sandbox() -> Sandbox:
    return Sandbox(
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
        return render(compiled, variables)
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
