"""`refbot show`: one case in full, from the latest results that are stored."""

from collections.abc import Sequence

from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.case_details import describe_case
from refbot.change.latest_results import LatestResults
from refbot.core.calls import Step
from refbot.replies.store import replay
from refbot.report.case_record import CaseDetail
from refbot.suite.model import Target
from refbot.workspace import Workspace


def show_case(workspace: Workspace, base: BaseBranch, case_id: str) -> list[CaseDetail]:
    """Describe the case for each selected target. No model is called."""
    details = []
    for target in workspace.targets():
        latest = LatestResults(target, base, workspace.local_runs, workspace.evaluator)
        found = latest.replay_case(case_id)  # This also adds a test command's test to the suite.
        case = target.suite.cases[case_id]
        found = None if case.suspended else found
        evaluations, source = ([found[0]], found[1]) if found else ([], "")
        detail = describe_case(target, case, evaluations, base.reference(target), source)
        if found and target.setup.runs_program:
            steps = found[0].runner.steps.get(case_id, ())
            detail = replace(
                detail, record=detail.record.with_steps(steps, _steps_on_base(workspace, base, target, case_id))
            )
        details.append(detail.redacted() if workspace.redaction.applies_to(target) else detail)
    return details


def _steps_on_base(workspace: Workspace, base: BaseBranch, target: Target, case: str) -> Sequence[Step]:
    """Replay a case on the base branch, or without one at the reference's commit, and return its steps."""
    reference = base.reference(target)
    earlier, files = base.target_before_change(target, reference), base.merge_base
    if earlier is None and reference:
        earlier, files = base.target_at_promotion(target, reference) or (None, None)
    if earlier is None or case not in earlier.suite.cases:
        return ()
    recorded = [*base.recordings(earlier, files, salvage=True), *base.recordings(target)]
    replayed = workspace.evaluator.evaluate(earlier, replay(recorded, ci_lookup(base.ci_recordings)), cases=[case])
    return replayed.runner.steps.get(case, ())
