"""The action's entry point: builds the clients, picks the handler for the event, and publishes its result."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from refbot.bot.events.comment import on_comment
from refbot.bot.events.default_branch import on_default_branch
from refbot.bot.events.lane_a import on_other_event
from refbot.bot.events.pull_request import on_pull_request, on_pull_request_target
from refbot.bot.results import JobResult, publish
from refbot.bot.services import Services
from refbot.change.forge import ForgeRepository
from refbot.change.suites import Selection
from refbot.core.errors import Exit, RefbotError, UsageError
from refbot.core.files import matches
from refbot.git.remote import Remote, branch_ref
from refbot.github.client import GitHubClient
from refbot.github.comment import PullRequestComment
from refbot.github.events import Pull, read_event
from refbot.github.settings import Context, Inputs, from_environment
from refbot.github.step import JobStep
from refbot.github.tokens import Tokens
from refbot.replies.console import Clock, Console
from refbot.report.markdown.comment import not_judged
from refbot.report.outcome import Outcome
from refbot.report.redaction import RedactionPolicy
from refbot.store import shard_files
from refbot.store.ci_recordings import add_spending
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
    event = read_event(context)
    with (
        closing(GitHubClient(context, tokens, console.secrets)) as github,
        _owning_up_to_failure(github, context, inputs, event.pull_request, clock),
        closing(open_workspace(context.workspace, inputs.suites, settings, env, console, clock)) as workspace,
        closing(Remote(f"{context.url}.git", github, workspace.checkout.git, env, console.secrets)) as remote,
    ):
        services = Services(context, inputs, event, github, ForgeRepository(remote, step, workspace.loader), step)
        try:
            return on_comment(services, workspace) if services.is_command else _judge(services, workspace)
        finally:
            with suppress(RefbotError):  # A job that cannot push has said so already.
                add_spending(remote, [(target.paths, one) for target, one in workspace.spending.spent], clock())


@contextmanager
def _owning_up_to_failure(
    github: GitHubClient, context: Context, inputs: Inputs, pull: Pull | None, clock: Clock
) -> Iterator[None]:
    """If the job ends early, replace the comment on an earlier commit, whose verdict would seem to be this one's."""
    try:
        yield
    except BaseException:
        with suppress(RefbotError):
            posted = PullRequestComment(github, pull.number, inputs.step) if pull else None
            if pull and posted and (last := posted.reported()) and last.commit != pull.head.sha:
                text = not_judged(pull.head.sha, context.run_url)
                posted.upsert(text, context.run_id, pull.head.sha, clock(), create=False)
        raise


def _judge(services: Services, workspace: Workspace) -> Exit:
    try:
        result = _handle_event(services, workspace)
    except RefbotError as error:
        result = JobResult(Outcome([], workspace.clock(), [error], workspace.spending.total()))
    if services.shard and not result.outcome.problems:  # The step that merges the shards gives the verdict.
        services.step.outputs({"parts": shard_files.FOLDER})
        return Exit.FINE
    publish(result, services.step, workspace.console, workspace.checkout.files, services.inputs.step)
    return result.outcome.exit_code


def _handle_event(services: Services, workspace: Workspace) -> JobResult:
    name, pull = services.context.event_name, services.event.pull_request
    if name == "pull_request_target" and pull:
        return on_pull_request_target(services, workspace, pull)
    if not workspace.checkout.commit:
        raise UsageError("The workspace is no git checkout. Put `- uses: actions/checkout` before this step.")
    _require_own_files(workspace)
    if name == "pull_request" and pull:
        return on_pull_request(services, workspace, pull, pull.head.sha)
    if name in ("push", "schedule", "workflow_dispatch") and services.context.ref == branch_ref(
        services.default_branch
    ):
        with closing(workspace.on_checkout(workspace.checkout.as_default_branch())) as on_default:
            return on_default_branch(services, on_default)
    return on_other_event(services, workspace)


def _require_own_files(workspace: Workspace) -> None:
    """Raise an error if a sparse checkout lacks a suite or its stored files, as they would look deleted."""
    stores = tuple(posixpath.join(target.suite.folder, ".refbot/") for target in workspace.suites.targets)
    for path in workspace.checkout.git.left_out() if workspace.checkout.git else ():
        if path.startswith(stores) or any(matches(path, pattern) for pattern in workspace.patterns):
            raise UsageError(
                f"{path}: the sparse checkout lacks this file. "
                "Under `sparse-checkout`, name each suite's folders and the `.refbot` folder beside it."
            )
