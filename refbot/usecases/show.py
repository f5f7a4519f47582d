"""`refbot show`: one case in full, from the latest results that are stored."""

from refbot.change.base_branch import BaseBranch
from refbot.change.case_details import describe_case
from refbot.change.latest_results import LatestResults
from refbot.report.case_record import CaseDetail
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
        details.append(detail.redacted() if workspace.redaction.applies_to(target) else detail)
    return details
