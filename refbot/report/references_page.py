"""The References page in words: for the terminal, and as the README of the ledger branch."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from refbot.core.overview import Overview, Promoted, Standing
from refbot.core.text import code, count, some
from refbot.report import terminal, words
from refbot.report.markdown import blocks, bullets, details

ICONS = {"Healthy": "✅", "Partially degraded": "⚠️", "Action needed": "❌", "Building confidence": "⏳"}
MAX_SKIPPED = 10


def _facts(standing: Standing, now: datetime) -> Iterator[str]:
    if trusted := standing.reference:
        model = some(trusted.answered_by) or code(trusted.model)
        yield (
            f"{trusted.state}: {words.name(trusted.provider)} {model}, {trusted.qualifying_runs} qualifying runs, "
            f"consistency {trusted.consistency:.0%}, promoted {words.ago(trusted.promoted, now)}."
        )
        yield f"Scores: {words.figures(trusted.figures)}."
        if trusted.drift:
            yield f"Needs refresh since {trusted.drift.since:%Y-%m-%d}: {trusted.drift.detail}."
        if trusted.unstable:
            yield f"Too unstable to tell anything: {some(trusted.unstable, 20)}."
    if candidate := standing.candidate:
        ready = ", ready to promote" * candidate.ready
        runs = f"{candidate.qualifying_runs}/{candidate.needed} qualifying runs"
        yield f"CANDIDATE: {code(candidate.model)}, {runs}{ready}."
    if standing.trouble:
        yield f"Warning: {standing.trouble}"


def skipped(standing: Standing) -> list[str]:
    runs = standing.candidate.passed_over if standing.candidate else []
    return [f"{code(run.run)} ({words.moment(run.at)}): {run.why}" for run in reversed(runs)]


def promotion(promoted: Promoted) -> str:
    scores = "the target was removed" if promoted.removed else words.figures(promoted.figures)
    who = f"{promoted.at:%Y-%m-%d} {promoted.commit[:7]} by {code(promoted.author)}"
    line = f"{who}: {scores}, on {some(promoted.answered_by) or code(promoted.model)}."
    return f"{line} {words.accepted(promoted.accepted)}" if promoted.accepted else line


def markdown(overview: Overview) -> str:
    sections = [
        blocks(
            f"## {words.title(standing.slot)}",
            bullets(list(_facts(standing, overview.at))),
            details(f"{count(len(skipped(standing)), 'run')} did not count", bullets(skipped(standing))),
            details(f"{len(standing.retired)} RETIRED", bullets(list(map(promotion, standing.retired)))),
        )
        for standing in overview.targets
    ]
    return blocks(
        f"# References: {ICONS[overview.posture]} {overview.posture}",
        overview.advice,
        "![The scores of recent runs](trend.svg)",
        *sections,
        f"<sub>As of {words.moment(overview.at)} UTC. refbot rewrites this branch. "
        "Deleting it costs only the candidates' progress and the drift marks.</sub>\n",
    )


def text(overview: Overview) -> str:
    lines = terminal.paragraph(f"{overview.posture}. {overview.advice}", "")
    for standing in overview.targets:
        lines += ["", words.title(standing.slot)]
        facts = list(_facts(standing, overview.at))
        facts += [f"Did not count: {line}." for line in skipped(standing)[:MAX_SKIPPED]]
        if standing.retired:
            facts.append(f"RETIRED: {count(len(standing.retired), 'reference')}; see `refbot history`.")
        lines += [line for fact in facts for line in terminal.paragraph(fact, "  ", "    ")]
    return "\n".join(lines)


def history(title: str, promotions: Sequence[Promoted]) -> str:
    entries = list(map(promotion, promotions)) or ["No promotion has been committed."]
    return "\n".join([title, *(line for entry in entries for line in terminal.paragraph(entry, "  ", "    "))])
