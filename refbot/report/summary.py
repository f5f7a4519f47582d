"""Writes the sentences that explain the gate's decision on one target."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from refbot.calibration.words import describe_judge_change
from refbot.core.records.runs import Run
from refbot.core.wording import code_span, format_names, pluralize
from refbot.references.lifecycle import LATENCY_FACTOR, LATENCY_MS
from refbot.report import formatting
from refbot.report.messages import describe_edits, describe_finding, describe_with_effect
from refbot.report.outcome import AppWarning, TargetOutcome
from refbot.report.selection import leading_figure, only_live, shown_changes, shown_comparison, shown_lane, shown_trade
from refbot.report.suite_changes import describe_suite_changes
from refbot.verdict.comparison import CaseScoreChange
from refbot.verdict.gate.findings import ScoresWorse
from refbot.verdict.renames import CaseIdentity
from refbot.verdict.systems import sends_other_prompts

MAX_EDIT_NOTES = 10
_APP_WARNINGS: dict[AppWarning, str] = {
    "base cannot run": (
        "The base branch's app could not run here, so its stored scores stand in for it. "
        "`--verbose` shows what was started."
    ),
    "base code unsure": (
        "refbot could not confirm that the base branch's own code ran, so its stored scores stand in for it. "
        "An installed or linked copy of your app can cause that."
    ),
}
DEARER = 1.5  # A run that costs this many times as much is worth a warning.


class Confusion(Struct, frozen=True):
    """A wrong label that several broken cases gave in place of the same expected label."""

    expected: str
    answered: str
    cases: int


def find_confusion(run: Run, shifts: Sequence[CaseScoreChange]) -> Confusion | None:
    """Return the most common wrong label, if at least two and at least a third of the broken cases share it."""
    rules = {rule.name: rule for rule in run.setup.rules}
    broken = {shift.case for shift in shifts if shift.status == "worse"}
    mistakes = {
        (shift.case, note.expected, note.got)
        for shift in shifts
        if shift.status == "worse" and rules[shift.check].compares_labels
        if (note := (run.cases[shift.case].notes or {}).get(shift.check)) and note.expected and note.got
        if note.expected != note.got
    }
    pairs = Counter((expected, got) for _, expected, got in sorted(mistakes))
    for (expected, got), cases in pairs.most_common(1):
        if cases >= 2 and cases * 3 >= len(broken):
            return Confusion(expected, got, cases)
    return None


def explanation(target: TargetOutcome, about_blame: Sequence[str] = ()) -> list[str]:
    """Return the sentences that go under the headline, the most important first."""
    lines = [formatting.accepted(target.change.accepted)] if target.change.accepted else []
    lane, comparison = shown_lane(target), shown_comparison(target)
    broken = shown_changes(lane, "worse") if lane else []
    confusion = find_confusion(lane.run, broken) if lane else None
    for finding in target.decision.findings:
        # The sentence about the confusion says the same more usefully, and the score diff names the cases.
        is_plain_loss = isinstance(finding, ScoresWorse) and all(one.test == "net loss" for one in finding.imbalances)
        if not (confusion and is_plain_loss and finding.effect == "blocks" and len(finding.cases) == len(broken)):
            lines.append(describe_with_effect(finding))
    lines += [_APP_WARNINGS[target.warning]] if target.warning else []
    lines += _about_spending(target)
    lines += _about_the_trade(target)
    lines += describe_suite_changes(target, lane) if lane else []
    lines += map(describe_judge_change, target.judge_changes)
    lines += _about_ci_recordings(target)
    lines += map(formatting.retirement, target.retirements)
    if target.explanation.lacks_history:
        lines.append("This clone is shallow, so some old replies are missing. `git fetch --unshallow` brings them.")
    if target.change.adopting:
        lines.append(
            "Lane A is not gating yet, as there are no replies to compare with. "
            "Once this suite is merged, a job with the API key compares each change with its base branch."
        )
    if target.live and (target.recorded or target.change.adopting):
        lines += [f"In the live run, which does not block: {describe_finding(f)}" for f in only_live(target)]
    if confusion:
        sentence = (
            f"{confusion.cases:,} of {pluralize(len(broken), 'broken case')} are "
            f"{code_span(confusion.expected, 60)} answered as {code_span(confusion.answered, 60)}."
        )
        shows_deciding_lane = shown_lane(target) is (target.recorded or target.live)
        if shows_deciding_lane and not target.change.accepted:
            lines.insert(0, sentence)
        else:
            lines.append(sentence)
    lines[1:1] = about_blame  # Which line did it matters most, after what happened.
    if comparison and comparison.rule_changes:
        lines.append(
            f"Rule change: an edited threshold changes pass or fail for {format_names(comparison.rule_changes)}."
        )
    if target.drift:
        lines.append(f"The reference is STALE, so only a loss against the base branch blocks: {target.drift.detail}.")
    progress = target.progress
    if progress and not target.change.promoted:
        lines.append(f"refbot has {progress.qualifying_runs}/{progress.needed} qualifying runs for the next reference.")
    return lines


def _about_the_trade(target: TargetOutcome) -> list[str]:
    lane, decision, lines = shown_lane(target), target.decision, []
    if lane is None:
        return []
    trade, change = shown_trade(lane), leading_figure(lane)
    if decision.balance_would_pass and "worse" in decision.blocking_kinds:
        lines.append(
            "This suite has `gate: strict`, so any broken case blocks. "
            "With `gate: balance` in the suite file, the fixed cases would make up for these."
        )
    own_findings = [one for one in lane.decision.findings if one.effect != "inherited"]
    if trade and trade.broke and not any(one.kind in ("worse", "hidden") or one.is_unjudged for one in own_findings):
        checks = Counter(check for _, check in trade.broke) - Counter(check for _, check in trade.fixed)
        why = "that is within the check's `tolerance`" if checks else "the change loses no more than it gains"
        lines.append(
            f"{pluralize(len(trade.broken_cases), 'case')} broke ({format_names(trade.broken_cases)}). "
            f"Under `gate: balance` that does not block, because {why}."
        )
    for since_reference in lane.comparison.movements if lane.comparison and change else ():
        if (
            change
            and since_reference.after.name == change.after.name
            and since_reference.before.value != change.before.value
        ):
            lines.append(
                "The headline compares with the base branch. "
                f"Since the reference: {formatting.figure_change(since_reference)}."
            )
    if lane.decision.cleared_floors:
        names = format_names(sorted(lane.decision.cleared_floors))
        lines.append(f"{names} is under its floor in this run but not when asked again, so it does not block.")
    return lines


def _about_spending(target: TargetOutcome) -> list[str]:
    """Return a warning if the change makes a run much dearer or much slower than the reference's."""
    lane, reference = shown_lane(target), target.reference
    if (
        not (lane and reference and target.change.touched)
        or lane.run.errors
        or not sends_other_prompts(reference, lane.run)
    ):
        return []
    was, now, lines = reference.spend, lane.run.spend, []
    # Per case, so that adding cases is not taken for a dearer system.
    scale = _active_cases(reference.cases.values()) / _active_cases(lane.run.cases.values())
    if was.cost and now.cost and now.cost * scale >= DEARER * was.cost:
        amounts = f"{formatting.money(was.cost)} → {formatting.money(now.cost * scale)}"
        lines.append(f"**A run costs {now.cost * scale / was.cost:.1f} times as much** as the reference's: {amounts}.")
    elif not (was.cost and now.cost):
        old, new = was.usage.input + was.usage.output, round((now.usage.input + now.usage.output) * scale)
        if old and new >= DEARER * old:
            lines.append(f"**A run uses {new / old:.1f} times as many tokens** as the reference's: {old:,} → {new:,}.")
    latency = target.live.run.spend.latency_ms if target.live else None
    if was.latency_ms and latency and latency >= max(LATENCY_FACTOR * was.latency_ms, was.latency_ms + LATENCY_MS):
        times = f"{was.latency_ms:,} → {latency:,} ms"
        lines.append(f"**A reply takes {latency / was.latency_ms:.1f} times as long** as in the reference: {times}.")
    return lines


def _active_cases(cases: Iterable[CaseIdentity]) -> int:
    return max(1, sum(not case.suspended for case in cases))


def _about_ci_recordings(target: TargetOutcome) -> list[str]:
    recording = target.ci_recording
    if recording.error:
        return [
            f"This job recorded the missing replies but could not keep them, "
            f"so its scores are only advice. {recording.error}"
        ]
    if recording.replayed and any(finding.is_regression for finding in target.decision.blocking):
        return [
            "CI recorded these replies, and running the job again replays them. "
            "If you think they were an unlucky draw, commit new ones with `refbot record --all`."
        ]
    return []


def detection_limits(target: TargetOutcome) -> list[str]:
    """Return phrases that say which regressions the comparison could have missed."""
    lane = shown_lane(target)
    if not (lane and lane.comparison and lane.comparison.movements and lane.comparison.limits) or lane.run.narrowed:
        return []
    limits = lane.comparison.limits
    at_zero = target.reference.at_zero if target.reference else []
    if limits.drop is not None:
        decimals = 2 if limits.drop >= 0.01 else 3
        phrases = [f"this suite can reliably detect a fall of about {limits.drop:.{decimals}f} or more"]
    elif at_zero:
        phrases = ["this suite cannot reliably detect a fall in its overall score"]
    else:
        phrases = ["this suite has too few cases to reliably detect a fall in its overall score"]
    if at_zero:
        phrases.append(f"no fall can be detected in {format_names(at_zero)}, where every case already scores 0")
    return phrases


def _describe_spend(run: Run) -> str:
    spend = run.total_spend or run.spend
    tokens = f"{spend.usage.input:,} tokens in and {spend.usage.output:,} out"
    text = f"Live run {run.id}: {pluralize(spend.calls, 'call')}, {tokens}, cost {formatting.money(spend.cost)}."
    if run.total_spend and run.total_spend.uncounted:
        text += f" {run.total_spend.uncounted:,} of the calls gave no answer, and may be billed on top of that."
    return text


def notes(target: TargetOutcome) -> list[str]:
    """Return short sentences about edits to the suite, unstable cases, detection limits and Lane B."""
    lines = []
    if target.unsent_files:
        lines.append(
            f"The text of {format_names(target.unsent_files)} is only watched and was never sent to the model, "
            "so this result says nothing about that edit."
        )
    comparison = shown_comparison(target)
    if comparison:
        lines += [f"Edited since the reference: {edit}." for edit in describe_edits(comparison.edits)[:MAX_EDIT_NOTES]]
        if comparison.unstable:
            lines.append(
                f"Scores vary too much between runs to detect a regression in: {format_names(comparison.unstable)}."
            )
    limits = detection_limits(target)
    if limits:
        lines.append(f"With this reference, {', and '.join(limits)}.")
    if target.live:
        lines.append(_describe_spend(target.live.run))
    if target.live_skipped:
        lines.append(f"Lane B was skipped: {target.live_skipped}.")
    return lines
