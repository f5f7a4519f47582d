"""Writes a report's first and last line: how a target did, and what the reader should do next."""

import shlex

from refbot.core.records.runs import KNOWN_FAILURE, MUST_PASS
from refbot.core.wording import code_span, format_names, pluralize
from refbot.report import formatting
from refbot.report.case_record import case_verdicts
from refbot.report.model import Mood, ReportContext
from refbot.report.outcome import LaneResult, TargetOutcome
from refbot.report.selection import leading_figure, only_live, shown_changes, shown_comparison, shown_lane, shown_trade
from refbot.report.suite_changes import failing_cases, suite_headline
from refbot.verdict.comparison import COMPARED
from refbot.verdict.gate.findings import (
    EffectHidden,
    Kind,
    MustPassFails,
    NothingToJudge,
    NotTested,
    ReferenceRepaired,
    ScoresWorse,
    TargetRemoved,
    UnderFloor,
)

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
    """Return the end of a headline: a colon, the main figure and the fixed and broken counts. It may be empty."""
    if lane is None:
        return ""
    change, trade = leading_figure(lane), shown_trade(lane)
    low = [finding.figure for finding in lane.decision.findings if isinstance(finding, UnderFloor)]
    if low and not shown_changes(lane, "worse"):
        figure = formatting.figures(low[:1])
    elif change:
        figure = formatting.figure_change(change)
    else:
        figure = formatting.figures([one for one in lane.run.figures if one.value is not None][:1])
    if figure and lane is target.live and target.recorded:
        figure = f"live {figure}"
    parts = [figure] if figure else []
    if trade and not lane.run.errors:
        parts.append(f"{len(trade.fixed_cases):,} fixed, {len(trade.broken_cases):,} broke")
    return "".join(f": {part}" for part in parts)


def _how_it_got_worse(target: TargetOutcome) -> str:
    """Return the verb for scores that block. It says "got worse" alone only if the main figure did not rise."""
    lane = shown_lane(target)
    if all(isinstance(f, MustPassFails) for f in target.decision.blocking if f.kind == "worse"):
        return f"fails a `{MUST_PASS}` case"
    failed = [one for f in target.decision.blocking if isinstance(f, ScoresWorse) for one in f.imbalances]
    if failed and all(one.test != "net loss" for one in failed):
        if failed[0].test == "must pass":
            return f"broke a `{MUST_PASS}` case"
        return f"got worse on the {failed[0].test} {code_span(failed[0].group, 60)}"
    change = leading_figure(lane) if lane else None
    if lane is None or change is None or (change.after.value or 0) < (change.before.value or 0):
        return "got worse"
    if failed:
        return f"got worse on {code_span(failed[0].check, 60)}"
    return "broke cases, which `gate: strict` blocks" if lane.run.setup.gate == "strict" else "broke cases"


def headline(target: TargetOutcome) -> tuple[Mood, str]:
    """Return the mood, and one line that names the target and says how it did."""
    mood, text = _state(target)
    return mood, f"{formatting.title(target.target_id)} {text}"


def _state(target: TargetOutcome) -> tuple[Mood, str]:
    effects, blocking = target.decision.effects, target.decision.blocking_kinds
    scores = headline_scores(target, shown_lane(target))
    if target.removed:
        if blocking:
            return "bad", "was removed"
        return "neutral", "was removed, as accepted" if "accepted" in effects else "was removed"
    findings = target.decision.blocking or target.decision.findings
    if findings and all(isinstance(finding, ReferenceRepaired) for finding in findings):
        if blocking:
            return "bad", "needs a reason for the repair of its reference"
        return "good", f"gets a repaired reference{scores}"
    for kind, text in _BLOCKED.items():
        if kind in blocking:
            if kind == "hidden" and any(isinstance(f, EffectHidden) and f.measured for f in target.decision.blocking):
                return "bad", "got worse on its old cases and checks"
            if kind == "worse":
                return "bad", _how_it_got_worse(target) + scores
            if kind == "floor" or shown_lane(target) is target.live:
                return "bad", text + scores
            return "bad", text
    if "accepted" in effects:
        return "doubtful", f"has an accepted loss{scores}"
    if any(finding.effect == "advisory" and finding.is_loss for finding in findings):
        return (
            "doubtful",
            f"looks worse than {'its stale reference' if target.reference else 'the base branch'}{scores}",
        )
    if "advisory" in effects:
        return "doubtful", f"has no new loss, but a reply broke a contract{scores}"
    if target.recorded and target.live and any(finding.is_regression for finding in only_live(target)):
        return "doubtful", f"passes on its recordings, but not live{headline_scores(target, target.live)}"
    lane = shown_lane(target)
    about_tests = suite_headline(target, lane) if lane else ""
    if about_tests:
        return "doubtful", about_tests + scores if lane and shown_trade(lane) else about_tests
    if "inherited" in effects:
        return "good", f"has no new loss{scores}"
    if target.change.promoted:
        return "good", f"gets a new reference{scores}"
    if target.reference is None and not (lane and shown_trade(lane)):
        return "neutral", f"has no reference yet{scores}"
    comparison = shown_comparison(target)
    if comparison and not any(comparison.counts[status] for status in COMPARED):
        return "doubtful", f"could not be compared, as its cases or checks changed{scores}"
    if target.decision.verdict == "improved":
        return "good", f"improved{scores}"
    verdicts = list(case_verdicts(lane.run).values()) if lane and lane.run.narrowed else []
    if not all(verdicts):
        return "doubtful", f"fails {verdicts.count(False):,} of {pluralize(len(verdicts), 'chosen case')}{scores}"
    changes = target.suite_changes
    if changes.new_cases or changes.edited_cases:
        return "good", f"passes its {'new' if changes.new_cases else 'edited'} cases{scores}"
    return "good", f"holds{scores}"


def next_step(target: TargetOutcome, context: ReportContext, *, in_terminal: bool = False) -> str:
    """Return what to do next, or an empty string. A reader at a terminal sees no patch, and cannot comment."""
    blocking, base = target.decision.blocking_kinds, context.base
    flags = f" --suite {shlex.quote(target.suite_path)}" if target.suite_path not in ("refbot.yml", "") else ""
    if base:
        flags += f" --base {shlex.quote(base)}"
    record = f"run {code_span('refbot record' + flags, 300)}"
    accept = f"run {code_span(f'refbot accept{flags} REASON', 300)}"
    if context.commands and not in_terminal:
        record += " or comment `/refbot record`"
        accept = "comment `/refbot accept <reason>`"
    fix = f"fix the cause. If that changes a request, {record}."
    if target.ci_recording.replayed:
        fix = "fix the cause, and push. CI records what is missing."
    elif "worse" in blocking and any(not edit.on_base for edit in target.explanation.prompt_edits):
        fix = f"fix the cause, then {record}."
    if target.blame and target.blame.fix and target.blame.fix.passes and target.blame.fix.patch:
        place = "in the job's summary" if in_terminal else "above"
        fix = f"apply the patch {place}, or fix the cause in another way, and push."
    if untested := [finding for finding in target.decision.blocking if isinstance(finding, NotTested)]:
        return untested[0].next_step
    if "reference" in blocking:
        return "restore the reference file from the base branch. Only a promotion may change it."
    if any(isinstance(f, TargetRemoved) and f.moved_to is not None for f in target.decision.blocking):
        return "move the `.refbot` folder with `git mv`, so that it lies beside the suite file again."
    lane = shown_lane(target)
    if blocking & {"contract", "floor"} and lane and failing_cases(lane, target.suite_changes.new_cases):
        return (
            f"to merge the failing new cases before they are fixed, give them the tag `{KNOWN_FAILURE}`. "
            "They are then run and shown, but left out of floors and contracts."
        )
    if blocking & {"contract", "floor"}:
        return fix
    if "outdated" in blocking and target.ci_recording.error:
        return f"let the job push, and run it again. Or {record}."
    if "outdated" in blocking:
        return f"{record}."
    if "worse" in blocking:
        return f"{fix} If the loss is intended, {accept}."
    if any(isinstance(finding, ReferenceRepaired) for finding in target.decision.blocking):
        return f"to merge the repair, {accept}."
    if blocking & {"weaker", "hidden"}:
        undo = "make the two edits in separate pull requests" if "hidden" in blocking else "put it back"
        if any(isinstance(f, EffectHidden) and f.measured for f in target.decision.blocking):
            undo = "fix what broke, and leave those tests as they were"
        return f"{undo}. If it is intended, {accept}."
    if any(isinstance(finding, NothingToJudge) for finding in target.decision.blocking):
        return "add a case, or lift a suspension."
    if blocking:
        return "fix the cause that is named above, and run this again."
    if url := context.promotions.get(target.target_id):
        return f"review and merge the promotion pull request, {url}"
    if target.reference is None and not (target.removed or target.change.promoted):
        if lane and not lane.run.narrowed and (at_zero := lane.run.at_zero):
            return (
                f"every case fails {format_names(at_zero)}, so compare the replies with what is expected. "
                "If the answer is one field of a JSON reply, name it in the check, as in `path: $.label`."
            )
        if base and not (context.commit or target.change.touched):
            if target.change.adopting:
                return f"{record}, to get the replies that are to be compared."
            return f"make an edit. Nothing that the suite tests differs from {code_span(base)}."
        if base and not context.commit and target.change.adopting:
            return f"get the suite onto {code_span(base)}, which lacks it. Later changes are then compared with it."
        if base:
            return "merge this. refbot then collects runs on the default branch, and proposes a reference."
        return f"{code_span('refbot promote' + flags, 300)} makes a reference of three or more runs. So will the bot."
    if base and context.commit and target.change.promoted:
        return "merge this. Later changes are then compared with the new reference."
    if base and context.commit and target.change.touched and not target.removed:
        return "merge this when you are ready. The scheduled job then proposes a new reference, if one is due."
    return ""
