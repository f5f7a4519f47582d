"""Opens, updates and closes the promotion pull request. Each target has at most one."""

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.change.bot_pulls import BotPulls, Branch
from refbot.core.errors import RefbotError
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Reference
from refbot.core.text import digest
from refbot.git.repository import CommitFiles
from refbot.github.events import Pull
from refbot.github.step import JobStep
from refbot.references.promotion_report import build_promotion_report, promotion_body
from refbot.references.proposals import proposal_changes
from refbot.references.run_history import RunHistory
from refbot.replies.console import Console
from refbot.report.outcome import Proposal
from refbot.report.prompt_edits import first_prompts
from refbot.report.redaction import redact
from refbot.store import references
from refbot.store.recordings import RecordingStore
from refbot.verdict.compare import compare_with_reference
from refbot.verdict.sides import later_side_of

PROMOTE = "promote"  # The kind of its branch.


class PromotionPulls(Struct, frozen=True):
    pulls: BotPulls
    step: JobStep
    console: Console
    auto_merge: bool

    def sync(
        self,
        history: RunHistory,
        proposal: Proposal | None,
        tip: CommitFiles,
        base: BaseBranch,
        *,
        redact: bool,
        requested: bool = False,
    ) -> str:
        """Open or update the pull request for a proposal. Return the open pull request's address, or "".

        `requested` means that a person has just asked for this proposal with a command.
        """
        name, pull = self._close_outdated(history)
        if not (proposal or pull):
            return ""
        branch = self.pulls.read(name, pull)
        if proposal and branch.taken_over:
            if requested:
                raise RefbotError(branch.describe_takeover())
            self.console.log(branch.describe_takeover())
        elif proposal and (requested or self._needs_offer(branch, _offered(branch, history), tip, proposal)):
            report = build_promotion_report(_as_shown(_with_history(proposal, base), redacts=redact))
            pull = self.pulls.offer(branch, tip, proposal_changes(proposal), report.title, promotion_body(report))
            if self.auto_merge:
                with self.step.warn_on_error():
                    self.pulls.github.auto_merge(pull.number)
        else:
            self.pulls.refresh(branch, tip)
        return self._announce(pull)

    def withdraw(self, history: RunHistory, tip: CommitFiles) -> str:
        """Close the pull request after a regression, unless a person accepted it. Return its address if it stays."""
        name, pull = self._close_outdated(history)
        if pull is None:
            return ""
        branch = self.pulls.read(name, pull)
        offered = _offered(branch, history)
        if not (offered and offered.accepted):
            self.pulls.close(pull, "newer runs are worse than the reference")
            return ""
        self.pulls.refresh(branch, tip)
        return self._announce(pull)

    def _close_outdated(self, history: RunHistory) -> tuple[str, Pull | None]:
        """Close the other candidates' pull requests, and return this one's branch with its pull request.

        Each candidate has its own branch, so one that a person took over never blocks the next.
        """
        config, paths, seal = history.target.setup, history.target.paths, history.reference and history.reference.seal
        sent = (history.sent_hash or "").partition("/")[0]
        candidate = digest([seal or "", config.baseline_key, config.corpus_hash, sent, *history.acceptances], 8)
        name, why = (
            self.pulls.branch_name(PROMOTE, paths, candidate),
            "the prompt, the suite or the reference has moved on",
        )
        return name, self.pulls.close_others(PROMOTE, paths, why, [name]).get(name)

    def _announce(self, pull: Pull | None) -> str:
        if pull is None:
            return ""
        self.console.log(f"The promotion pull request is {pull.html_url}")
        return pull.html_url

    def _needs_offer(self, branch: Branch, old: Reference | None, tip: CommitFiles, proposal: Proposal) -> bool:
        """Return True if the proposal should be pushed. `old` is the reference that the branch offers now.

        A person's decision stands, and one more run that leaves the median as it is does not justify another review.
        """
        if branch.pull is None:
            return not self._was_declined(branch.name, proposal)
        if branch.files is None or old is None:
            return True
        new, git = proposal.reference, self.pulls.remote.git
        parent = CommitFiles(git, git.parents(branch.files.commit)[0])
        up_to_date = (
            old.runs[old.median].id == new.runs[new.median].id
            and {run.id for run in old.runs} <= {run.id for run in new.runs}
            and RecordingStore(parent).same_in(tip, proposal.outcome.paths)
        )
        return not (old.accepted or up_to_date)

    def _was_declined(self, branch: str, proposal: Proposal) -> bool:
        """Return True if a person closed the pull request, and a whole new set of runs has not been made since."""
        closed = self.pulls.declined_at(branch)
        if not (closed and proposal.candidate):
            return False
        newer = sum(run.origin.at > closed for run in proposal.candidate.qualifying)
        needed = proposal.candidate.needed
        if newer < needed:
            self.console.log(f"A person closed the promotion pull request. {newer}/{needed} runs are newer.")
        return newer < needed


def _offered(branch: Branch, history: RunHistory) -> Reference | None:
    """Return the reference in the bot's open pull request."""
    paths = TargetPaths(history.target.suite.folder, history.target.setup.slot)
    return references.read(branch.files, paths) if branch.files and branch.pull and not branch.taken_over else None


def _as_shown(proposal: Proposal, *, redacts: bool) -> Proposal:
    return redact(proposal) if redacts else proposal


def _with_history(proposal: Proposal, base: BaseBranch) -> Proposal:
    """Add the comparison with the first reference ever approved. A first reference gets its whole prompts instead."""
    outcome = proposal.outcome
    if outcome.reference is None:
        edits = first_prompts(proposal.reference)
        return replace(proposal, outcome=replace(outcome, explanation=replace(outcome.explanation, prompt_edits=edits)))
    tip = base.history()
    past = [one for _, one in references.promotions(tip, outcome.paths) if not one.removed] if tip else []
    if len(past) < 2:
        return proposal
    return replace(proposal, first=(past[-1], compare_with_reference(past[-1], later_side_of(proposal.reference))))
