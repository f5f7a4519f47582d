"""The phrases that every report shares."""

import re
from collections.abc import Sequence
from datetime import datetime

from refbot.core.compare import Comparison, Movement
from refbot.core.gate import Finding
from refbot.core.reference import Acceptance
from refbot.core.runs import Figure, Slot
from refbot.core.text import code, count, score, told_apart

_WORD = re.compile(r"[A-Za-z]+(?:[ _-][A-Za-z]+)*\d{0,2}")
_EFFECTS = {
    "blocks": "",
    "advisory": "Advisory: ",
    "inherited": "Inherited from the base branch: ",
    "accepted": "Accepted: ",
}


def name(text: str) -> str:
    """Bare where Markdown and GitHub can make nothing of it."""
    return text if len(text) <= 40 and _WORD.fullmatch(text) else code(text, 60)


def title(slot: Slot) -> str:
    parts = [slot.tenant] * (slot.tenant != "default") + [slot.suite] + [slot.target] * (slot.target != "main")
    return " / ".join(map(name, parts))


def scores(before: float | None, after: float | None) -> str:
    return " → ".join(told_apart(before, after))


def ratio(figure: Figure) -> str:
    return f"{round(figure.counts[0], 1):g}/{figure.counts[1]}" if figure.counts else count(figure.cases, "case")


def figures(listed: Sequence[Figure]) -> str:
    return ", ".join(f"{name(figure.name)} {score(figure.value)}" for figure in listed[:3])


def leading(comparison: Comparison) -> Movement | None:
    """The figure that tells the story best."""
    moved = (movement for movement in comparison.movements if movement.status == comparison.verdict)
    return next(moved, comparison.movements[0] if comparison.movements else None)


def counts(comparison: Comparison) -> str:
    return ", ".join(f"{number:,} {status}" for status, number in comparison.counts.items() if number)


def finding(found: Finding) -> str:
    return _EFFECTS[found.effect] + found.message


def accepted(acceptance: Acceptance) -> str:
    return f"Accepted{' by ' + code(acceptance.by) if acceptance.by else ''}: {code(acceptance.reason, 500)}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${dollars:.6f}".rstrip("0")[:7]


def ago(then: datetime, now: datetime) -> str:
    days = (now - then).days
    return "today" if days < 1 else f"{count(days, 'day')} ago"


def moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M}"
