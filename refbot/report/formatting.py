"""The phrases that every report shares."""

import re
from collections.abc import Sequence
from datetime import datetime

from refbot.core.compare import Comparison, MetricChange
from refbot.core.records.reference import Acceptance
from refbot.core.records.runs import MetricValue, TargetId
from refbot.wording import code_span, format_score, format_score_pair, pluralize

_WORD = re.compile(r"[A-Za-z]+(?:[ _-][A-Za-z]+)*\d{0,2}")


def name(text: str) -> str:
    """Bare where Markdown and GitHub can make nothing of it."""
    return text if len(text) <= 40 and _WORD.fullmatch(text) else code_span(text, 60)


def title(slot: TargetId) -> str:
    parts = [slot.tenant] * (slot.tenant != "default") + [slot.suite] + [slot.target] * (slot.target != "main")
    return " / ".join(map(name, parts))


def scores(before: float | None, after: float | None) -> str:
    return " → ".join(format_score_pair(before, after))


def ratio(figure: MetricValue) -> str:
    return f"{round(figure.counts[0], 1):g}/{figure.counts[1]}" if figure.counts else pluralize(figure.cases, "case")


def figures(listed: Sequence[MetricValue]) -> str:
    return ", ".join(f"{name(figure.name)} {format_score(figure.value)}" for figure in listed[:3])


def leading(comparison: Comparison) -> MetricChange | None:
    """The figure that tells the story best."""
    moved = (movement for movement in comparison.movements if movement.status == comparison.verdict)
    return next(moved, comparison.movements[0] if comparison.movements else None)


def counts(comparison: Comparison) -> str:
    return ", ".join(f"{number:,} {status}" for status, number in comparison.counts.items() if number)


def accepted(acceptance: Acceptance) -> str:
    return f"Accepted{' by ' + code_span(acceptance.by) if acceptance.by else ''}: {code_span(acceptance.reason, 500)}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${dollars:.6f}".rstrip("0")[:7]


def ago(then: datetime, now: datetime) -> str:
    days = (now - then).days
    return "today" if days < 1 else f"{pluralize(days, 'day')} ago"


def moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M}"
