"""Lane A as every event runs it, and the handler for a merge queue or a branch with no pull request."""

from contextlib import suppress

from msgspec.structs import replace

from refbot.bot.results import JobResult, OutcomeCollector
from refbot.bot.services import Services
from refbot.change.base_branch import BaseBranch
from refbot.change.ci_recording import RecordedCheck
from refbot.change.credential_routes import describe_unapproved, unapproved_routes
from refbot.change.lane_a import CheckedTarget
from refbot.core.errors import RefbotError
from refbot.core.wording import pluralize
from refbot.replies.estimates import count_missing_calls, estimate_cost
from refbot.report.formatting import money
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
    waits_for_request: bool = False,
) -> RecordedCheck:
    """Run Lane A on a target. A shard records nothing, because the step that merges the shards does.

    `unmerged` is the commit of a change that is not merged yet. It may not send a key to a new origin unasked.
    With `waits_for_request` no call is made, and the result says what to type if replies are missing.
    """
    may_send = has_secrets and not (services.live_is_off or waits_for_request)
    routes = unapproved_routes(base, target, workspace.env) if may_send and unmerged else []
    may_call, prepaid = may_send and not routes and not services.shard, []
    if may_call and services.inputs.merge:
        with suppress(RefbotError):  # Lane B reports a missing shard.
            prepaid = list(next(iter((services.prepaid(target, workspace.checkout.commit) or {}).values()), ()))
    may_call = may_call and (bool(prepaid) or not workspace.providers.why_unavailable(target))
    recorder = workspace.ci_recorder(services.repository.remote)
    with workspace.spending.spent_on(target, "changes"):
        result = recorder.check(target, base, may_call=may_call, prepaid=prepaid)
    if result.checked.outcome.ci_recording.error:
        services.step.warn(result.checked.outcome.ci_recording.error)
    if routes:
        return _held(result, describe_unapproved(routes), unmerged, "it waits for approval")
    if waits_for_request and _lacks_replies(result.checked, base):
        return _held(result, _describe_request(workspace, result.checked), unmerged, "it runs on request")
    return result


def _held(result: RecordedCheck, message: str, commit: str, why: str) -> RecordedCheck:
    """Return the result with this message in place of the findings about missing recordings."""
    outcome = result.checked.outcome
    others = (finding for finding in outcome.decision.findings if finding.kind != "outdated")
    step = f"to allow the calls, somebody with write access comments `/refbot run {commit}`."
    held = NotTested(message=message, next_step=step)
    outcome = replace(outcome, decision=replace(outcome.decision, findings=(held, *others)))
    return replace(result, checked=replace(result.checked, outcome=outcome), on_hold=why)


def _lacks_replies(checked: CheckedTarget, base: BaseBranch) -> bool:
    """Return True if a job that may call would record something. The change that adds a target records nothing."""
    outcome = checked.outcome
    if outcome.change.adopting:
        return outcome.change.touched and base.target_before_change(checked.target, None) is not None
    return "outdated" in outcome.decision.blocking_kinds


def _describe_request(workspace: Workspace, checked: CheckedTarget) -> str:
    target = checked.target
    cases = [target.suite.cases[case] for case in {key[0] for key in checked.missed} if case in target.suite.cases]
    estimate = estimate_cost(target, cases, 1, workspace.recordings, workspace.providers)
    calls = max(estimate.calls, count_missing_calls(target, checked.missed))
    price = "an unknown cost" if not estimate.cost else f"about {money(estimate.cost * calls / estimate.calls)}"
    return f"Judging this change takes {pluralize(calls, 'live call')} at {price}, and more if scores move."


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
    return JobResult(results.outcome(workspace), ReportContext(commit=checkout.commit))
