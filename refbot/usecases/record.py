"""`refbot record`: asks the provider for the replies that Lane A lacks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from refbot.core.errors import RefbotError
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run
from refbot.core.redaction import redact_decision
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.cost_estimate import Estimate, describe_planned_calls, estimate_cost
from refbot.pipeline.live_runs import decide_on_scores
from refbot.project.console import ConsoleProgress
from refbot.project.redaction import RedactionPolicy
from refbot.report import formatting
from refbot.report.messages import describe_finding
from refbot.runner.evaluate import Evaluation, Evaluator
from refbot.runner.replies import RecordMissing, ReplayOnly
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Case, Target
from refbot.wording import pluralize
from refbot.workspace import Workspace


@dataclass(frozen=True)
class RecordResult:
    written: dict[str, bytes | None]
    errors: list[str]  # One for each target that still lacks replies.


def record(workspace: Workspace, base: BaseBranch, *, everything: bool = False) -> RecordResult:
    """Record the missing replies of every selected target. Ask the selected cases, or `everything`, again."""
    result, console = RecordResult({}, []), workspace.console
    for target in workspace.targets():
        selected = workspace.selection.case_ids(target)
        old = workspace.recordings.load(target.paths, salvage=True)
        reusable, cases = _plan(target, old, target.suite.cases if everything else selected, workspace.evaluator)
        if cases:
            why = workspace.providers.why_unavailable(target)
            if why:
                raise RefbotError(f"{formatting.title(target.setup.slot)} cannot be recorded: {why}.")
            console.log(describe_planned_calls(target, cases))
        with workspace.spending.live_calls(target, "record", everything, selected) as calls:
            replies = RecordMissing(reusable, calls.caller())
            progress = ConsoleProgress(console, "Recording") if cases else None
            made = workspace.evaluator.evaluate(target, replies, base.reference(target.paths), progress=progress)
            recorded = [*_still_useful(old, replies.used, cases, made.run), *replies.used]
            if recorded or not made.run.errors:
                result.written.update(workspace.checkout.files.apply(RecordingStore.changes(target.paths, recorded)))
        paid = pluralize(len(replies.new), "new reply", "new replies")
        console.log(f"Recorded {paid} in {RecordingStore.path(target.paths)}.")
        result.errors.extend(_errors(target, made, workspace.redaction))
    return result


def estimate_recording(workspace: Workspace, *, everything: bool) -> list[Estimate]:
    """Estimate what `record` would cost, without making a call."""
    estimates = []
    for target in workspace.targets():
        again = target.suite.cases if everything else workspace.selection.case_ids(target)
        _, cases = _plan(target, workspace.recordings.load(target.paths, salvage=True), again, workspace.evaluator)
        estimates.append(estimate_cost(target, cases, 1, workspace.recordings, workspace.providers))
    return estimates


def _plan(
    target: Target, old: Sequence[Recording], ask_again: Iterable[str] | None, evaluator: Evaluator
) -> tuple[list[Recording], list[Case]]:
    """Return the recordings that can be used again, and the cases to ask."""
    again = set(ask_again or ())
    reusable = [one for one in old if one.case not in again]
    if not reusable:
        return [], target.suite.active()
    lacking = evaluator.evaluate(target, ReplayOnly(reusable), None).run.errors
    if target.suite.judges:  # A judge's recorded answer that cannot be read would fail on every replay.
        again |= {case for case, result in lacking.items() if not result.unrecorded}
    return [one for one in reusable if one.case not in again], target.suite.active(sorted(again | lacking.keys()))


def _still_useful(
    old: Sequence[Recording], used: Sequence[Recording], asked: Sequence[Case], run: Run
) -> list[Recording]:
    """Return the old replies that could not be replaced, and the second looks that another reference may need."""
    unchanged = {one.case for one in used} - {case.id for case in asked}
    failed = run.errors
    return [one for one in old if one.case in failed or (one.case in unchanged and one.draw > 0)]


def _errors(target: Target, made: Evaluation, redaction: RedactionPolicy) -> Iterator[str]:
    decision = decide_on_scores(made).decision
    if redaction.applies_to(target):
        decision = redact_decision(decision)
    causes = [describe_finding(finding) for finding in decision.findings if finding.kind == "unjudged"]
    if causes:
        yield f"{formatting.title(target.setup.slot)} is not fully recorded. {' '.join(causes)}"
