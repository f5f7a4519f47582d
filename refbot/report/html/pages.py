"""Loads the templates and assets that all HTML pages share, and renders a page of Markdown."""

import html
from functools import cache
from importlib import resources

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from refbot.core.text import escape_reordering
from refbot.core.wording import format_names, format_score
from refbot.report import formatting

_LINE_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def _highlight(source: str, language: str, _: str) -> str:
    lines = source.removesuffix("\n").split("\n") if language == "diff" else []
    return "".join(
        f'<span class="line {_LINE_CLASSES.get(line[:1], "")}">{html.escape(line)}\n</span>' for line in lines
    )


@cache
def _markdown() -> MarkdownIt:
    """Return the parser. It allows HTML for our own tables; users' text is only inside code spans and fences."""
    return MarkdownIt("commonmark", {"highlight": _highlight}).enable("table")


def _without_reordering(value: object) -> object:
    """Return a template's value with text-direction overrides shown as escapes. `Markup` stays `Markup`."""
    if isinstance(value, Markup):
        return Markup(escape_reordering(str(value)))
    return escape_reordering(value) if isinstance(value, str) else value


@cache
def templates() -> Environment:
    """Return the templates of all pages. They escape every value."""
    environment = Environment(
        loader=PackageLoader("refbot.report.html"),
        autoescape=True,
        finalize=_without_reordering,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["inline"] = lambda text: Markup(_markdown().renderInline(text))
    environment.globals |= {"formatting": formatting, "format_names": format_names, "format_score": format_score}
    return environment


def page(title: str, markdown: str) -> str:
    """Return a whole HTML page that shows the Markdown."""
    return templates().get_template("page.html").render(title=title, body=Markup(_markdown().render(markdown)))


def read_assets(*names: str) -> Markup:
    """Return these styles or scripts from the templates' folder, joined, to be put inside a page."""
    folder = resources.files("refbot.report.html") / "templates"
    return Markup("\n".join(folder.joinpath(name).read_text(encoding="utf-8") for name in names))
