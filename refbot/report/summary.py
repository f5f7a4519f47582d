"""Puts the gate's decision on one target into words: what happened, and what to do next."""

import shlex

from refbot.core.compare import COMPARED
from refbot.core.gate.findings import Kind
from refbot.core.outcome import LaneResult, TargetOutcome
from refbot.report import formatting
from refbot.report.messages import describe_edits, describe_finding, describe_with_effect
from refbot.report.model import Mood
from refbot.report.selection import shown_comparison, shown_lane
from refbot.wording import code_span, format_names, pluralize

MAX_EDIT_NOTES = 10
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


def headline_scores(target: TargetOutcome, lane: LaneResult | None) -> str:
    """Return a colon and the lane's most important figure, to end a headline, or an empty string."""
    if lane is None:
        return ""
    source = "live " if lane is target.live and target.recorded else ""
    low = [one for one in lane.run.figures if one.under_floor]
    if low and not (lane.comparison and lane.comparison.verdict == "worse"):
        return f": {source}{formatting.figures(low[:1])}"
    change = formatting.leading(lane.comparison) if lane.comparison else None
    if change:
        return f": {source}{formatting.figure_change(change)}"
    known = [one for one in lane.run.figures if one.value is not None]
    return f": {source}{formatting.figures(known[:1])}" if known else ""


def headline(target: TargetOutcome) -> tuple[Mood, str]:
    """Return the mood, and one line that names the target and says how it did."""
    mood, text = _state(target)
    return mood, f"{formatting.title(target.paths.slot)} {text}"


def _state(target: TargetOutcome) -> tuple[Mood, str]:
    effects, blocking = target.decision.effects, target.decision.blocking_kinds
    scores = headline_scores(target, shown_lane(target))
    if target.removed:
        if blocking:
            return "bad", "was removed"
        return "neutral", "was removed, as accepted" if "accepted" in effects else "was removed"
    for kind, text in _BLOCKED.items():
        if kind in blocking:
            if kind in ("worse", "floor") or shown_lane(target) is target.live:
                return "bad", text + scores
            return "bad", text
    if "accepted" in effects:
        return "doubtful", f"has an accepted loss{scores}"
    if "advisory" in effects:
        return "doubtful", f"looks worse than its stale reference{scores}"
    if target.recorded and target.live and target.live.decision.verdict == "worse" and "inherited" not in effects:
        return "doubtful", f"passes on its recordings, but not live{headline_scores(target, target.live)}"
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
    """Return the sentences that go under the headline, the most important first."""
    lines = [formatting.accepted(target.change.accepted)] if target.change.accepted else []
    comparison = shown_comparison(target)
    confusion = comparison.confusion if comparison else None
    for finding in target.decision.findings:
        # The sentence about the confusion says the same more usefully, and the score diff names the cases.
        if not (confusion and finding.kind == "worse" and finding in target.decision.blocking):
            lines.append(describe_with_effect(finding))
    if target.change.adopting:
        lines.append(
            "Lane A is not gating yet: there are no recordings and no reference. The first promotion adds both."
        )
    if target.live and (target.recorded or target.change.adopting):
        told = {finding.kind for finding in target.decision.findings}
        lines += [
            f"In the live run, which does not block: {describe_finding(f)}"
            for f in target.live.decision.findings
            if f.kind not in told
        ]
    if comparison and confusion:
        sentence = (
            f"{confusion.cases:,} of {pluralize(comparison.counts['worse'], 'broken case')} are "
            f"{code_span(confusion.expected, 60)} answered as {code_span(confusion.answered, 60)}."
        )
        shows_deciding_lane = shown_lane(target) is (target.recorded or target.live)
        if shows_deciding_lane and not target.change.accepted:
            lines.insert(0, sentence)
        else:
            lines.append(sentence)
    if comparison and comparison.rule_changes:
        lines.append(
            f"Rule change: an edited threshold changes pass or fail for {format_names(comparison.rule_changes)}."
        )
    lines += zero_score_warnings(target)
    if target.drift:
        lines.append(f"The reference is STALE, so lower scores do not block: {target.drift.detail}.")
    progress = target.progress
    if progress and not target.change.promoted:
        lines.append(f"The candidate has {progress.qualifying_runs}/{progress.needed} qualifying runs.")
    return lines


def zero_score_warnings(target: TargetOutcome) -> list[str]:
    """Return a warning if the change brings a reference in which every case scores 0 on some check."""
    checks = target.change.promoted.at_zero if target.change.promoted else []
    if not checks:
        return []
    return [
        f"Every case scores 0 on {format_names(checks)}, so this reference cannot detect a regression there. "
        "Use `refbot run` to compare the replies with what is expected."
    ]


def next_step(target: TargetOutcome, *, commands: bool, base: str = "") -> str:
    """Return what to do next, or an empty string. `commands` says whether the reader can comment `/refbot`."""
    blocking = target.decision.blocking_kinds
    flags = f" --suite {shlex.quote(target.suite_path)}" if target.suite_path not in ("refbot.yml", "") else ""
    if base:
        flags += f" --base {shlex.quote(base)}"
    record = f"run {code_span('refbot record' + flags, 300)}"
    if commands:
        record += " or comment `/refbot record`"
        accept = "comment `/refbot accept <reason>`"
    else:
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
        if target.explanation.prompt_edits:
            fix = f"fix the cause, then {record}."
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


def detection_limits(target: TargetOutcome) -> list[str]:
    """Return phrases that say which regressions the comparison could have missed."""
    lane = shown_lane(target)
    if not (lane and lane.comparison and lane.comparison.movements) or lane.run.narrowed:
        return []
    limits = lane.comparison.limits
    at_zero = target.reference.at_zero if target.reference else []
    if limits.drop is not None:
        decimals = 2 if limits.drop >= 0.01 else 3
        phrases = [f"this suite can detect a fall of about {limits.drop:.{decimals}f} or more"]
    elif at_zero:
        phrases = ["this suite cannot reliably detect a fall in its overall score"]
    else:
        phrases = ["this suite has too few cases to reliably detect a fall in its overall score"]
    if at_zero:
        phrases.append(f"no fall can be detected in {format_names(at_zero)}, where every case already scores 0")
    if not limits.names_one_case:
        phrases.append("more runs are needed to detect a single broken case")
    return phrases


def notes(target: TargetOutcome) -> list[str]:
    """Return short sentences about edits to the suite, unstable cases, detection limits and Lane B."""
    lines = []
    comparison = shown_comparison(target)
    if comparison:
        lines += [f"Edited since the reference: {edit}." for edit in describe_edits(comparison.edits)[:MAX_EDIT_NOTES]]
        if comparison.limits.unstable:
            lines.append(
                f"Scores vary too much between runs to detect a regression in: "
                f"{format_names(comparison.limits.unstable)}."
            )
    limits = detection_limits(target)
    if limits:
        lines.append(f"With this reference, {', and '.join(limits)}.")
    if target.live:
        spend = target.live.run.spend
        tokens = f"{spend.usage.input:,} tokens in and {spend.usage.output:,} out"
        lines.append(
            f"Live run {target.live.run.id}: {pluralize(spend.calls, 'call')}, "
            f"{tokens}, cost {formatting.money(spend.cost)}."
        )
    if target.live_skipped:
        lines.append(f"Lane B was skipped: {target.live_skipped}.")
    return lines
