"""Renders the References page as one HTML file, and serves it on loopback for `dashboard --serve`."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import Any

from refbot.core.errors import RefbotError, UsageError
from refbot.core.records.status import Health, Overview, Posture
from refbot.core.text import printable
from refbot.providers.loopback import LoopbackServer
from refbot.references.page import words
from refbot.references.page.chart import build_chart
from refbot.references.page.health import LABELS, web_address, worst_first
from refbot.references.page.words import build_timeline
from refbot.replies.console import Console
from refbot.report.html.pages import read_assets, templates
from refbot.report.json import to_json
from refbot.report.model import Mood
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
_TEXT = "text/plain; charset=utf-8"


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
            words=words,
            build_chart=build_chart,
            build_timeline=build_timeline,
            web_address=web_address,
        )
    )


_ROUTES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "/": ("text/html; charset=utf-8", dashboard_page),
    "/api/dashboard/baselines": ("application/json", to_json),
}


def _answer(read_overview: Callable[[], Overview], request: dict[str, Any]) -> tuple[str, str, str]:
    # Another site's page could otherwise read this one, by pointing its own name at loopback.
    if request.get("HTTP_HOST", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
        return "403 Forbidden", _TEXT, "Open this page as 127.0.0.1 or localhost."
    if request["REQUEST_METHOD"] != "GET":
        return "405 Method Not Allowed", _TEXT, "The dashboard is read-only."
    if request["PATH_INFO"] not in _ROUTES:
        return "404 Not Found", _TEXT, f"The routes are {' and '.join(_ROUTES)}."
    kind, render = _ROUTES[request["PATH_INFO"]]
    try:
        return "200 OK", kind, render(read_overview())
    except RefbotError as error:
        return "500 Internal Server Error", _TEXT, str(error)


def serve(read_overview: Callable[[], Overview], port: int, console: Console) -> None:
    """Serve the page until Ctrl-C is pressed."""

    def application(request: dict[str, Any], start: Callable[..., Any]) -> Iterable[bytes]:
        status, kind, body = _answer(read_overview, request)
        start(status, [("Content-Type", kind), ("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")])
        return [console.secrets.mask(body).encode()]

    try:
        server = LoopbackServer(application, 2, port)
    except OSError:
        raise UsageError(f"Port {port} is in use or not allowed. Choose another with `--port`.") from None
    with closing(server), suppress(KeyboardInterrupt):
        console.print_result(f"The dashboard is at {server.url}/ until you press Ctrl-C.")
        while True:
            time.sleep(0.5)
