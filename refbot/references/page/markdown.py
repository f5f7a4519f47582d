"""Renders the References page as the README of the ledger branch. It is read later, so it gives dates, not ages."""

from refbot.core.records.status import Health, NextStep, Overview, Posture, TargetStatus
from refbot.core.wording import code_span, pluralize
from refbot.references.page import words
from refbot.references.page.health import LABELS, worst_first
from refbot.references.page.words import Event, build_timeline
from refbot.report import formatting
from refbot.report.markdown.syntax import blocks, bullets, details, fenced, small_print, table

_POSTURES: dict[Posture, str] = {
    "Healthy": "✅",
    "Partially degraded": "⚠️",
    "Action needed": "❌",
    "Building confidence": "⏳",
}
_HEALTHS: dict[Health, str] = {"worse": "❌", "stale": "⚠️", "unjudged": "⚠️", "unguarded": "⏳", "holding": "✅"}
MAX_EVENTS = 24


def references_readme(overview: Overview) -> str:
    """Return the whole page. Its chart is the file `trend.svg` beside it."""
    targets = worst_first(overview.targets)
    footer = [
        words.describe_age(overview),
        f"This page was written on {formatting.moment(overview.at)} UTC.",
        "refbot rewrites this branch. If you delete it, you lose only the runs, the trend and the record of drift.",
    ]
    return blocks(
        f"# References: {_POSTURES[overview.posture]} {overview.posture}",
        overview.advice,
        table(["Target", "State", "Next"], map(_row, targets)),
        "![The scores of recent runs. The numbered marks are listed under each target.](trend.svg)",
        *map(_section, targets),
        small_print([" ".join(footer)]) + "\n",
    )


def _row(status: TargetStatus) -> list[str]:
    state = f"{_HEALTHS[status.health]} {LABELS[status.health]}".replace(" ", "&nbsp;")
    return [formatting.title(status.slot), state, _step(status.next_step) if status.next_step else ""]


def _step(step: NextStep) -> str:
    return f"[{step.text}]({step.url})" if step.url else f"{step.text} {code_span(step.command, 300)}"


def _section(status: TargetStatus) -> str:
    skipped, events = words.skipped(status), build_timeline(status)
    retired = f" ({len(status.retired)} RETIRED)" if status.retired else ""
    return blocks(
        f"## {formatting.title(status.slot)}",
        bullets(list(words.facts(status, None))),
        details(f"{pluralize(len(skipped), 'run')} did not count", bullets(skipped)),
        f"### History{retired}" if events else "",
        *map(_event, events[:MAX_EVENTS]),
        "`refbot history` lists the earlier promotions." if len(events) > MAX_EVENTS else "",
    )


def _event(event: Event) -> str:
    commit = code_span(event.commit[:7]) if event.commit else ""
    if event.url:
        commit = f"[{commit}]({event.url})"
    line = " · ".join(filter(None, [f"**{event.number}**", formatting.day(event.at), commit, f"{event.title}."]))
    notes = [*event.notes, "No prompt or setting changed."] if event.diff == [] else event.notes
    return blocks(" ".join([line, *notes]), details("Prompt diff", fenced(event.diff, "diff")) if event.diff else "")
