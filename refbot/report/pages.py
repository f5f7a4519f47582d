"""Self-contained HTML and SVG: the printable report, the dashboard and the trend chart."""

import html
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from refbot.core.outcome import Outcome, TargetOutcome
from refbot.core.records.status import Overview, TargetStatus
from refbot.report import comment, formatting, references_page
from refbot.report.markdown import WHOLE, blocks, details, table
from refbot.report.selection import shown_lane
from refbot.version import __version__
from refbot.wording import code_span, format_names, format_score

_LINE_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def _highlight(source: str, language: str, _: str) -> str:
    lines = source.removesuffix("\n").split("\n") if language == "diff" else []
    return "".join(
        f'<span class="line {_LINE_CLASSES.get(line[:1], "")}">{html.escape(line)}\n</span>' for line in lines
    )


@cache
def _markdown() -> MarkdownIt:
    """HTML is on for our own tables. Users' text reaches it inside code spans and fences only."""
    return MarkdownIt("commonmark", {"highlight": _highlight}).enable("table")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("refbot.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["inline"] = lambda text: Markup(_markdown().renderInline(text))
    templates.globals |= {
        "formatting": formatting,
        "page": references_page,
        "format_names": format_names,
        "format_score": format_score,
    }
    return templates


def page(title: str, markdown: str) -> str:
    plain_alerts = markdown.replace("> [!CAUTION]\n", "").replace("> [!WARNING]\n", "")
    return _templates().get_template("page.html").render(title=title, body=Markup(_markdown().render(plain_alerts)))


def _tested(target: TargetOutcome) -> str:
    rows = [
        [
            f"{formatting.title(target.paths.slot)}, {name}",
            f"{len(lane.run.cases):,}",
            formatting.moment(lane.run.origin.at),
            code_span(lane.run.origin.commit[:7] or "none") + " with edits" * (not lane.run.origin.clean),
            format_names(lane.run.answered_by),
            code_span(lane.run.setup.baseline_key),
        ]
        for name, lane in (("recorded", target.recorded), ("live", target.live))
        if lane
    ]
    header = ["What was tested", "Cases", "When (UTC)", "Commit", "Model that answered", "Baseline key"]
    return table(header, rows, (1,)) if rows else ""


def _all_cases(target: TargetOutcome) -> str:
    """As HTML, since Markdown takes seconds over many thousand rows."""
    lane = shown_lane(target)
    statuses = lane.comparison.cases if lane and lane.comparison else {}
    rows = _templates().get_template("cases.html").render(cases=lane.run.cases if lane else {}, statuses=statuses)
    return details(f"Every case of {html.escape(str(target.paths.slot))}", rows)


def report(outcome: Outcome) -> str:
    body = blocks(
        "# refbot report",
        *map(_tested, outcome.targets),
        comment.render(outcome, comment.CommentContext(), WHOLE).replace("<details>", "<details open>"),
        *map(_all_cases, outcome.targets),
        f"<sub>Written by refbot {__version__} on {formatting.moment(outcome.at)} UTC.</sub>",
    )
    return page("refbot report", body)


def chart(standings: Sequence[TargetStatus]) -> str:
    """One panel for each target: its runs in order, with the reference's score as a dashed line."""
    panels = []
    for standing in standings:
        figures = standing.reference.figures if standing.reference else []
        level = next((figure.value for figure in figures if figure.name == standing.figure), None)
        values = [point.value for point in standing.trend] + ([] if level is None else [level])
        if standing.trend:
            low, high = max(0, min(values) - 0.05), min(1, max(values) + 0.05)
            step = 500 / max(1, len(standing.trend) - 1)
            heights = [round(110 - 80 * (value - low) / (high - low), 1) for value in values]
            points = [(round(50 + step * index, 1), heights[index]) for index in range(len(standing.trend))]
            line = None if level is None else heights[-1]
            panels.append({"standing": standing, "low": low, "high": high, "points": points, "line": line})
    return _templates().get_template("trend.svg").render(panels=panels)


def dashboard(overview: Overview) -> str:
    charts = [Markup(chart([standing])) if standing.trend else "" for standing in overview.targets]
    return _templates().get_template("dashboard.html").render(title="References", overview=overview, charts=charts)
