"""Renders the References page as one HTML file, which needs no script."""

from refbot.core.records.status import Health, Overview, Posture
from refbot.core.text import printable
from refbot.report import references_page
from refbot.report.html.chart import build_chart
from refbot.report.html.pages import read_assets, templates
from refbot.report.model import Mood
from refbot.report.overview import worst_first
from refbot.report.target_health import LABELS, web_address
from refbot.report.timeline import build_timeline
from refbot.version import __version__

_MOODS: dict[Posture | Health, Mood] = {
    "Healthy": "good",
    "Partially degraded": "doubtful",
    "Action needed": "bad",
    "Building confidence": "neutral",
    "holding": "good",
    "worse": "bad",
    "stale": "doubtful",
    "unjudged": "doubtful",
    "unguarded": "neutral",
}


def dashboard_page(overview: Overview) -> str:
    """Return the whole page."""
    page = templates().get_template("dashboard/page.html")
    return printable(
        page.render(
            style=read_assets("theme.css", "dashboard/dashboard.css"),
            version=__version__,
            overview=overview,
            targets=worst_first(overview.targets),
            moods=_MOODS,
            labels=LABELS,
            words=references_page,
            build_chart=build_chart,
            build_timeline=build_timeline,
            web_address=web_address,
        )
    )
