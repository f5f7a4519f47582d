"""Lane A as every event runs it: a job with a key first records what is missing."""

from contextlib import suppress

from msgspec.structs import replace

from refbot.bot.services import Services
from refbot.core.errors import RefbotError
from refbot.core.gate.findings import NotTested
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.ci_recording import RecordedCheck
from refbot.pipeline.credential_routes import describe_unapproved, unapproved_routes
from refbot.suite.model import Target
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
        return replace(result, checked=replace(result.checked, outcome=outcome), awaits_approval=True)
    return result
