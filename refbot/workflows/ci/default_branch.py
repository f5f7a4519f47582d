"""On the default branch: live runs go to the ledger, and enough of them become a promotion pull request."""

from dataclasses import replace

from refbot.core.outcome import Lane, Outcome, TargetOutcome
from refbot.core.suite import Target
from refbot.report import words
from refbot.store import references
from refbot.store.git import CommitFiles, GitError
from refbot.workflows import lanes, live
from refbot.workflows.check import check
from refbot.workflows.ci import proposals, trouble
from refbot.workflows.ci.books import Books
from refbot.workflows.ci.bot import Bot
from refbot.workflows.look import stored_lane
from refbot.workflows.promote import propose

GIVE_UP_AFTER = 2


def on_default_branch(bot: Bot) -> Outcome:
    job = bot.job
    job.on_default_branch = True

    def lane_b(target: Target, outcome: TargetOutcome) -> TargetOutcome:
        with bot.despite_failure():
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
        bot.job.console.say("The commit before this push is gone, so the push is judged against itself.")
        return itself
    # A push can hold a promotion and later edits, after which the promotion no longer replays.
    places = (target.place for target in bot.job.loaded[0])
    changed = [p for p in places if before.listing.get(p.reference) != itself.listing.get(p.reference)]
    brought = [references.read(itself, place) for place in changed]
    return itself if brought and all(one and one.intact for one in brought) else before


def open_books(bot: Bot, target: Target, replay: Lane | None) -> Books:
    sent_hash = replay.run.sent_hash if replay and not replay.run.errors else None
    return Books(bot, target, references.in_force(bot.job.files, target.place), sent_hash)


def _planned(bot: Bot, books: Books) -> int:
    inputs, evidence = bot.inputs, books.evidence
    if inputs.live == "never" or inputs.runs is not None:
        return 0 if inputs.live == "never" else inputs.runs or 0
    routine = bot.context.event_name != "push" or inputs.live == "always"
    return max(books.lacking(), routine) if evidence.wants_candidate else int(routine)


def _measure(bot: Bot, books: Books, outcome: TargetOutcome) -> TargetOutcome:
    job, target = bot.job, books.target
    planned = _planned(bot, books)
    why = "turned off" if bot.inputs.live == "never" or bot.inputs.runs == 0 else "no candidate needs a run"
    if planned and (why := "" if bot.inputs.merge else job.unavailable(target)):
        bot.step.warn(f"{words.title(target.setup.slot)} gets no live run: {why}.")
    if why or bot.shard:
        if bot.shard and not why:
            live.run_shard(job, target, bot.shard, planned, bot.parts_folder)
        return replace(outcome, live_skipped=why, progress=books.evidence.progress())
    tapes = live.joined(job, target, bot.parts())
    tops_up = bot.inputs.runs is None and tapes is None
    made = collect(bot, books, planned, tapes, tops_up=tops_up)
    lane, evidence = live.telling(made), books.evidence
    if outcome.reference != books.reference:  # the run was compared with the one that this push brought
        lane = stored_lane(job, target, outcome.reference, lane.run, stale=False)
    advised = lanes.advised(job, target, lane, stale=bool(evidence.drift))
    return replace(outcome, live=advised, drift=evidence.drift, progress=evidence.progress())


def collect(bot: Bot, books: Books, planned: int, tapes: live.Tapes | None, *, tops_up: bool) -> list[Lane]:
    """Each run reaches the ledger at once, so a cancelled job loses one at most."""
    made: list[Lane] = []
    misses: list[str] = []
    spare = books.target.suite.spec.promotion.min_runs + GIVE_UP_AFTER if tops_up else 0
    with live.live_runs(bot.job, books.target, books.reference, planned, tapes, spare) as runs:
        for sampled in runs:
            made.append(sampled.lane)
            books.enter(sampled.stored())
            misses += [why for run, why in books.candidate().passed_over if run.id == sampled.lane.run.id]
            if tops_up and (not books.lacking() or len(misses) >= GIVE_UP_AFTER):
                break
    if books.lacking() and misses:
        reasons = "; ".join(dict.fromkeys(misses)) if not bot.job.redacts(books.target) else "see `refbot status`"
        bot.step.warn(
            f"{words.title(books.target.setup.slot)} stopped collecting runs, as they did not qualify: {reasons}."
        )
    return made


def _tend(bot: Bot, books: Books) -> None:
    """Brings the promotion pull request, the issue and the References page in line with the ledger."""
    job, evidence = bot.job, books.evidence
    if not (tip := books.current_tip()):
        job.console.say("The default branch has moved on, so promotion is left to the newer job.")
        return
    base, candidate = bot.base(job, tip), books.candidate()
    proposal = propose(job, base, evidence, candidate, None) if evidence.wants_candidate and candidate.ready else None
    found = trouble.find(job, base, evidence, proposal)
    had_trouble = books.had_trouble()
    with bot.despite_failure():
        proposals.keep(bot, base, tip, evidence, None if found else proposal, withdraw=bool(found))
    with bot.despite_failure():
        if found or had_trouble:
            trouble.keep_issue(bot, books.target.place, found, goes_on=had_trouble)
    books.enter(None, trouble=found.summary if found else "")
    for place in books.gone:
        with bot.despite_failure():
            proposals.withdraw_others(bot, place, "its target is gone")
            trouble.keep_issue(bot, place, None)
