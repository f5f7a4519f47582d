"""On the default branch: live runs go to the ledger, and enough of them become a promotion pull request."""

from dataclasses import replace

from refbot.bot.bot import Bot
from refbot.bot.ledger_updates import TargetLedger
from refbot.bot.promotion_pr import sync_promotion_pr, withdraw_others
from refbot.bot.regression_issue import find, keep_issue
from refbot.core.outcome import LaneResult, Outcome, TargetOutcome
from refbot.git.repository import CommitFiles, GitError
from refbot.pipeline.live_runs import Tapes, joined, live_runs, representative_run, run_shard
from refbot.report import formatting
from refbot.store import references
from refbot.suite.model import Target
from refbot.usecases import lanes
from refbot.usecases.check import check
from refbot.usecases.look import stored_lane
from refbot.usecases.promote import propose

GIVE_UP_AFTER = 2


def on_default_branch(bot: Bot) -> Outcome:
    job = bot.job
    job.on_default_branch = True

    def lane_b(target: Target, outcome: TargetOutcome) -> TargetOutcome:
        with bot.warn_on_error():
            books = open_books(bot, target, outcome.recorded)
            outcome = _measure(bot, books, outcome)
            if not bot.shard:
                _tend(bot, books)
        return outcome

    return check(job, bot.base(job, _before_the_push(bot)), lane_b, gather=True)


def _before_the_push(bot: Bot) -> CommitFiles:
    """A push is blamed for its own losses only. Where there was none, every loss is inherited."""
    itself = CommitFiles(bot.remote.git, bot.job.commit)
    if not bot.event.before.strip("0"):
        return itself
    try:
        before = bot.remote.fetch(bot.event.before)
    except GitError:
        bot.job.console.log("The commit before this push is gone, so the push is judged against itself.")
        return itself
    # A push can hold a promotion and later edits, after which the promotion no longer replays.
    places = (target.paths for target in bot.job.loaded[0])
    changed = [p for p in places if before.listing.get(p.reference) != itself.listing.get(p.reference)]
    brought = [references.read(itself, place) for place in changed]
    return itself if brought and all(one and one.intact for one in brought) else before


def open_books(bot: Bot, target: Target, replay: LaneResult | None) -> TargetLedger:
    sent_hash = replay.run.sent_hash if replay and not replay.run.errors else None
    return TargetLedger(bot, target, references.read_active(bot.job.files, target.paths), sent_hash)


def _planned(bot: Bot, books: TargetLedger) -> int:
    inputs, evidence = bot.inputs, books.evidence
    if inputs.live == "never" or inputs.runs is not None:
        return 0 if inputs.live == "never" else inputs.runs or 0
    routine = bot.context.event_name != "push" or inputs.live == "always"
    return max(books.lacking(), routine) if evidence.wants_candidate else int(routine)


def _measure(bot: Bot, books: TargetLedger, outcome: TargetOutcome) -> TargetOutcome:
    job, target = bot.job, books.target
    planned = _planned(bot, books)
    why = "turned off" if bot.inputs.live == "never" or bot.inputs.runs == 0 else "no candidate needs a run"
    if planned and (why := "" if bot.inputs.merge else job.unavailable(target)):
        bot.step.warn(f"{formatting.title(target.setup.slot)} gets no live run: {why}.")
    if why or bot.shard:
        if bot.shard and not why:
            run_shard(job, target, bot.shard, planned, bot.parts_folder)
        return replace(outcome, live_skipped=why, progress=books.evidence.progress())
    tapes = joined(job, target, bot.parts())
    tops_up = bot.inputs.runs is None and tapes is None
    made = collect(bot, books, planned, tapes, tops_up=tops_up)
    lane, evidence = representative_run(made), books.evidence
    if outcome.reference != books.reference:  # the run was compared with the one that this push brought
        lane = stored_lane(job, target, outcome.reference, lane.run, stale=False)
    advised = lanes.advised(job, target, lane, stale=bool(evidence.drift))
    return replace(outcome, live=advised, drift=evidence.drift, progress=evidence.progress())


def collect(bot: Bot, books: TargetLedger, planned: int, tapes: Tapes | None, *, tops_up: bool) -> list[LaneResult]:
    """Each run reaches the ledger at once, so a cancelled job loses one at most."""
    made: list[LaneResult] = []
    misses: list[str] = []
    spare = books.target.suite.spec.promotion.min_runs + GIVE_UP_AFTER if tops_up else 0
    with live_runs(bot.job, books.target, books.reference, planned, tapes, spare) as runs:
        for sampled in runs:
            made.append(sampled.lane)
            books.enter(sampled.stored())
            misses += [why for run, why in books.candidate().passed_over if run.id == sampled.lane.run.id]
            if tops_up and (not books.lacking() or len(misses) >= GIVE_UP_AFTER):
                break
    if books.lacking() and misses:
        reasons = "; ".join(dict.fromkeys(misses)) if not bot.job.redacts(books.target) else "see `refbot status`"
        bot.step.warn(
            f"{formatting.title(books.target.setup.slot)} stopped collecting runs, as they did not qualify: {reasons}."
        )
    return made


def _tend(bot: Bot, books: TargetLedger) -> None:
    """Brings the promotion pull request, the issue and the References page in line with the ledger."""
    job, evidence = bot.job, books.evidence
    if not (tip := books.current_tip()):
        job.console.log("The default branch has moved on, so promotion is left to the newer job.")
        return
    base, candidate = bot.base(job, tip), books.candidate()
    proposal = propose(job, base, evidence, candidate, None) if evidence.wants_candidate and candidate.ready else None
    found = find(job, base, evidence, proposal)
    had_trouble = books.had_trouble()
    with bot.warn_on_error():
        sync_promotion_pr(bot, base, tip, evidence, None if found else proposal, withdraw=bool(found))
    with bot.warn_on_error():
        if found or had_trouble:
            keep_issue(bot, books.target.paths, found, goes_on=had_trouble)
    books.enter(None, trouble=found.summary if found else "")
    for place in books.gone:
        with bot.warn_on_error():
            withdraw_others(bot, place, "its target is gone")
            keep_issue(bot, place, None)
