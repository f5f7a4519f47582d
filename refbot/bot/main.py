"""Picks the activity for the event, and hands its outcome to the runner."""

import os.path
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from datetime import datetime

from refbot.bot import default_branch, pull_request
from refbot.bot.bot import Bot
from refbot.bot.slash_commands import on_comment
from refbot.core.errors import Exit, RefbotError, UsageError
from refbot.core.outcome import Outcome
from refbot.git.remote import Remote
from refbot.github.client import GitHubClient
from refbot.github.events import read_event
from refbot.github.settings import Context, Inputs, from_environment
from refbot.github.step import Step
from refbot.report import comment, machine, pages, terminal
from refbot.store import shard_files
from refbot.usecases.check import check
from refbot.usecases.job import Console, Job, Options

SCRATCH = ".refbot/runs"


def ci(env: Mapping[str, str], console: Console, clock: Callable[[], datetime]) -> Exit:
    context, inputs = from_environment(Context), from_environment(Inputs)
    token = inputs.github_token or context.token
    console.secrets.add(token)
    if inputs.shard and inputs.merge:
        raise UsageError("A step is either a `shard` or the `merge`. Take out one of the two inputs.")
    spend = (inputs.concurrency, inputs.max_calls, inputs.max_cost)
    options = Options(inputs.suites, inputs.target, *spend, redact=inputs.redact, published=True)
    with ExitStack() as stack:
        job = stack.enter_context(closing(Job.at(context.workspace, options, env, console, clock)))
        remote = stack.enter_context(closing(Remote(f"{context.url}.git", token, job.git, env, job.secrets)))
        forge = stack.enter_context(closing(GitHubClient(context, token)))
        bot = Bot(context, inputs, read_event(context), job, remote, forge, Step(context, job.secrets, console.command))
        if context.event_name == "issue_comment":
            return on_comment(bot)
        try:
            outcome, venue = _act(bot)
        except RefbotError as error:
            outcome, venue = Outcome([], clock(), [(str(error), error.exit_code)]), comment.CommentContext()
        if bot.shard and not outcome.problems:  # the merge gives the verdict
            bot.step.outputs({"parts": shard_files.FOLDER})
            return Exit.FINE
        _publish(bot, outcome, venue)
        return outcome.exit_code


def _act(bot: Bot) -> tuple[Outcome, comment.CommentContext]:
    name, event, job = bot.context.event_name, bot.event, bot.job
    if name in ("pull_request", "pull_request_target") and event.pull_request:
        return pull_request.on_pull_request(bot, event.pull_request)
    if not job.commit:
        raise UsageError("The workspace is no git checkout. Put `- uses: actions/checkout` before this step.")
    venue = comment.CommentContext(commit=job.commit)
    if name in ("push", "schedule", "workflow_dispatch") and bot.context.ref == f"refs/heads/{bot.default_branch}":
        return default_branch.on_default_branch(bot), venue
    job.console.log(f"On this {name} event only Lane A runs. Lane B, the comment and promotion are skipped.")
    if event.merge_group:
        base = bot.base(job, bot.remote.fetch(event.merge_group.base_sha))
    else:
        base = bot.base_branch(job, bot.default_branch, job.commit)
    return check(job, base, gather=True), venue


def _publish(bot: Bot, outcome: Outcome, venue: comment.CommentContext) -> None:
    job = bot.job
    for message, _ in outcome.problems:
        job.console.log(message)
    job.console.print_result(terminal.report(outcome, venue.base))
    for annotation in machine.annotations(outcome):
        bot.step.annotate(annotation)
    outputs: dict[str, str] = {"verdict": outcome.verdict, "live_verdict": outcome.live_verdict or "skipped"}
    outputs["promotion_pr"] = next(iter(bot.promotions), "")
    reports = {
        "json": ("report.json", machine.outcome_json),
        "junit": ("junit.xml", machine.junit),
        "html": ("report.html", pages.report),
    }
    with bot.warn_on_error():
        folder = f"{SCRATCH}/reports-{bot.inputs.step}"
        job.files.private_folder(folder, SCRATCH)
        for kind, (name, render) in reports.items():
            job.files.write(f"{folder}/{name}", job.secrets.mask(render(outcome)).encode())
            # Relative, as the container's workspace has another path than the job's.
            outputs[f"{kind}_report"] = os.path.relpath(job.files.root / folder / name, bot.context.workspace.resolve())
    with suppress(RefbotError):
        bot.step.summary(comment.step_summary(outcome, venue))
    bot.step.outputs(outputs)
