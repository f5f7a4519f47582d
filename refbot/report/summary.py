"""What happened to one target, and what to do next. The gate has decided; this only tells it."""

import shlex
from typing import Literal

from refbot.core.compare import COMPARED
from refbot.core.gate.findings import Kind
from refbot.core.outcome import LaneResult, TargetOutcome
from refbot.report import formatting
from refbot.report.messages import describe_finding, describe_with_effect
from refbot.report.selection import shown_comparison, shown_lane
from refbot.wording import code_span, format_names, pluralize

Mood = Literal["bad", "doubtful", "good", "neutral"]
_BLOCKED: dict[Kind, str] = {
    "worse": "got worse",
    "reference": "has a reference that no promotion wrote",
    "contract": "broke a contract",
    "floor": "fell under its floor",
    "weaker": "now tests less",
    "hidden": "changed together with its tests",
    "outdated": "needs new recordings",
    "unjudged": "could not be judged",
}


def figure(target: TargetOutcome, lane: LaneResult | None) -> str:
    if lane is None:
        return ""
    source = "live " if lane is target.live and target.recorded else ""
    low = [one for one in lane.run.figures if one.under_floor]
    if low and not (lane.comparison and lane.comparison.verdict == "worse"):
        return f": {source}{formatting.figures(low[:1])}"
    if lane.comparison and (moved := formatting.leading(lane.comparison)):
        return (
            f": {source}{formatting.name(moved.after.name)} {formatting.scores(moved.before.value, moved.after.value)}"
        )
    known = [one for one in lane.run.figures if one.value is not None]
    return f": {source}{formatting.figures(known[:1])}" if known else ""


def headline(target: TargetOutcome) -> tuple[Mood, str]:
    mood, text = _state(target)
    return mood, f"{formatting.title(target.paths.slot)} {text}"


def _state(target: TargetOutcome) -> tuple[Mood, str]:
    effects = {finding.effect for finding in target.decision.findings}
    blocking = {finding.kind for finding in target.decision.findings if finding.effect == "blocks"}
    scores = figure(target, shown_lane(target))
    if target.removed:
        return (
            ("bad", "was removed")
            if blocking
            else ("neutral", "was removed" + ", as accepted" * ("accepted" in effects))
        )
    for kind, text in _BLOCKED.items():
        if kind in blocking:
            tells = kind in ("worse", "floor") or shown_lane(target) is target.live
            return "bad", text + scores * tells
    if "accepted" in effects:
        return "doubtful", f"has an accepted loss{scores}"
    if "advisory" in effects:
        return "doubtful", f"looks worse than its stale reference{scores}"
    if target.recorded and target.live and target.live.decision.verdict == "worse" and "inherited" not in effects:
        return "doubtful", f"passes on its recordings, but not live{figure(target, target.live)}"
    if "inherited" in effects:
        return "good", f"has no new loss{scores}"
    if target.change.promoted:
        return "good", f"gets a new reference{scores}"
    if target.reference is None:
        return "neutral", f"has no reference yet{scores}"
    comparison = shown_comparison(target)
    if comparison and not any(comparison.counts[status] for status in COMPARED):
        return "doubtful", f"could not be compared, as its cases or checks changed{scores}"
    return "good", ("improved" if target.decision.verdict == "improved" else "holds") + scores


def explanation(target: TargetOutcome) -> list[str]:
    lines = [formatting.accepted(target.change.accepted)] if target.change.accepted else []
    comparison = shown_comparison(target)
    confusion = comparison.confusion if comparison else None
    # The confusion says the same more usefully, and the score diff names the cases.
    lines += [
        describe_with_effect(f)
        for f in target.decision.findings
        if not (confusion and (f.kind, f.effect) == ("worse", "blocks"))
    ]
    if target.change.adopting:
        lines.append(
            "Lane A is not gating yet: there are no recordings and no reference. The first promotion brings both."
        )
    if target.live and (target.recorded or target.change.adopting):
        told = {finding.kind for finding in target.decision.findings}
        lines += [
            f"Live, and advisory: {describe_finding(f)}" for f in target.live.decision.findings if f.kind not in told
        ]
    if comparison and confusion:
        lines.insert(
            0 if shown_lane(target) is (target.recorded or target.live) and not target.change.accepted else len(lines),
            f"{confusion.cases:,} of {pluralize(comparison.counts['worse'], 'broken case')} are "
            f"{code_span(confusion.expected, 60)} answered as {code_span(confusion.answered, 60)}.",
        )
    if comparison and comparison.rule_changes:
        lines.append(f"Rule change: a moved threshold flips the verdict of {format_names(comparison.rule_changes)}.")
    lines += unguarded(target)
    if target.drift:
        lines.append(f"The reference is STALE, so scores only advise: {target.drift.detail}.")
    if (progress := target.progress) and not target.change.promoted:
        lines.append(f"The candidate has {progress.qualifying_runs}/{progress.needed} qualifying runs.")
    return lines


def unguarded(target: TargetOutcome) -> list[str]:
    """A warning for whoever approves a new reference."""
    if not (target.change.promoted and (checks := target.change.promoted.at_zero)):
        return []
    return [
        f"Every case scores 0 on {format_names(checks)}, so this reference guards nothing there. "
        "Compare the replies with what is expected, in `refbot run`."
    ]


def next_step(target: TargetOutcome, *, commands: bool, base: str = "") -> str:
    """`commands` says whether the reader can comment `/refbot`."""
    blocking = {finding.kind for finding in target.decision.findings if finding.effect == "blocks"}
    flags = f" --suite {shlex.quote(target.suite_path)}" if target.suite_path not in ("refbot.yml", "") else ""
    flags += f" --base {shlex.quote(base)}" if base else ""
    record = f"run {code_span('refbot record' + flags, 300)}" + " or comment `/refbot record`" * commands
    accept = "comment `/refbot accept <reason>`"
    if not commands:
        runs = f"{code_span('refbot run --runs 7' + flags, 300)} and " if blocking & {"worse", "hidden"} else ""
        accept = f"run {runs}{code_span(f'refbot promote{flags} --accept REASON', 300)}"
    fix = f"fix the cause. If that changes a request, {record}."
    if "reference" in blocking:
        return "restore the reference file from the base branch. Only a promotion may change it."
    if blocking & {"contract", "floor"}:
        return fix
    if "outdated" in blocking:
        return f"{record}."
    if "worse" in blocking:
        fix = f"fix the cause, then {record}." if target.explanation.prompt_edits else fix
        return f"{fix} If the loss is intended, {accept}."
    if blocking & {"weaker", "hidden"}:
        undo = "make the two edits in separate pull requests" if "hidden" in blocking else "put it back"
        return f"{undo}. If it is intended, {accept}."
    if blocking:
        return "fix what stopped the judging, and run again."
    if target.reference is None and not (target.removed or target.change.promoted):
        if base:
            return "merge this. refbot then collects runs on the default branch, and proposes a reference."
        return f"{code_span('refbot promote' + flags, 300)} makes a reference of three or more runs. So will the bot."
    return ""


def blind_spots(target: TargetOutcome) -> list[str]:
    """What the suite could not have seen."""
    lane = shown_lane(target)
    if not (lane and lane.comparison and lane.comparison.movements) or lane.run.narrowed:
        return []
    limits = lane.comparison.limits
    at_zero = target.reference.at_zero if target.reference else []
    drop = "a fall over the whole suite may go unseen" + ", as it has few cases" * (not at_zero)
    if limits.drop is not None:
        drop = f"a drop under about {limits.drop:.{2 if limits.drop >= 0.01 else 3}f} may go unseen"
    spots = [drop, f"{format_names(at_zero)} cannot fall from 0"] if at_zero else [drop]
    return spots + ["it has too few runs to single out one broken case"] * (not limits.names_one_case)
