"""Lists a target's promotions and changes of model version, which the trend chart marks by number."""

from collections.abc import Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.runs import MetricValue
from refbot.core.records.status import PromotionRecord, TargetStatus, VersionSwitch
from refbot.report import formatting
from refbot.report.target_health import web_address
from refbot.wording import code_span, format_names, format_score, pluralize


class Event(Struct, frozen=True):
    """One entry of a target's history. `title` and `notes` are lines of Markdown."""

    kind: Literal["promotion", "version"]
    at: datetime
    commit: str
    title: str
    notes: list[str]
    diff: list[str] | None  # It is empty if no prompt or setting changed, and None if that is not known.
    accepts_loss: bool = False
    number: int = 0
    url: str = ""  # The commit's web page.


def promotions(status: TargetStatus) -> list[PromotionRecord]:
    """Return the known promotions, newest first."""
    current = status.reference.promotion if status.reference else None
    return [current, *status.retired] if current else status.retired


def build_timeline(status: TargetStatus) -> list[Event]:
    """Return the events, newest first. They are numbered from the oldest."""
    records, repository = promotions(status), status.links.repository
    events = [_promotion(record, before) for record, before in zip_longest(records, records[1:])][::-1]
    events = sorted([*events, *map(_switch, status.versions)], key=lambda event: event.at)
    numbered = [replace(event, number=number) for number, event in enumerate(events, 1)]
    return [replace(event, url=_commit_url(repository, event.commit)) for event in reversed(numbered)]


def _commit_url(repository: str, commit: str) -> str:
    return web_address(f"{repository}/commit/{commit}") if commit else ""


def _promotion(record: PromotionRecord, before: PromotionRecord | None) -> Event:
    title = "The target was removed"
    if not record.removed:
        title = f"Promoted: {_scores(record.figures, before.figures if before else [])}"
    model = format_names(record.answered_by) or code_span(record.model)
    notes = [f"{code_span(record.author)} committed it, and {model} answered its runs."]
    if record.accepted:
        notes.append(formatting.accepted(record.accepted))
    details = record.details
    if details and details.broke:
        notes.append(f"{pluralize(len(details.broke), 'case')} broke: {format_names(details.broke, 10)}.")
    diff = details.diff if details else None
    return Event("promotion", record.at, record.commit, title, notes, diff, record.accepted is not None)


def _scores(figures: Sequence[MetricValue], before: Sequence[MetricValue]) -> str:
    if not figures:
        return "no scores"
    first, old = figures[0], {figure.name: figure.value for figure in before}
    value = formatting.scores(old[first.name], first.value) if first.name in old else format_score(first.value)
    return f"{formatting.name(first.name)} {value}"


def _switch(switch: VersionSwitch) -> Event:
    who = "judge" if switch.is_judge else "model"
    title = f"Another {who} version: {format_names(switch.before)} → {format_names(switch.now)}"
    return Event("version", switch.at, switch.commit, title, [], switch.diff)
