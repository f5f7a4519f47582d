"""Sandboxed Jinja templates over a case's variables."""

import keyword
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from refbot.core.errors import UsageError
from refbot.core.text import MAX_TEMPLATE_OUTPUT, TEMPLATE_OUTPUT_TOO_LONG, as_text, normalize_name
from refbot.core.wording import code_span, suggestion

Variables = Mapping[str, Any]

_VARIABLE = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}", re.ASCII)
_JINJAS_OWN_NAMES = {"true", "false", "none", "self", "range", "dict", "lipsum", "cycler", "joiner", "namespace"}


class Template:
    """A parsed template. `names` holds the variables that it reads, and `where` is its place for messages."""

    def __init__(self, source: str, where: str) -> None:
        self.where = where
        self._body: list[tuple[str, bool]] | Callable[[Variables], str]
        parsed = _parse_simple(source)
        if parsed is None:
            from refbot.core import sandbox

            self.names, self._body = sandbox.parse(source, where)
        else:
            self.names, self._body = parsed

    @property
    def is_plain(self) -> bool:
        """Whether the template holds only text and `{{ name }}`."""
        return isinstance(self._body, list)

    def render(self, variables: Variables) -> str:
        """Return the template filled with `variables`. Raise `UsageError` if one is missing or the template fails."""
        values = variables if variables.keys() >= self.names else _with_aliases(variables, self.names)
        try:
            if not isinstance(self._body, list):
                return self._body(values)
            filled = ""
            for text, is_variable in self._body:
                filled += as_text(values[text]) if is_variable else text
                if len(filled) > MAX_TEMPLATE_OUTPUT:
                    raise ValueError(TEMPLATE_OUTPUT_TOO_LONG)
            return filled
        except (KeyError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"{self.where}: {self._explain(error, values)}") from None
        except MemoryError:
            raise UsageError(f"{self.where}: the template ran out of memory. Simplify it.") from None

    def verify(self, variables: Variables) -> None:
        """Raise the `UsageError` that `render` would raise. A plain template with all its variables is not rendered."""
        if not self.is_plain or not variables.keys() >= self.names:
            self.render(variables)

    def _explain(self, error: Exception, values: Variables) -> str:
        for name in sorted(self.names - values.keys()):
            if repr(name) in str(error):
                optional = "" if self.is_plain else f" If it is optional, test `{name} is defined`."
                return f"the variable {code_span(name)} is undefined. {suggestion(name, values)}{optional}"
        return f"the template failed: {str(error).rstrip('.')}."


def _parse_simple(source: str) -> tuple[frozenset[str], list[tuple[str, bool]]] | None:
    """Parse a template of text and `{{ name }}` as Jinja would, which spares loading it. Return None for any other."""
    parts = _VARIABLE.split(source.removesuffix("\n"))
    texts, names = parts[::2], frozenset(parts[1::2])
    if any(re.search(r"\{[{%#]|\{$|\r", text) for text in texts):
        return None
    if any(name.lower() in _JINJAS_OWN_NAMES or keyword.iskeyword(name) for name in names):
        return None
    return names, [(part, index % 2 == 1) for index, part in enumerate(parts) if part]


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
