"""Says what the reader should do next."""

import shlex

from refbot.core.gate.findings import EffectHidden, NotTested, ReferenceRepaired, TargetRemoved
from refbot.core.outcome import TargetOutcome
from refbot.core.records.runs import KNOWN_FAILURE
from refbot.report.model import ReportContext
from refbot.report.selection import shown_lane
from refbot.report.suite_changes import failing_cases
from refbot.wording import code_span, format_names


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
    if any(isinstance(finding, NotTested) for finding in target.decision.blocking):
        return ""  # Its own message says what to do.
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
    if blocking:
        return "fix what stopped the judging, and run again."
    if url := context.promotions.get(target.target_id):
        return f"review and merge the promotion pull request, {url}"
    if target.reference is None and not (target.removed or target.change.promoted):
        if lane and not lane.run.narrowed and (at_zero := lane.run.at_zero):
            return (
                f"every case fails {format_names(at_zero)}, so compare the replies with what is expected. "
                "If the answer is one field of a JSON reply, name it in the check, as in `path: $.label`."
            )
        if base:
            return "merge this. refbot then collects runs on the default branch, and proposes a reference."
        return f"{code_span('refbot promote' + flags, 300)} makes a reference of three or more runs. So will the bot."
    return ""
