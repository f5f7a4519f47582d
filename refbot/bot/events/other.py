"""In a merge queue, and on a branch with no pull request: Lane A alone."""

from refbot.bot.events.lane_a import record_and_check
from refbot.bot.results import JobResult, OutcomeCollector
from refbot.bot.services import Services
from refbot.report.model import ReportContext
from refbot.workspace import Workspace


def on_other_event(services: Services, workspace: Workspace) -> JobResult:
    """Gate the checked-out commit against the merge queue's base, or else against the default branch."""
    name, checkout, repository = services.context.event_name, workspace.checkout, services.repository
    workspace.console.log(f"On this {name} event only Lane A runs. Lane B, the comment and promotion are skipped.")
    in_queue = services.event.merge_group is not None
    if services.event.merge_group:
        base = repository.base_at(repository.remote.fetch(services.event.merge_group.base_sha), workspace.suites)
    else:
        base = repository.base_branch(services.default_branch, checkout.commit, checkout, workspace.suites)
    targets = workspace.selection.targets(workspace.suites)
    results = OutcomeCollector(base, checkout.git)
    for target in targets:
        with results.noting_corrupt_files():
            checked = record_and_check(
                services, workspace, target, base, has_secrets=in_queue, unmerged=checkout.commit
            ).checked
            results.add(workspace.explainer(base).explain_checked(checked, checked.outcome))
    return JobResult(results.outcome(workspace.clock()), ReportContext(commit=checkout.commit))
