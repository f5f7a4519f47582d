"""Lays out the trend chart: scores by date, each reference with its noise band, and numbered marks.

Horizontal places are percentages, so the chart fits any width and its text keeps its size.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from refbot.core.records.runs import MetricValue
from refbot.core.records.status import NoiseBand, Overview, TargetStatus
from refbot.references.page.health import worst_first
from refbot.references.page.words import Event, build_timeline, promotions
from refbot.report.html.pages import templates

TOP, BOTTOM = 56, 206  # The plot's edges in pixels. The marks stand above it.
MARGIN = 0.03  # The share of the time axis that is left empty at each end.
MAX_TICKS = 5
_TIME_STEPS = [timedelta(minutes=minutes) for minutes in (1, 5, 15, 60, 180, 360)]
_TIME_STEPS += [timedelta(days=days) for days in (1, 2, 4, 7, 14, 28, 56, 182, 365)]
_SCORE_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25)
_LEGEND = {
    "bot": "The bot's runs",
    "local": "Runs on this machine",
    "band": "Reference and noise band",
    "promotion": "Promotion",
    "version": "Another model version",
}
_A_MONDAY = datetime(2001, 1, 1, tzinfo=UTC)


class Level(NamedTuple):
    """A reference's score and noise band, during the time in which it was the reference."""

    start: datetime
    end: datetime
    value: float
    noise: NoiseBand | None


class Chart(Struct, frozen=True):
    status: TargetStatus
    levels: list[Level]
    marks: list[Event]
    start: datetime
    end: datetime
    score_ticks: list[float]

    def x(self, at: datetime) -> float:
        """Return a time's place, as a percentage of the width."""
        return round(100 * (at - self.start) / (self.end - self.start), 2)

    def y(self, value: float) -> float:
        """Return a score's place, in pixels from the top."""
        low, high = self.score_ticks[0], self.score_ticks[-1]
        return round(BOTTOM - (BOTTOM - TOP) * (value - low) / (high - low), 1)

    def legend(self) -> dict[str, str]:
        """Return the name of each part that this chart has."""
        parts: set[str] = {point.source for point in self.status.trend} | {event.kind for event in self.marks}
        if self.levels:
            parts.add("band")
        return {part: name for part, name in _LEGEND.items() if part in parts}

    def time_ticks(self) -> Iterator[tuple[datetime, str]]:
        """Yield a few round times, each with its label."""
        step = next((step for step in _TIME_STEPS if (self.end - self.start) / step <= MAX_TICKS), _TIME_STEPS[-1])
        at, labelled_day = _A_MONDAY + math.ceil((self.start - _A_MONDAY) / step) * step, None
        while at <= self.end:
            date = f"{at.day} {at:%b}"
            if step >= timedelta(days=1):
                yield at, date
            else:
                yield at, f"{at:%H:%M}" if at.date() == labelled_day else f"{date} {at:%H:%M}"
            at, labelled_day = at + step, at.date()


def build_chart(status: TargetStatus, now: datetime) -> Chart | None:
    """Return the chart, or None if no run has a score. It runs up to `now`, so a time without runs shows as a gap."""
    if not status.trend:
        return None
    last = max(now, status.trend[-1].at)
    first = min(status.trend[0].at, last - timedelta(minutes=2))
    start, end = first - MARGIN * (last - first), last + MARGIN * (last - first)
    levels = list(_levels(status, start, end))
    values = [one.value for one in status.trend] + [level.value for level in levels]
    values += [edge for level in levels if level.noise for edge in (level.noise.low, level.noise.high)]
    marks = [event for event in reversed(build_timeline(status)) if start <= event.at <= end]
    return Chart(status, levels, marks, start, end, _score_ticks(min(values), max(values)))


def chart_image(overview: Overview) -> str:
    """Return one SVG file with a chart for each target."""
    charts = [build_chart(status, overview.at) for status in worst_first(overview.targets)]
    return templates().get_template("trend.svg").render(charts=list(filter(None, charts)))


def _levels(status: TargetStatus, start: datetime, end: datetime) -> Iterator[Level]:
    references: list[tuple[datetime, Sequence[MetricValue], NoiseBand | None]] = [
        (one.at, [] if one.removed else one.figures, one.details.noise if one.details else None)
        for one in promotions(status)
    ]
    if status.reference and not status.reference.promotion:
        references.insert(0, (status.reference.promoted, status.reference.figures, status.reference.noise))
    for since, figures, noise in references:
        value = next((figure.value for figure in figures if figure.name == status.figure), None)
        if value is not None and max(start, since) < end:
            yield Level(max(start, since), end, value, noise if noise and noise.figure == status.figure else None)
        end = min(end, since)


def _score_ticks(lowest: float, highest: float) -> list[float]:
    """Return round scores that enclose these two. They span at least 0.1, so that a tiny move looks tiny."""
    padding = max(0.01, (0.1 - (highest - lowest)) / 2)
    low, high = max(0, min(lowest - padding, 0.9)), min(1, max(highest + padding, 0.1))
    step = next(step for step in _SCORE_STEPS if (high - low) / step <= MAX_TICKS)
    return [number * step for number in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
