"""On a pull request: both lanes, and the comment."""

from contextlib import nullcontext
from dataclasses import replace

from refbot.bot.bot import Bot
from refbot.bot.promotion_pr import BRANCHES
from refbot.core.errors import RefbotError, UsageError
from refbot.core.outcome import Outcome, TargetOutcome
from refbot.github.events import Pull, login
from refbot.github.pull_request_comment import PullRequestComment
from refbot.pipeline.live_runs import joined, live_runs, run_shard
from refbot.pipeline.run_history import RunHistory
from refbot.report.comment import CommentContext, comment
from refbot.suite.model import Target
from refbot.usecases import lanes
from refbot.usecases.check import check
from refbot.usecases.job import Job


def on_pull_request(bot: Bot, pull: Pull) -> tuple[Outcome, CommentContext]:
    trusted_event = bot.context.event_name == "pull_request_target"
    if trusted_event and not pull.is_from(bot.context.repository):
        raise UsageError(
            "refbot does not run a fork's suite under `pull_request_target`, which would hand it your secrets. "
            "Use `on: pull_request`."
        )
    if not (trusted_event or bot.job.commit):
        raise UsageError("The workspace is no git checkout. Put `- uses: actions/checkout` before this step.")
    with bot.job_on(pull) if trusted_event else nullcontext(bot.job) as job:
        return judge(bot, job, pull, pull.head.sha)


def judge(bot: Bot, job: Job, pull: Pull, head: str) -> tuple[Outcome, CommentContext]:
    own = pull.is_from(bot.context.repository)
    try:
        base = bot.base_branch(job, pull.base.ref, head)
        outcome = check(job, base, lambda target, so_far: _lane_b(bot, job, pull, target, so_far), gather=True)
    except RefbotError as error:  # an earlier green comment must not stay
        outcome = Outcome([], job.clock(), [(str(error), error.exit_code)])
    venue = CommentContext(own, f"origin/{pull.base.ref}", head, bot.context.run_url)
    if not own:
        job.console.log("A fork's token cannot comment, so the report is in the step summary.")
    elif not bot.shard:
        news = bool(outcome.problems) or any(target.has_news for target in outcome.targets)
        with bot.warn_on_error():
            body = job.secrets.mask(comment(outcome, venue))
            PullRequestComment(bot.forge, pull.number, bot.inputs.step).keep(
                body, bot.context.run_id, head, job.clock(), create=news
            )
    return outcome, venue


def _why_not_live(bot: Bot, job: Job, pull: Pull, target: Target, outcome: TargetOutcome) -> str:
    if bot.inputs.live == "never" or bot.inputs.runs == 0:
        return "turned off"
    if not pull.is_from(bot.context.repository):
        return "a fork gets no secrets"
    if bot.inputs.live == "auto":
        if "dependabot[bot]" in (bot.context.actor, login(pull)):
            return "Dependabot gets no secrets"
        if outcome.promoted and (pull.head.ref.startswith(BRANCHES) or job.written):
            return "the promotion brings its own live runs"
        if not outcome.touched:
            return "nothing that it depends on changed"
    return "" if bot.inputs.merge else job.unavailable(target)


def _lane_b(bot: Bot, job: Job, pull: Pull, target: Target, outcome: TargetOutcome) -> TargetOutcome:
    with bot.warn_on_error():
        if outcome.reference is None or outcome.drift:
            progress = RunHistory.read(job, target, outcome.reference, bot.ledger, for_bot=True).progress()
            outcome = replace(outcome, progress=progress)
    if why := _why_not_live(bot, job, pull, target, outcome):
        return replace(outcome, live_skipped=why)
    try:
        if bot.shard:
            run_shard(job, target, bot.shard, 1, bot.parts_folder)
            return outcome
        with live_runs(job, target, outcome.reference, 1, joined(job, target, bot.parts())) as runs:
            lane = next(runs).lane
    except RefbotError as error:
        bot.step.warn(str(error))
        return replace(outcome, live_skipped=str(error).removesuffix("."))
    return replace(outcome, live=lanes.advised(job, target, lane, stale=bool(outcome.drift)))
