"""The References page and its timeline in words, for the terminal, the ledger's README and the dashboard."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.reference import Acceptance, AcceptedLosses
from refbot.core.records.runs import MetricValue
from refbot.core.records.status import (
    LatestRun,
    Overview,
    Progress,
    PromotionRecord,
    ReferenceSummary,
    TargetStatus,
    VersionSwitch,
)
from refbot.core.wording import code_span, format_names, format_score, pluralize
from refbot.references.page.health import LABELS, has_schedule, web_address, worst_first
from refbot.report import formatting, terminal

MAX_SKIPPED = 10
AFTER_EDIT = "It tested another prompt, model or suite than the reference."
NO_LEDGER = (
    "This clone lacks the branch `refbot/runs`, so nothing that the bot has seen is shown. "
    "If the bot has run, `git fetch` brings it."
)


def facts(status: TargetStatus, now: datetime | None) -> Iterator[str]:
    """Yield the sentences about a target. A page that is read later passes None for `now`, and gets dates."""
    if status.trouble:
        yield f"Warning: {status.trouble}"
    if status.reference:
        yield from _reference_facts(status.reference, now)
    if status.unmerged:
        yield describe_unmerged(status.unmerged)
    yield from map(describe_waiting, status.acceptances)
    where = " on this machine" if status.source == "local" else ""
    if latest := status.latest_run:
        result = describe_result(latest)
        edit = f" {AFTER_EDIT}" if latest.after_edit else ""
        yield f"Latest live run{where}, {_when(latest.at, now)}: {result}.{edit}"
    for candidate, whose in ((status.candidate, where), (status.local_candidate, " on this machine")):
        if candidate:
            yield f"CANDIDATE{whose}: {code_span(candidate.model)}, {describe_progress(candidate)}."
    yield from more_facts(status, now)


def more_facts(status: TargetStatus, now: datetime | None) -> Iterator[str]:
    """Yield the sentences on retiring models, on when the next promotion is expected, and on what jobs spent."""
    yield from map(formatting.retirement, status.retirements)
    if status.candidate and status.candidate.expected:
        if has_schedule(status, now):
            yield f"The scheduled job is expected to propose the promotion on {status.candidate.expected}."
        else:
            since = f" since {status.scheduled_on}" if status.scheduled_on else ""
            yield f"No scheduled job has run{since}, and it is the one that makes the runs for a promotion."
    if status.spent:
        yield f"In the last 30 days, jobs made {formatting.spending(status.spent)}."


def describe_result(latest: LatestRun) -> str:
    if latest.part:
        return f"it asked {pluralize(latest.part, 'case')}, which agree with the reference"
    return latest.problem or formatting.figures(latest.figures)


def _reference_facts(reference: ReferenceSummary, now: datetime | None) -> Iterator[str]:
    model, promotion = format_names(reference.answered_by) or code_span(reference.model), reference.promotion
    promoted = f"{_when(promotion.at, now)} in {promotion.commit[:7]}" if promotion else _when(reference.promoted, now)
    yield (
        f"{reference.state}: {formatting.name(reference.provider)} {model}, "
        f"{reference.qualifying_runs} qualifying runs, consistency {reference.consistency:.0%}, promoted {promoted}."
    )
    yield f"The reference's scores: {formatting.figures(reference.figures)}."
    if reference.accepted:
        yield describe_accepted(reference.accepted)
    if reference.drift:
        yield f"Needs refresh since {reference.drift.since:%Y-%m-%d}: {reference.drift.detail}."
    if reference.unstable:
        yield describe_unstable(reference)


def _when(at: datetime, now: datetime | None) -> str:
    return formatting.ago(at, now) if now else f"on {formatting.day(at)}"


def describe_progress(candidate: Progress) -> str:
    ready = ", ready to promote" if candidate.ready else ""
    ready = ", worse than the reference" if candidate.is_worse else ready
    return f"{candidate.qualifying_runs}/{candidate.needed} qualifying runs{ready}"


def describe_unmerged(reference: ReferenceSummary) -> str:
    scores = formatting.figures(reference.figures)
    return f"UNMERGED: this checkout has a new reference, with {scores}. It is not enforced until it is merged."


def describe_unstable(reference: ReferenceSummary) -> str:
    return f"Scores vary too much between runs to detect a regression in: {format_names(reference.unstable, 20)}."


def describe_accepted(acceptance: Acceptance) -> str:
    return f"This reference includes a loss. {formatting.accepted(acceptance)}"


def describe_waiting(losses: AcceptedLosses) -> str:
    """Return what a merged acceptance covers, who gave it and why."""
    broke = sorted({case for cases in losses.broke.values() for case in cases}.union(losses.hidden))
    parts = [f"{formatting.name(name)} fell to {format_score(value)}" for name, value in list(losses.fell.items())[:3]]
    if broke:
        parts.append(f"{pluralize(len(broke), 'case')} broke ({format_names(broke)})")
    if losses.edits:
        parts.append(f"the suite had {pluralize(len(losses.edits), 'edit')}")
    covered = f": {', and '.join(parts)}" if parts else ""
    reason = formatting.accepted(Acceptance(losses.reason, losses.by))
    return f"A loss was merged, and waits for the next promotion{covered}. {reason}"


def describe_age(overview: Overview) -> str:
    """Return a sentence that says how old the newest data is."""
    if overview.latest_run_at is None:
        return "No live run is stored."
    return f"The newest live run is from {formatting.moment(overview.latest_run_at)} UTC."


def skipped(status: TargetStatus) -> list[str]:
    """Return a line for each run that did not count, the latest first."""
    runs = status.candidate.passed_over if status.candidate else []
    return [f"{code_span(run.run)} ({formatting.moment(run.at)}): {run.why}" for run in reversed(runs)]


def text(overview: Overview) -> str:
    """Return what `refbot status` prints."""
    lines = terminal.paragraph(f"{overview.posture}. {overview.advice}", "") + terminal.paragraphs(overview.errors)
    for status in worst_first(overview.targets):
        lines += ["", f"{formatting.title(status.slot)}: {LABELS[status.health].lower()}"]
        listed = list(facts(status, overview.at))
        listed += [f"Did not count: {line}." for line in skipped(status)[:MAX_SKIPPED]]
        if status.retired:
            listed.append(f"RETIRED: {pluralize(len(status.retired), 'reference')}; see `refbot history`.")
        if step := status.next_step:
            listed.append(f"Next: {step.text} {step.url or code_span(step.command, 300)}")
        lines += terminal.paragraphs(listed)
    if overview.lacks_ledger:
        lines += ["", *terminal.paragraph(NO_LEDGER, "")]
    return "\n".join(lines)


def history(title: str, promotions: Sequence[PromotionRecord]) -> str:
    """Return what `refbot history` prints for one target."""
    entries = list(map(_describe_promotion, promotions)) or ["No promotion has been committed."]
    return "\n".join([title, *terminal.paragraphs(entries)])


def _describe_promotion(promoted: PromotionRecord) -> str:
    scores = "the target was removed" if promoted.removed else formatting.figures(promoted.figures)
    who = f"{promoted.at:%Y-%m-%d} {promoted.commit[:7]} by {code_span(promoted.author)}"
    line = f"{who}: {scores}, on {format_names(promoted.answered_by) or code_span(promoted.model)}."
    return f"{line} {formatting.accepted(promoted.accepted)}" if promoted.accepted else line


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
