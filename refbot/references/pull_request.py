"""Opens, updates and closes the promotion pull request. Each target has at most one."""

from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.core.errors import RefbotError
from refbot.core.files import Changes
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Reference
from refbot.core.text import digest
from refbot.core.wording import code_span
from refbot.git.remote import BRANCH_PREFIX, FLAT_BRANCH_PREFIX, PushRefusedError, Remote, branch_ref
from refbot.git.repository import CommitFiles, same_file
from refbot.github.client import GitHubClient
from refbot.github.events import Pull
from refbot.github.retries import GitHubError
from refbot.github.step import JobStep
from refbot.references.promotion_report import build_promotion_report, promotion_body
from refbot.references.proposals import proposal_changes
from refbot.references.run_history import RunHistory
from refbot.replies.console import Console
from refbot.report.outcome import Proposal
from refbot.report.prompt_edits import first_prompts
from refbot.report.redaction import redact
from refbot.store import references
from refbot.store import references as promotion_history
from refbot.store.recordings import RecordingStore
from refbot.verdict.compare import compare_with_reference
from refbot.verdict.sides import side_of

PROMOTION_BRANCHES = (f"{BRANCH_PREFIX}promote/", f"{FLAT_BRANCH_PREFIX}promote/")
WITHDRAWN = "<!-- refbot:withdrawn -->"


class PromotionSettings(Struct, frozen=True):
    default_branch: str
    repository_url: str
    auto_merge: bool


class _Branch(Struct, frozen=True):
    """A candidate's branch, as it is on the forge."""

    name: str
    pull: Pull | None
    files: CommitFiles | None  # None if the branch does not exist.
    taken_over: bool  # A person has pushed to it.
    offered: Reference | None  # The reference in the bot's open pull request.

    @property
    def has_reason(self) -> bool:
        return bool(self.offered and self.offered.accepted)


class PromotionPulls(Struct, frozen=True):
    github: GitHubClient
    remote: Remote
    step: JobStep
    console: Console
    settings: PromotionSettings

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
        pull = self._close_outdated(history)
        if proposal is None:
            if pull:
                self._refresh(self._read_branch(history, pull), tip)
            return self._announce(pull)
        branch = self._read_branch(history, pull)
        if branch.taken_over:
            message = (
                f"A person pushed to {code_span(branch.name)}, so refbot leaves it alone. "
                "Delete it to get a new proposal."
            )
            if requested:
                raise RefbotError(message)
            self.console.log(message)
        elif requested or self._needs_offer(branch, tip, proposal):
            pull = self._offer(branch, tip, proposal, _as_shown(_with_history(proposal, base), redacts=redact))
        else:
            self._refresh(branch, tip)
        return self._announce(pull)

    def withdraw(self, history: RunHistory, tip: CommitFiles) -> str:
        """Close the pull request after a regression, unless a person accepted it. Return its address if it stays."""
        pull = self._close_outdated(history)
        if pull and not self._read_branch(history, pull).has_reason:
            self._close(pull, "newer runs are worse than the reference")
            return ""
        if pull:
            self._refresh(self._read_branch(history, pull), tip)
        return self._announce(pull)

    def close_others(self, paths: TargetPaths, why: str, branch: str = "") -> Pull | None:
        """Close the target's promotion pull requests, except the one from `branch`, which is returned."""
        prefixes = tuple(start + _folder(paths) for start in PROMOTION_BRANCHES)
        pulls = {pull.head.ref: pull for pull in self.github.pulls("open") if pull.head.ref.startswith(prefixes)}
        kept = pulls.pop(branch, None)
        for pull in pulls.values():
            self._close(pull, why)
        return kept

    def _close_outdated(self, history: RunHistory) -> Pull | None:
        why = "the prompt, the suite or the reference has moved on"
        return self.close_others(history.target.paths, why, _branch_name(self.remote, history))

    def _read_branch(self, history: RunHistory, pull: Pull | None) -> _Branch:
        name = _branch_name(self.remote, history)
        files = self.remote.fetch(branch_ref(name), 2) if self.remote.tip(branch_ref(name)) else None
        taken_over = bool(files and not self.remote.is_bots(files.commit))
        offered = (
            references.read(files, TargetPaths(history.target.suite.folder, history.target.setup.slot))
            if files and pull and not taken_over
            else None
        )
        return _Branch(name, pull, files, taken_over, offered)

    def _announce(self, pull: Pull | None) -> str:
        if pull is None:
            return ""
        self.console.log(f"The promotion pull request is {pull.html_url}")
        return pull.html_url

    def _needs_offer(self, branch: _Branch, tip: CommitFiles, proposal: Proposal) -> bool:
        """Return True if the proposal should be pushed.

        A person's decision stands, and one more run that leaves the median as it is does not justify another review.
        """
        if branch.pull is None:
            return not self._was_declined(branch.name, proposal)
        if branch.files is None or branch.offered is None:
            return True
        old, new = branch.offered, proposal.reference
        parent = CommitFiles(self.remote.git, self.remote.git.parents(branch.files.commit)[0])
        up_to_date = (
            old.runs[old.median].id == new.runs[new.median].id
            and {run.id for run in old.runs} <= {run.id for run in new.runs}
            and RecordingStore(parent).same_in(tip, proposal.outcome.paths)
        )
        return not (branch.has_reason or up_to_date)

    def _was_declined(self, branch: str, proposal: Proposal) -> bool:
        """Return True if a person closed the pull request, and a whole new set of runs has not been made since."""
        closed = self.github.pulls("closed", branch)
        times = [
            p.closed_at for p in closed if p.closed_at and not p.merged_at and not (p.body or "").startswith(WITHDRAWN)
        ]
        if not (times and proposal.candidate):
            return False
        newer = sum(run.origin.at > max(times) for run in proposal.candidate.qualifying)
        needed = proposal.candidate.needed
        if newer < needed:
            self.console.log(f"A person closed the promotion pull request. {newer}/{needed} runs are newer.")
        return newer < needed

    def _offer(self, branch: _Branch, tip: CommitFiles, proposal: Proposal, shown: Proposal) -> Pull:
        report = build_promotion_report(shown)
        title, body, pull = report.title, promotion_body(report), branch.pull
        self._push(branch, tip, proposal_changes(proposal), title)
        if pull:
            self.github.edit_pull(pull.number, title=title, body=body)
        else:
            pull = self._open(branch.name, title, body)
        if self.settings.auto_merge:
            with self.step.warn_on_error():
                self.github.auto_merge(pull.number)
        return pull

    def _refresh(self, branch: _Branch, tip: CommitFiles) -> None:
        """If the pull request has fallen behind the default branch, move its changes onto that branch's tip."""
        if branch.files is None or branch.offered is None:
            return
        git, files = self.remote.git, branch.files
        parent = CommitFiles(git, git.parents(files.commit)[0])
        changed = [path for path in {*parent.listing, *files.listing} if not same_file(parent, files, path)]
        if parent.commit != tip.commit and all(same_file(parent, tip, path) for path in changed):
            title = git.text("show", "-s", "--format=%s", files.commit)
            self._push(branch, tip, {path: files.read(path) for path in changed}, title)

    def _push(self, branch: _Branch, tip: CommitFiles, changes: Changes, title: str) -> None:
        """Replace the branch with one commit on `tip`. If a rule forbids force pushes, merge into the branch."""
        remote, ref, old = self.remote, branch_ref(branch.name), branch.files.commit if branch.files else ""
        try:
            remote.push(remote.signed(remote.commit(tip.commit, changes, title)), ref, old)
        except PushRefusedError:
            if not old:
                raise
            remote.push(remote.signed(remote.commit(tip.commit, changes, title, [tip.commit, old])), ref, old)

    def _open(self, branch: str, title: str, body: str) -> Pull:
        base = self.settings.default_branch
        try:
            return self.github.open_pull(branch, base, title, body)
        except GitHubError as error:
            link = f"{self.settings.repository_url}/compare/{quote(base)}...{quote(branch)}?expand=1"
            raise GitHubError(f"{error} The branch is ready, and this link opens the pull request: {link}") from None

    def _close(self, pull: Pull, why: str) -> None:
        body = f"{WITHDRAWN}\n**refbot closed this, as {why}.**\n\n{pull.body or ''}"
        self.github.edit_pull(pull.number, state="closed", body=body)
        tip = self.remote.tip(branch_ref(pull.head.ref))
        if tip and self.remote.is_bots(self.remote.fetch(tip).commit):
            self.remote.push("", branch_ref(pull.head.ref), tip)


def _folder(paths: TargetPaths) -> str:
    return f"{paths.key.replace('.', '-')}/"  # git forbids `..` and `.lock` in a branch name.


def _branch_name(remote: Remote, history: RunHistory) -> str:
    """Return the candidate's branch. Each has its own, so a branch that a person took over never blocks the next."""
    config, seal = history.target.setup, history.reference.seal if history.reference else ""
    candidate = digest(
        [
            seal,
            config.baseline_key,
            config.corpus_hash,
            (history.sent_hash or "").partition("/")[0],
            *history.acceptances,
        ],
        8,
    )
    return f"{remote.branch_prefix}promote/{_folder(history.target.paths)}{candidate}"


def _as_shown(proposal: Proposal, *, redacts: bool) -> Proposal:
    return redact(proposal) if redacts else proposal


def _with_history(proposal: Proposal, base: BaseBranch) -> Proposal:
    """Add the comparison with the first reference ever approved. A first reference gets its whole prompts instead."""
    outcome = proposal.outcome
    if outcome.reference is None:
        edits = first_prompts(proposal.reference)
        return replace(proposal, outcome=replace(outcome, explanation=replace(outcome.explanation, prompt_edits=edits)))
    tip = base.history()
    past = [one for _, one in promotion_history.promotions(tip, outcome.paths) if not one.removed] if tip else []
    if len(past) < 2:
        return proposal
    return replace(proposal, first=(past[-1], compare_with_reference(past[-1], side_of(proposal.reference))))
