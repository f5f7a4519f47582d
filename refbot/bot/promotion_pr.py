"""The promotion pull request: one for each target, kept in line with the evidence."""

from dataclasses import replace
from urllib.parse import quote

from refbot.bot.bot import Bot
from refbot.core.compare import compare, stored_looks
from refbot.core.errors import RefbotError
from refbot.core.outcome import Proposal, first_prompts
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Reference
from refbot.core.redaction import redacted_edit
from refbot.core.text import digest
from refbot.git.repository import CommitFiles
from refbot.github.events import Pull
from refbot.github.retries import GitHubError
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.run_history import RunHistory
from refbot.report import proposal as wording
from refbot.store import history, references
from refbot.usecases.promote import files_of
from refbot.wording import code_span

BRANCHES = "refbot/promote/"
WITHDRAWN = "<!-- refbot:withdrawn -->"


def _folder(place: TargetPaths) -> str:
    return f"{BRANCHES}{place.key.replace('.', '-')}/"  # git forbids `..` and `.lock`


def _branch(evidence: RunHistory) -> str:
    """Each candidate has its own, so a branch that a person took over never blocks the next one."""
    setup, seal = evidence.target.setup, evidence.reference.seal if evidence.reference else ""
    candidate = digest([seal, setup.baseline_key, setup.corpus_hash, evidence.sent_hash or ""], 8)
    return _folder(evidence.target.paths) + candidate


def sync_promotion_pr(
    bot: Bot,
    base: BaseBranch,
    tip: CommitFiles,
    evidence: RunHistory,
    proposal: Proposal | None,
    *,
    withdraw: bool = False,
) -> str:
    """Gives the address of the open pull request, if there is one."""
    branch, place = _branch(evidence), evidence.target.paths
    pull = withdraw_others(bot, place, "the prompt, the suite or the reference has moved on", branch)
    if not (pull or proposal):
        return ""
    pushed = bot.remote.fetch(f"refs/heads/{branch}", 2) if bot.remote.tip(branch) else None
    taken_over = bool(pushed and not bot.remote.is_bots(pushed.commit))
    offered = references.read(pushed, place) if pushed and pull and not taken_over else None
    asked_for = bool(proposal and proposal.reference.accepted)

    if offered and offered.accepted and not asked_for:
        pass  # a person's decision stands
    elif pull and withdraw:
        _withdraw(bot, pull, "newer runs are worse than the reference")
        return ""
    elif proposal and taken_over:
        message = f"A person pushed to {code_span(branch)}, so refbot leaves it alone. Delete it to get a new proposal."
        if asked_for:
            raise RefbotError(message)
        bot.job.console.log(message)
    elif proposal:
        current = pushed and offered and _is_current(bot, pushed, offered, tip, proposal)
        if asked_for or not (current if pull else _declined(bot, branch, proposal)):
            pull = _offer(bot, tip, branch, pushed, pull, _with_its_past(bot, base, evidence, proposal))
    if pull:
        bot.promotions.append(pull.html_url)
        bot.job.console.log(f"The promotion pull request is {pull.html_url}")
    return pull.html_url if pull else ""


def _is_current(bot: Bot, pushed: CommitFiles, offered: Reference, tip: CommitFiles, proposal: Proposal) -> bool:
    """One more run that leaves the median as it is does not justify another review."""
    new, path = proposal.reference, proposal.outcome.paths.recordings
    parent = CommitFiles(bot.remote.git, bot.remote.git.parents(pushed.commit)[0])
    return (
        offered.runs[offered.median].id == new.runs[new.median].id
        and {run.id for run in offered.runs} <= {run.id for run in new.runs}
        and parent.listing.get(path) == tip.listing.get(path)
    )


def _declined(bot: Bot, branch: str, proposal: Proposal) -> bool:
    """After a person closes it, only a whole new set of runs opens it again."""
    closed = bot.forge.pulls("closed", branch)
    times = [
        p.closed_at for p in closed if p.closed_at and not p.merged_at and not (p.body or "").startswith(WITHDRAWN)
    ]
    if not (times and proposal.candidate):
        return False
    fresh = sum(run.origin.at > max(times) for run in proposal.candidate.qualifying)
    if fresh < proposal.candidate.needed:
        bot.job.console.log(
            f"A person closed the promotion pull request. {fresh}/{proposal.candidate.needed} runs are newer."
        )
    return fresh < proposal.candidate.needed


def _with_its_past(bot: Bot, base: BaseBranch, evidence: RunHistory, proposal: Proposal) -> Proposal:
    if evidence.reference is None:
        edits = first_prompts(proposal.reference)
        edits = list(map(redacted_edit, edits)) if bot.job.redacts(evidence.target) else edits
        return replace(proposal, outcome=replace(proposal.outcome, prompt_edits=edits))
    tip = base.history()
    past = (
        [version for _, version in history.promotions(tip, evidence.target.paths) if not version.removed] if tip else []
    )
    if len(past) < 2:
        return proposal
    run = proposal.reference.as_run()
    return replace(proposal, first=(past[-1], compare(past[-1], run, stored_looks(run))[0]))


def _offer(
    bot: Bot, tip: CommitFiles, branch: str, pushed: CommitFiles | None, pull: Pull | None, proposal: Proposal
) -> Pull:
    title, body = wording.title(proposal), bot.job.secrets.mask(wording.body(proposal))
    bot.remote.push(bot.remote.commit(tip.commit, files_of(proposal), title), branch, pushed.commit if pushed else "")
    if pull:
        bot.forge.edit_pull(pull.number, title=title, body=body)
    else:
        try:
            pull = bot.forge.open_pull(branch, bot.default_branch, title, body)
        except GitHubError as error:
            link = f"{bot.context.url}/compare/{quote(bot.default_branch)}...{quote(branch)}?expand=1"
            raise GitHubError(f"{error} The branch is ready, and this link opens the pull request: {link}") from None
    if bot.inputs.auto_merge:
        with bot.warn_on_error():
            bot.forge.auto_merge(pull.number)
    return pull


def withdraw_others(bot: Bot, place: TargetPaths, why: str, branch: str = "") -> Pull | None:
    """Closes the target's pull requests, but for the one from `branch`, which it gives."""
    pulls = {pull.head.ref: pull for pull in bot.forge.pulls("open") if pull.head.ref.startswith(_folder(place))}
    kept = pulls.pop(branch, None)
    for pull in pulls.values():
        _withdraw(bot, pull, why)
    return kept


def _withdraw(bot: Bot, pull: Pull, why: str) -> None:
    body = f"{WITHDRAWN}\n**refbot closed this, as {why}.**\n\n{pull.body or ''}"
    bot.forge.edit_pull(pull.number, state="closed", body=body)
    tip = bot.remote.tip(pull.head.ref)
    if tip and bot.remote.is_bots(bot.remote.fetch(tip).commit):
        bot.remote.push("", pull.head.ref, tip)
