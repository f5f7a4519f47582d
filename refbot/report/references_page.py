"""The References page in words: for the terminal, and as the README of the ledger branch."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from refbot.core.records.status import Overview, PromotionRecord, TargetStatus
from refbot.report import formatting, terminal
from refbot.report.markdown.syntax import blocks, bullets, details
from refbot.wording import code_span, format_names, pluralize

ICONS = {"Healthy": "✅", "Partially degraded": "⚠️", "Action needed": "❌", "Building confidence": "⏳"}
MAX_SKIPPED = 10


def _facts(standing: TargetStatus, now: datetime) -> Iterator[str]:
    trusted, candidate = standing.reference, standing.candidate
    if trusted:
        model = format_names(trusted.answered_by) or code_span(trusted.model)
        yield (
            f"{trusted.state}: {formatting.name(trusted.provider)} {model}, {trusted.qualifying_runs} qualifying runs, "
            f"consistency {trusted.consistency:.0%}, promoted {formatting.ago(trusted.promoted, now)}."
        )
        yield f"Scores: {formatting.figures(trusted.figures)}."
        if trusted.drift:
            yield f"Needs refresh since {trusted.drift.since:%Y-%m-%d}: {trusted.drift.detail}."
        if trusted.unstable:
            yield f"Scores vary too much between runs to detect a regression in: {format_names(trusted.unstable, 20)}."
    if candidate:
        ready = ", ready to promote" if candidate.ready else ""
        runs = f"{candidate.qualifying_runs}/{candidate.needed} qualifying runs"
        yield f"CANDIDATE: {code_span(candidate.model)}, {runs}{ready}."
    if standing.trouble:
        yield f"Warning: {standing.trouble}"


def skipped(standing: TargetStatus) -> list[str]:
    """Return a line for each run that did not count, the latest first."""
    runs = standing.candidate.passed_over if standing.candidate else []
    return [f"{code_span(run.run)} ({formatting.moment(run.at)}): {run.why}" for run in reversed(runs)]


def promotion(promoted: PromotionRecord) -> str:
    """Return a line that says when a reference was promoted, by whom, and with what scores."""
    scores = "the target was removed" if promoted.removed else formatting.figures(promoted.figures)
    who = f"{promoted.at:%Y-%m-%d} {promoted.commit[:7]} by {code_span(promoted.author)}"
    line = f"{who}: {scores}, on {format_names(promoted.answered_by) or code_span(promoted.model)}."
    return f"{line} {formatting.accepted(promoted.accepted)}" if promoted.accepted else line


def markdown(overview: Overview) -> str:
    """Return the README of the ledger branch."""
    sections = [
        blocks(
            f"## {formatting.title(standing.slot)}",
            bullets(list(_facts(standing, overview.at))),
            details(f"{pluralize(len(skipped(standing)), 'run')} did not count", bullets(skipped(standing))),
            details(f"{len(standing.retired)} RETIRED", bullets(list(map(promotion, standing.retired)))),
        )
        for standing in overview.targets
    ]
    return blocks(
        f"# References: {ICONS[overview.posture]} {overview.posture}",
        overview.advice,
        "![The scores of recent runs](trend.svg)",
        *sections,
        f"<sub>As of {formatting.moment(overview.at)} UTC. refbot rewrites this branch. "
        "If you delete it, you lose only the runs collected so far and the record of drift.</sub>\n",
    )


def text(overview: Overview) -> str:
    """Return what `refbot status` prints."""
    lines = terminal.paragraph(f"{overview.posture}. {overview.advice}", "")
    for standing in overview.targets:
        lines += ["", formatting.title(standing.slot)]
        facts = list(_facts(standing, overview.at))
        facts += [f"Did not count: {line}." for line in skipped(standing)[:MAX_SKIPPED]]
        if standing.retired:
            facts.append(f"RETIRED: {pluralize(len(standing.retired), 'reference')}; see `refbot history`.")
        lines += terminal.paragraphs(facts)
    return "\n".join(lines)


def history(title: str, promotions: Sequence[PromotionRecord]) -> str:
    """Return what `refbot history` prints for one target."""
    entries = list(map(promotion, promotions)) or ["No promotion has been committed."]
    return "\n".join([title, *terminal.paragraphs(entries)])
