"""The pull request comment, which is also the step summary."""

from dataclasses import dataclass
from datetime import datetime

from refbot.core.errors import Exit
from refbot.core.gate import exit_code
from refbot.core.outcome import Lane, Outcome, TargetOutcome
from refbot.core.text import clip, code, score
from refbot.report import sections, story, words
from refbot.report.markdown import Room, alert, blocks, bullets, details, fenced, fitted, table

ICONS = {"bad": "❌", "doubtful": "⚠️", "good": "✅", "neutral": "⏳"}
MAX_HEADLINES = 100
MAX_SUMMARY_BYTES = 900_000  # GitHub drops a summary of over 1 MiB whole


@dataclass(frozen=True)
class Venue:
    """Where the comment is read."""

    commands: bool = False  # `/refbot` works here
    base: str = ""  # what to give `--base`
    commit: str = ""
    run_url: str = ""


def comment(outcome: Outcome, venue: Venue) -> str:
    return fitted(lambda room: render(outcome, venue, room))


def summary(outcome: Outcome, venue: Venue) -> str:
    """The step summary has room for more."""
    text = render(outcome, venue, Room(rows=200, diff_lines=200, cell=200))
    return text if len(text.encode()) <= MAX_SUMMARY_BYTES else comment(outcome, venue)


def render(outcome: Outcome, venue: Venue, room: Room) -> str:
    targets = sorted(outcome.targets, key=lambda target: list(ICONS).index(story.headline(target)[0]))
    rerouted = [line for target in targets for line in target.rerouted]
    warning = ["**This change alters where a key is sent.** Review that first.", *rerouted[: room.rows + 1]]
    problems = [clip(message, 1000 * (room.rows + 1)) for message, _ in outcome.problems[: room.rows + 1]]
    stopped = blocks("### ❌ A suite could not be run", "**Blocks the merge.**", fenced(problems, "text"))
    shown = targets[: room.targets]
    if len(targets) > 1:
        shown = [target for target in shown if target.has_news]
    others = [_headline(target) for target in targets if all(target is not one for one in shown)]
    about = [f"refbot judged commit {venue.commit[:7]}"] * bool(venue.commit)
    about += [f"[log and full report]({venue.run_url})"] * bool(venue.run_url)
    return blocks(
        alert("CAUTION", warning) if rerouted else "",
        stopped if problems else "",
        *(_target(target, venue, room, outcome.at) for target in shown),
        bullets(others, MAX_HEADLINES),
        f"<sub>{' · '.join(about)}</sub>" if about else "",
    )


def _headline(target: TargetOutcome) -> str:
    mood, text = story.headline(target)
    return f"{ICONS[mood]} {text}"


def _target(target: TargetOutcome, venue: Venue, room: Room, now: datetime) -> str:
    blocked = exit_code(target.findings) != Exit.FINE
    first, *rest = story.explanation(target) or [""]
    lead = "**Blocks the merge.** " if blocked else ""
    step = story.next_step(target, commands=venue.commands, base=venue.base)
    return blocks(
        f"### {_headline(target)}",
        lead + first,
        bullets(rest, room.rows + 2),
        *([] if target.gone else [sections.diff_table(target, room, "this change"), _lanes(target)]),
        sections.case_lists(target, room),
        details("Why Lane B was skipped", code(target.live_skipped, 700) * (len(target.live_skipped) > 40)),
        f"**Next:** {step}" if step else "",
        _footer(target, now),
    )


def _result(lane: Lane, alarm: str) -> str:
    kinds = {finding.kind for finding in lane.findings if finding.effect == "blocks"}
    if kinds:
        return f"{alarm} " + (
            "worse"
            if "worse" in kinds
            else "outdated"
            if kinds == {"outdated"}
            else "could not judge"
            if lane.verdict == "unjudged"
            else "failed"
        )
    effects = ", ".join(sorted({finding.effect for finding in lane.findings}))
    if lane.verdict in ("worse", "unjudged"):
        return f"⚠️ {lane.verdict} ({effects})" if effects else f"⚠️ {lane.verdict}"
    return "no reference to compare with" if lane.verdict == "no_reference" else f"✅ {lane.verdict}"


def _lanes(target: TargetOutcome) -> str:
    shown = target.shown
    moved = words.leading(shown.comparison) if shown and shown.comparison else None
    name = moved.after.name if moved else shown.run.figures[0].name if shown and shown.run.figures else "score"

    def value(lane: Lane) -> str:
        return score(next((figure.value for figure in lane.run.figures if figure.name == name), None))

    recorded = ["not gating yet" if target.adopting else "not run", "", "", ""]
    if target.recorded:
        recorded[:2] = _result(target.recorded, "❌"), value(target.recorded)
    live = ["skipped" + f": {target.live_skipped}" * (0 < len(target.live_skipped) <= 40), "", "", ""]
    if target.live:
        spends = ([target.reference.spend] if target.reference else []) + [target.live.run.spend]
        cost = " → ".join(words.money(spend.cost) for spend in spends) if spends[-1].cost is not None else "unknown"
        latency = " → ".join(f"{spend.latency_ms:,}" for spend in spends if spend.latency_ms is not None)
        live = [
            _result(target.live, "⚠️"),
            value(target.live),
            cost,
            f"{latency} ms" * (spends[-1].latency_ms is not None),
        ]
    label = words.name(name)
    header = ["Lane", "Result", label[0].upper() + label[1:], "Cost per run", "Median latency"]
    rows = [header, ["A · recorded, blocking", *recorded], ["B · live, advisory", *live]]
    header, *rows = (row if target.live else row[:3] for row in rows)
    return table(header, rows, (2, 3, 4))


def _footer(target: TargetOutcome, now: datetime) -> str:
    if not (reference := target.reference):
        return ""
    commit = reference.origin.commit[:7]
    parts = [
        f"Reference: {'STALE' if target.drift else 'ACTIVE'}",
        words.name(reference.setup.key.model_id or reference.setup.key.provider),
        f"median of {reference.qualifying} runs",
        f"promoted {words.ago(reference.promoted, now)}" + f" at {commit}" * commit.isalnum(),
        *story.blind_spots(target),
    ]
    return f"<sub>{' · '.join(parts)}</sub>"
