"""Self-contained HTML and SVG: a page of Markdown, the dashboard and the trend chart."""

import html
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from refbot.core.records.status import Overview, TargetStatus
from refbot.core.text import escape_reordering
from refbot.report import formatting, references_page
from refbot.wording import format_names, format_score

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
    environment.globals |= {
        "formatting": formatting,
        "page": references_page,
        "format_names": format_names,
        "format_score": format_score,
    }
    return environment


def page(title: str, markdown: str) -> str:
    """Return a whole HTML page that shows the Markdown."""
    return templates().get_template("page.html").render(title=title, body=Markup(_markdown().render(markdown)))


def chart(standings: Sequence[TargetStatus]) -> str:
    """Return an SVG with a panel for each target: its runs in order, and the reference's score as a dashed line."""
    panels = [_panel(standing) for standing in standings if standing.trend]
    return templates().get_template("trend.svg").render(panels=panels)


def _panel(standing: TargetStatus) -> dict[str, object]:
    figures = standing.reference.figures if standing.reference else []
    reference_score = next((figure.value for figure in figures if figure.name == standing.figure), None)
    values = [point.value for point in standing.trend]
    if reference_score is not None:
        values.append(reference_score)
    low, high = max(0, min(values) - 0.05), min(1, max(values) + 0.05)
    step = 500 / max(1, len(standing.trend) - 1)
    heights = [round(110 - 80 * (value - low) / (high - low), 1) for value in values]
    points = [(round(50 + step * index, 1), heights[index]) for index in range(len(standing.trend))]
    line = None if reference_score is None else heights[-1]
    return {"standing": standing, "low": low, "high": high, "points": points, "line": line}


def dashboard(overview: Overview) -> str:
    """Return the References page as a whole HTML page."""
    charts = [Markup(chart([standing])) if standing.trend else "" for standing in overview.targets]
    return templates().get_template("dashboard.html").render(title="References", overview=overview, charts=charts)
