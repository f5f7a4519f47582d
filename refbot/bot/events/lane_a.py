"""Lane A as every event runs it, and the handler for a merge queue or a branch with no pull request."""

from contextlib import suppress

from msgspec.structs import replace

from refbot.bot.results import JobResult, OutcomeCollector
from refbot.bot.services import Services
from refbot.change.base_branch import BaseBranch
from refbot.change.ci_recording import RecordedCheck
from refbot.change.credential_routes import describe_unapproved, unapproved_routes
from refbot.core.errors import RefbotError
from refbot.report.model import ReportContext
from refbot.suite.model import Target
from refbot.verdict.gate.findings import NotTested
from refbot.workspace import Workspace


def record_and_check(
    services: Services,
    workspace: Workspace,
    target: Target,
    base: BaseBranch,
    *,
    has_secrets: bool = True,
    unmerged: str = "",
) -> RecordedCheck:
    """Run Lane A on a target. A shard records nothing, because the step that merges the shards does.

    `unmerged` is the commit of a change that is not merged yet. It may not send a key to a new origin unasked.
    """
    may_send = has_secrets and not services.live_is_off
    routes = unapproved_routes(base, target, workspace.env) if may_send and unmerged else []
    may_call, prepaid = may_send and not routes and not services.shard, []
    if may_call and services.inputs.merge:
        with suppress(RefbotError):  # Lane B reports a missing shard.
            prepaid = list(next(iter((services.prepaid(target, workspace.checkout.commit) or {}).values()), ()))
    may_call = may_call and (bool(prepaid) or not workspace.providers.why_unavailable(target))
    result = workspace.ci_recorder(services.repository.remote).check(target, base, may_call=may_call, prepaid=prepaid)
    if result.checked.outcome.ci_recording.error:
        services.step.warn(result.checked.outcome.ci_recording.error)
    if routes:
        outcome, held = result.checked.outcome, NotTested(message=describe_unapproved(routes, unmerged))
        others = (finding for finding in outcome.decision.findings if finding.kind != "outdated")
        outcome = replace(outcome, decision=replace(outcome.decision, findings=(held, *others)))
        return replace(result, checked=replace(result.checked, outcome=outcome), on_hold="it waits for approval")
    return result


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
