"""The action's entry point: builds the clients, picks the handler for the event, and publishes its result."""

from collections.abc import Mapping
from contextlib import closing

from refbot.bot.events.comment import on_comment
from refbot.bot.events.default_branch import on_default_branch
from refbot.bot.events.lane_a import on_other_event
from refbot.bot.events.pull_request import on_pull_request, on_pull_request_target
from refbot.bot.results import JobResult, publish
from refbot.bot.services import Services
from refbot.change.forge import ForgeRepository
from refbot.change.suites import Selection
from refbot.core.errors import Exit, RefbotError, UsageError
from refbot.git.remote import Remote, branch_ref
from refbot.github.client import GitHubClient
from refbot.github.events import read_event
from refbot.github.settings import Context, Inputs, from_environment
from refbot.github.step import JobStep
from refbot.github.tokens import Tokens
from refbot.replies.console import Clock, Console
from refbot.report.outcome import Outcome
from refbot.report.redaction import RedactionPolicy
from refbot.store import shard_files
from refbot.workspace import Settings, Workspace, open_workspace


def ci(env: Mapping[str, str], console: Console, clock: Clock) -> Exit:
    """Handle the event that started this job, and return the step's exit code."""
    context, inputs = from_environment(Context), from_environment(Inputs)
    step = JobStep(context, console.secrets, console.command)
    tokens = Tokens(context, inputs, console.secrets, clock, step.warn)
    if inputs.shard and inputs.merge:
        raise UsageError("A step is either a `shard` or the `merge`. Take out one of the two inputs.")
    redaction = RedactionPolicy(inputs.redact, published=True)
    limits = (inputs.concurrency, inputs.max_calls, inputs.max_cost)
    settings = Settings(Selection(inputs.target), redaction, *limits, whole_replies=not inputs.shard, is_job=True)
    with (
        closing(open_workspace(context.workspace, inputs.suites, settings, env, console, clock)) as workspace,
        closing(GitHubClient(context, tokens, console.secrets)) as github,
        closing(Remote(f"{context.url}.git", github, workspace.checkout.git, env, console.secrets)) as remote,
    ):
        repository = ForgeRepository(remote, step, workspace.loader)
        services = Services(context, inputs, read_event(context), github, repository, step)
        if context.event_name == "issue_comment":
            return on_comment(services, workspace)
        try:
            result = _handle_event(services, workspace)
        except RefbotError as error:
            result = JobResult(Outcome([], clock(), [error]))
        if services.shard and not result.outcome.problems:  # The step that merges the shards gives the verdict.
            step.outputs({"parts": shard_files.FOLDER})
            return Exit.FINE
        publish(result, step, console, workspace.checkout.files, inputs.step)
        return result.outcome.exit_code


def _handle_event(services: Services, workspace: Workspace) -> JobResult:
    name, pull = services.context.event_name, services.event.pull_request
    if name == "pull_request_target" and pull:
        return on_pull_request_target(services, workspace, pull)
    if not workspace.checkout.commit:
        raise UsageError("The workspace is no git checkout. Put `- uses: actions/checkout` before this step.")
    if name == "pull_request" and pull:
        return on_pull_request(services, workspace, pull, pull.head.sha)
    if name in ("push", "schedule", "workflow_dispatch") and services.context.ref == branch_ref(
        services.default_branch
    ):
        with closing(workspace.on_checkout(workspace.checkout.as_default_branch())) as on_default:
            return on_default_branch(services, on_default)
    return on_other_event(services, workspace)
