"""Opens, updates and closes the bot's own pull requests. What a person did to one always stands."""

from collections.abc import Collection
from datetime import datetime
from urllib.parse import quote

from msgspec import Struct

from refbot.core.files import Changes
from refbot.core.paths import TargetPaths
from refbot.core.wording import code_span
from refbot.git.remote import BRANCH_PREFIX, FLAT_BRANCH_PREFIX, PushRefusedError, Remote, branch_ref
from refbot.git.repository import CommitFiles, same_file
from refbot.github.client import GitHubClient
from refbot.github.events import Pull
from refbot.github.retries import GitHubError

WITHDRAWN = "<!-- refbot:withdrawn -->"


def branch_starts(kind: str, paths: TargetPaths | None = None) -> tuple[str, ...]:
    """Return how the names of the bot's branches of this kind can start, for one target or for any."""
    folder = f"{paths.key.replace('.', '-')}/" if paths else ""  # git forbids `..` and `.lock` in a branch name.
    return tuple(f"{prefix}{kind}/{folder}" for prefix in (BRANCH_PREFIX, FLAT_BRANCH_PREFIX))


class Branch(Struct, frozen=True):
    """One of the bot's branches, as it is on the forge."""

    name: str
    pull: Pull | None  # Its open pull request.
    files: CommitFiles | None  # None if the branch does not exist.
    taken_over: bool  # A person has pushed to it.

    def describe_takeover(self) -> str:
        return f"A person pushed to {code_span(self.name)}, so refbot leaves it alone. Delete it to get a new proposal."


class BotPulls(Struct, frozen=True):
    github: GitHubClient
    remote: Remote
    default_branch: str
    repository_url: str

    def branch_name(self, kind: str, paths: TargetPaths, name: str) -> str:
        return next(one for one in branch_starts(kind, paths) if one.startswith(self.remote.branch_prefix)) + name

    def close_others(self, kind: str, paths: TargetPaths, why: str, kept: Collection[str] = ()) -> dict[str, Pull]:
        """Close the target's pull requests of this kind, except those from the `kept` branches, which are returned."""
        pulls = {p.head.ref: p for p in self.github.pulls("open") if p.head.ref.startswith(branch_starts(kind, paths))}
        for branch in pulls.keys() - set(kept):
            self.close(pulls.pop(branch), why)
        return pulls

    def read(self, name: str, pull: Pull | None) -> Branch:
        files = self.remote.fetch(branch_ref(name), 2) if self.remote.tip(branch_ref(name)) else None
        return Branch(name, pull, files, bool(files and not self.remote.is_bots(files.commit)))

    def declined_at(self, branch: str) -> datetime | None:
        """Return when a person last closed a pull request from this branch without merging it, if anybody did."""
        closed = (p for p in self.github.pulls("closed", branch) if not (p.body or "").startswith(WITHDRAWN))
        return max((p.closed_at for p in closed if p.closed_at and not p.merged_at), default=None)

    def offer(
        self, branch: Branch, tip: CommitFiles, changes: Changes, title: str, body: str, *, draft: bool = False
    ) -> Pull:
        """Push the changes, and open the pull request or update it."""
        self._push(branch, tip, changes, title)
        if branch.pull:
            self.github.edit_pull(branch.pull.number, title=title, body=body)
            return branch.pull
        try:
            return self.github.open_pull(branch.name, self.default_branch, title, body, draft=draft)
        except GitHubError as error:
            link = f"{self.repository_url}/compare/{quote(self.default_branch)}...{quote(branch.name)}?expand=1"
            raise GitHubError(f"{error} The branch is ready, and this link opens the pull request: {link}") from None

    def refresh(self, branch: Branch, tip: CommitFiles) -> None:
        """If the pull request has fallen behind the default branch, move its changes onto that branch's tip."""
        if branch.files is None or branch.pull is None or branch.taken_over:
            return
        git, files = self.remote.git, branch.files
        parent = CommitFiles(git, git.parents(files.commit)[0])
        changed = [path for path in {*parent.listing, *files.listing} if not same_file(parent, files, path)]
        if parent.commit != tip.commit and all(same_file(parent, tip, path) for path in changed):
            title = git.text("show", "-s", "--format=%s", files.commit)
            self._push(branch, tip, {path: files.read(path) for path in changed}, title)

    def _push(self, branch: Branch, tip: CommitFiles, changes: Changes, title: str) -> None:
        """Replace the branch with one commit on `tip`. If a rule forbids force pushes, merge into the branch."""
        remote, ref, old = self.remote, branch_ref(branch.name), branch.files.commit if branch.files else ""
        try:
            remote.push(remote.signed(remote.commit(tip.commit, changes, title)), ref, old)
        except PushRefusedError:
            if not old:
                raise
            remote.push(remote.signed(remote.commit(tip.commit, changes, title, [tip.commit, old])), ref, old)

    def close(self, pull: Pull, why: str) -> None:
        """Close a pull request, and delete its branch unless a person has pushed to it."""
        body = f"{WITHDRAWN}\n**refbot closed this, as {why}.**\n\n{pull.body or ''}"
        self.github.edit_pull(pull.number, state="closed", body=body)
        tip = self.remote.tip(branch_ref(pull.head.ref))
        if tip and self.remote.is_bots(self.remote.fetch(tip).commit):
            self.remote.push("", branch_ref(pull.head.ref), tip)
