"""The pull request comment, which is also the step summary."""

from dataclasses import dataclass
from datetime import datetime

from refbot.core.errors import Exit
from refbot.core.outcome import LaneResult, Outcome, TargetOutcome
from refbot.core.text import clip
from refbot.report import formatting, sections, summary
from refbot.report.markdown import SizeLimits, alert, blocks, bullets, details, fenced, fitted, table
from refbot.report.selection import has_news, shown_lane
from refbot.wording import code_span, format_score

ICONS = {"bad": "❌", "doubtful": "⚠️", "good": "✅", "neutral": "⏳"}
MAX_HEADLINES = 100
MAX_SUMMARY_BYTES = 900_000  # GitHub drops a summary of over 1 MiB whole


@dataclass(frozen=True)
class CommentContext:
    """Where the comment is read."""

    commands: bool = False  # `/refbot` works here
    base: str = ""  # what to give `--base`
    commit: str = ""
    run_url: str = ""


def comment(outcome: Outcome, context: CommentContext) -> str:
    return fitted(lambda sizes: render(outcome, context, sizes))


def step_summary(outcome: Outcome, context: CommentContext) -> str:
    """The step summary has room for more."""
    text = render(outcome, context, SizeLimits(rows=200, diff_lines=200, cell=200))
    return text if len(text.encode()) <= MAX_SUMMARY_BYTES else comment(outcome, context)


def render(outcome: Outcome, context: CommentContext, sizes: SizeLimits) -> str:
    targets = sorted(outcome.targets, key=lambda target: list(ICONS).index(summary.headline(target)[0]))
    rerouted = [line for target in targets for line in target.change.rerouted]
    warning = ["**This change alters where a key is sent.** Review that first.", *rerouted[: sizes.rows + 1]]
    problems = [clip(message, 1000 * (sizes.rows + 1)) for message in map(str, outcome.problems[: sizes.rows + 1])]
    stopped = blocks("### ❌ A suite could not be run", "**Blocks the merge.**", fenced(problems, "text"))
    shown = targets[: sizes.targets]
    if len(targets) > 1:
        shown = [target for target in shown if has_news(target)]
    others = [_headline(target) for target in targets if all(target is not one for one in shown)]
    about = [f"refbot judged commit {context.commit[:7]}"] * bool(context.commit)
    about += [f"[log and full report]({context.run_url})"] * bool(context.run_url)
    return blocks(
        alert("CAUTION", warning) if rerouted else "",
        stopped if problems else "",
        *(_target(target, context, sizes, outcome.at) for target in shown),
        bullets(others, MAX_HEADLINES),
        f"<sub>{' · '.join(about)}</sub>" if about else "",
    )


def _headline(target: TargetOutcome) -> str:
    mood, text = summary.headline(target)
    return f"{ICONS[mood]} {text}"


def _target(target: TargetOutcome, context: CommentContext, sizes: SizeLimits, now: datetime) -> str:
    blocked = target.decision.exit_code != Exit.FINE
    first, *rest = summary.explanation(target) or [""]
    lead = "**Blocks the merge.** " if blocked else ""
    step = summary.next_step(target, commands=context.commands, base=context.base)
    return blocks(
        f"### {_headline(target)}",
        lead + first,
        bullets(rest, sizes.rows + 2),
        *([] if target.removed else [sections.diff_table(target, sizes, "this change"), _lanes(target)]),
        sections.case_lists(target, sizes),
        details("Why Lane B was skipped", code_span(target.live_skipped, 700) * (len(target.live_skipped) > 40)),
        f"**Next:** {step}" if step else "",
        _footer(target, now),
    )


def _result(lane: LaneResult, alarm: str) -> str:
    kinds = {finding.kind for finding in lane.decision.findings if finding.effect == "blocks"}
    if kinds:
        return f"{alarm} " + (
            "worse"
            if "worse" in kinds
            else "outdated"
            if kinds == {"outdated"}
            else "could not judge"
            if lane.decision.verdict == "unjudged"
            else "failed"
        )
    effects = ", ".join(sorted({finding.effect for finding in lane.decision.findings}))
    if lane.decision.verdict in ("worse", "unjudged"):
        return f"⚠️ {lane.decision.verdict} ({effects})" if effects else f"⚠️ {lane.decision.verdict}"
    return "no reference to compare with" if lane.decision.verdict == "no_reference" else f"✅ {lane.decision.verdict}"


def _lanes(target: TargetOutcome) -> str:
    shown = shown_lane(target)
    moved = formatting.leading(shown.comparison) if shown and shown.comparison else None
    name = moved.after.name if moved else shown.run.figures[0].name if shown and shown.run.figures else "score"

    def value(lane: LaneResult) -> str:
        return format_score(next((figure.value for figure in lane.run.figures if figure.name == name), None))

    recorded = ["not gating yet" if target.change.adopting else "not run", "", "", ""]
    if target.recorded:
        recorded[:2] = _result(target.recorded, "❌"), value(target.recorded)
    live = ["skipped" + f": {target.live_skipped}" * (0 < len(target.live_skipped) <= 40), "", "", ""]
    if target.live:
        spends = ([target.reference.spend] if target.reference else []) + [target.live.run.spend]
        cost = (
            " → ".join(formatting.money(spend.cost) for spend in spends) if spends[-1].cost is not None else "unknown"
        )
        latency = " → ".join(f"{spend.latency_ms:,}" for spend in spends if spend.latency_ms is not None)
        live = [
            _result(target.live, "⚠️"),
            value(target.live),
            cost,
            f"{latency} ms" * (spends[-1].latency_ms is not None),
        ]
    label = formatting.name(name)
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
        formatting.name(reference.setup.key.model_id or reference.setup.key.provider),
        f"median of {reference.qualifying} runs",
        f"promoted {formatting.ago(reference.promoted, now)}" + f" at {commit}" * commit.isalnum(),
        *summary.blind_spots(target),
    ]
    return f"<sub>{' · '.join(parts)}</sub>"
