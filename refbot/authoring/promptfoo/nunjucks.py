"""Finds what Jinja would read differently from Nunjucks, the template language of promptfoo."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, meta, nodes

from refbot.authoring.draft import Json, Losses
from refbot.core.text import normalize_name
from refbot.core.wording import code_span
from refbot.suite.cases import RESERVED

# A variable whose name means something else in a case gets this prefix. The adapters take it off again.
RENAMED = "var_"
_TAG = re.compile(r"\{%-?\s*raw\s*-?%\}.*?\{%-?\s*endraw\s*-?%\}|(\{\{.*?\}\}|\{%.*?%\})", re.DOTALL)
_WORD = re.compile(r"""'[^']*'|"[^"]*"|\.\s*\w+|(\w+)""")
# Both languages give these the same meaning.
_SAME_NODES = {"Output", "TemplateData", "Name", "Const", "Getattr", "Getitem", "If", "For", "Not", "And", "Or"}
_SAME_FILTERS = {"upper", "lower", "trim", "join", "safe", "first", "last"}
_METHODS = {"length", *dir(dict), *dir(list), *dir(str)} - {"index", "title", "format", "count"}
_BUILT_IN = {"env", "_conversation"}


def case_name(name: str) -> str:
    """Return the name that a variable has in a case."""
    return RENAMED + name if normalize_name(name) in RESERVED or normalize_name(name) == "tools" else name


def to_jinja(source: str) -> str:
    """Return the template with its variables named as they are in the cases."""

    def rename(tag: re.Match[str]) -> str:
        return _WORD.sub(lambda word: case_name(word[1]) if word[1] else word[0], tag[1]) if tag[1] else tag[0]

    return _TAG.sub(rename, source)


@lru_cache(maxsize=1024)
def _parse(source: str) -> tuple[nodes.Template, frozenset[str]]:
    """Return a template's tree and its variables. One that cannot be read has neither, and is refused later."""
    try:
        tree = Environment(autoescape=True).parse(source)
        return tree, frozenset(meta.find_undeclared_variables(tree))
    except (TemplateSyntaxError, RecursionError):
        return nodes.Template([]), frozenset()


def prepare_case(source: str, variables: Json, losses: Losses, place: str) -> None:
    """Give a case each variable that the template reads and it lacks, and name what may be filled differently."""
    tree, names = _parse(source)
    for name in sorted(names - variables.keys() - _BUILT_IN):
        if normalize_name(name) in map(normalize_name, variables):
            losses.add(f"{code_span(name)} now reads a variable whose name differs from it in case or spacing.", place)
        else:
            variables[name] = ""  # Nunjucks prints nothing for it.
    for construct in _differences(tree, variables):
        losses.add(f"Templates are now Jinja, which may read {construct} differently from Nunjucks.", place)


def _differences(tree: nodes.Template, variables: Json) -> Iterator[str]:
    for node in tree.find_all(nodes.Node):
        kind = type(node).__name__
        if isinstance(node, nodes.Filter):
            if node.name not in _SAME_FILTERS:
                yield f"the filter {code_span(node.name)}"
        elif isinstance(node, nodes.Getattr) and node.attr in _METHODS:
            yield code_span(f".{node.attr}")
        elif kind not in _SAME_NODES:
            yield "an expression or tag other than a variable, `if` and `for`"
        if isinstance(node, nodes.Output) and any(_is_nested(_value(one, variables)) for one in node.nodes):
            yield "a list or mapping that is printed whole (it prints JSON)"
        if isinstance(node, nodes.If):
            tested = [_value(one, variables) for one in (node.test, *node.test.find_all(nodes.Expr))]
            if any(value in ([], {}) for value in tested):
                yield "a test of an empty list or mapping (it is false)"
        if isinstance(node, nodes.For):
            items = _value(node.iter, variables)
            if isinstance(items, dict):
                yield "a loop over a mapping"
            elif isinstance(items, list) and isinstance(node.target, nodes.Name) and items:
                body = nodes.Template(node.body)
                yield from _differences(body, variables | {node.target.name: items[0]})


def _is_nested(value: Any) -> bool:
    return value is None or isinstance(value, list | dict)


def _value(node: nodes.Node, variables: Json) -> Any:
    """Return the value of a plain expression such as `order.lines[0]`, or "" for any other."""
    if isinstance(node, nodes.Name):
        return variables.get(node.name, "")
    try:
        if isinstance(node, nodes.Getattr):
            return _value(node.node, variables)[node.attr]
        if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
            return _value(node.node, variables)[node.arg.value]
    except (LookupError, TypeError):
        pass
    return ""
