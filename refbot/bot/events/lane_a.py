"""Lane A as every event runs it: a job with a key first records what is missing."""

from contextlib import suppress

from refbot.bot.services import Services
from refbot.core.errors import RefbotError
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.ci_recording import RecordedCheck
from refbot.suite.model import Target
from refbot.workspace import Workspace


def record_and_check(
    services: Services, workspace: Workspace, target: Target, base: BaseBranch, *, has_secrets: bool = True
) -> RecordedCheck:
    """Run Lane A on a target. A shard records nothing, because the step that merges the shards does."""
    may_call, prepaid = has_secrets and not services.live_is_off and not services.shard, []
    if may_call and services.inputs.merge:
        with suppress(RefbotError):  # Lane B reports a missing shard.
            prepaid = list(next(iter((services.prepaid(target, workspace.checkout.commit) or {}).values()), ()))
    may_call = may_call and (bool(prepaid) or not workspace.providers.why_unavailable(target))
    result = workspace.ci_recorder(services.repository.remote).check(target, base, may_call=may_call, prepaid=prepaid)
    if result.checked.outcome.ci_recording.error:
        services.step.warn(result.checked.outcome.ci_recording.error)
    return result
