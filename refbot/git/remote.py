"""Fetches from and pushes to the forge, in a temporary repository so that the user's checkout is untouched."""

import base64
import logging
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

from refbot.core.certificates import names_authorities, write_bundle
from refbot.core.errors import RefbotError
from refbot.core.files import Changes, split_file
from refbot.core.secrets import Secrets
from refbot.core.text import one_line
from refbot.core.wording import code_span
from refbot.git.repository import CommitFiles, Git, GitError, with_retries

# The reasons that git's server gives when two pushes to one ref arrive together.
_RACE_REASONS = ("failed to update ref", "cannot lock ref", "reference already exists", "incorrect old value")
BRANCH_PREFIX, FLAT_BRANCH_PREFIX = "refbot/", "refbot-"
WHOLE_HISTORY = 2**31 - 1
_TRAILER = "Refbot-Tree"
_DRAFTS = "refs/refbot/drafts/"
MAX_TRIES = 30
logger = logging.getLogger(__name__)


class PushConflictError(RefbotError):
    """Somebody else pushed first."""


class PushRefusedError(GitError):
    """The forge received the push, and a ruleset or a hook refused it."""


class PushFailedError(GitError):
    """The forge had a fault of its own, so another try may work."""


def push_conflict(branch: str) -> PushConflictError:
    return PushConflictError(f"The branch {code_span(branch)} moved meanwhile, so nothing was pushed.")


def push_error(branch: str, stdout: str, stderr: str) -> RefbotError:
    """Return the error for a failed push. Only git's own status decides its kind, never the forge's free text."""
    status = next((line.split("\t")[-1] for line in stdout.splitlines() if line.startswith("!\t")), "")
    summary, _, reason = status.partition(" (")
    if summary == "[rejected]" or reason.startswith(_RACE_REASONS):
        return push_conflict(branch)
    failed = f"refbot could not push to {code_span(branch)}."
    if reason.lower().startswith(("failure", "internal server error")) or re.search(
        r"error: 50[0234]|HTTP 50[0234]", stderr
    ):
        return PushFailedError(f"{failed} GitHub had a fault of its own. Run the job again.")
    if summary == "[remote rejected]" and not branch.startswith("refs/"):  # Rules cover only branches and tags.
        said = [line.removeprefix("remote:") for line in stderr.splitlines() if line.startswith("remote:")]
        rule = one_line(" ".join(said), 500) or reason.removesuffix(")")
        return PushRefusedError(
            f"{failed} A rule of the repository refused it: {code_span(rule, 500)}. "
            "Leave this branch out of that rule, or let the bot bypass it."
        )
    return GitError(
        f"{failed} Give the job `permissions:` with `contents: write`, or run it again if GitHub was down. "
        f"git said {code_span(one_line(stderr, 500), 500)}."
    )


class Account(Protocol):
    """The account on the forge to which the token belongs."""

    @property
    def token(self) -> str:
        """A token that is valid now, or "" if there is none."""

    @property
    def author(self) -> tuple[str, str]:
        """The name and the email address for its commits."""

    @property
    def can_sign(self) -> bool:
        """Whether the forge signs the commits that this account makes with `create_commit`."""

    def create_commit(self, message: str, tree: str, parents: Sequence[str]) -> str:
        """Have the forge make a commit, and return its id."""


def branch_ref(branch: str) -> str:
    return f"refs/heads/{branch}"


class Remote:
    def __init__(
        self, url: str, account: Account, checkout: Git | None, env: Mapping[str, str], secrets: Secrets
    ) -> None:
        self._account, self._secrets = account, secrets
        self._folder = tempfile.TemporaryDirectory(prefix="refbot-", ignore_cleanup_errors=True)
        self._url = url
        self.pushed: set[str] = set()  # The commits that `update_ref` has pushed.
        config = {
            "commit.gpgsign": "false",
            "core.hooksPath": os.devnull,
            "core.autocrlf": "false",
            "gc.auto": "0",
            "maintenance.auto": "false",
            # The checkout is shallow, so its commits must not be offered as history that we have.
            "core.alternateRefsCommand": "true",
        }
        anonymous = {name: value for name, value in env.items() if not name.startswith(("GIT_AUTHOR", "GIT_COMMITTER"))}
        self.git = Git(Path(self._folder.name), anonymous, config | {"safe.bareRepository": "all"}, self._login)
        self.git.run("init", "--quiet", "--bare", "--template=")
        self.git.run("remote", "add", "origin", url)
        # git finds the system's authorities by itself, but not those that the environment names.
        needs_bundle = url.startswith("https") and names_authorities(env)
        if needs_bundle and not self.git.try_run("config", "--get-urlmatch", "http.sslCAInfo", url):
            self.git.run("config", "http.sslCAInfo", write_bundle(env, self._folder))
        if checkout and (objects := checkout.try_run("rev-parse", "--path-format=absolute", "--git-path", "objects")):
            (self.git.folder / "objects/info/alternates").write_text(objects + "\n")

    def _login(self) -> dict[str, str]:
        """Return the setting that sends the account's token with git's requests."""
        token = self._account.token
        if not token:
            return {}
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        self._secrets.add(credentials)
        return {f"http.{self._url}.extraheader": f"Authorization: Basic {credentials}"}

    def close(self) -> None:
        self._folder.cleanup()

    def tip(self, name: str) -> str:
        """Return the commit at a full ref, or "" if there is no such ref. An unreachable forge is an error."""
        listed = self._reach("ls-remote", "origin", name).split("\n")
        return next((line.split()[0] for line in listed if line.endswith(f"\t{name}")), "")

    @cached_property
    def branch_prefix(self) -> str:
        """The start of the bot's branch names. git cannot hold `refbot/runs` beside a branch named `refbot`."""
        taken = self._reach("ls-remote", "origin", branch_ref("refbot"), branch_ref(f"{FLAT_BRANCH_PREFIX}runs"))
        return FLAT_BRANCH_PREFIX if taken else BRANCH_PREFIX

    def fetch(self, revision: str, depth: int = 1, *, contents: bool = False) -> CommitFiles:
        """Fetch a commit id or a full ref. Without `contents`, each file is fetched only when it is read."""
        filter_flag = "--no-filter" if contents else "--filter=blob:none"
        self._reach(
            "fetch", "--quiet", "--no-tags", f"--depth={depth}", filter_flag, "origin", f"+{revision}:refs/fetched"
        )
        return CommitFiles(self.git, self.git.resolve("refs/fetched"))

    def merge_base(self, base: str, head: str) -> str:
        """Return the commit at which two commits branched, fetching as much history as that takes."""
        for depth in (50, 1000, WHOLE_HISTORY):
            self.fetch(base, depth)
            self.fetch(head, depth)
            if found := self.git.try_run("merge-base", base, head):
                return found
        raise GitError(f"{base[:7]} and {head[:7]} have no common history. Rebase the change onto its base branch.")

    def commit(self, start: str, changes: Changes, message: str, parents: Sequence[str] | None = None) -> str:
        """Make a commit of `start` with these changes, with secrets masked, and return its id.

        Its parent is `start`, unless `parents` is given.
        The message names the commit's tree, so that `is_bots` can tell when a person has amended it.
        """
        index = str(self.git.folder / "refbot-index")
        self.git.run("read-tree", start or "--empty", GIT_INDEX_FILE=index)
        existing = CommitFiles(self.git, start).listing if start else {}
        files: dict[str, bytes | None] = {}
        for path, content in changes.items():
            files |= split_file(path, content and self._masked(content), existing.__contains__)
        entries = (
            f"0 {'0' * len(start)}\t{path}\0" if content is None else f"100644 {self.git.store(content)}\t{path}\0"
            for path, content in files.items()
            if start or content is not None
        )
        self.git.run("update-index", "-z", "--index-info", stdin="".join(entries).encode(), GIT_INDEX_FILE=index)
        tree = self.git.text("write-tree", "--missing-ok", GIT_INDEX_FILE=index)
        flags = [flag for parent in ([start] if parents is None else parents) for flag in ("-p", parent)]
        name, email = self._account.author
        author = ("-c", f"user.name={name}", "-c", f"user.email={email}")
        return self.git.text(*author, "commit-tree", tree, *flags, stdin=f"{message}\n\n{_TRAILER}: {tree}\n".encode())

    def _masked(self, content: bytes) -> bytes:
        return self._secrets.mask(content.decode()).encode()

    def is_bots(self, commit: str) -> bool:
        """Return True if refbot made this commit and nobody has amended it."""
        tree, _, message = self.git.text("show", "-s", "--format=%T%n%B", commit).partition("\n")
        return f"{_TRAILER}: {tree}" in message

    def signed(self, commit: str) -> str:
        """Return a copy of a commit that the forge has signed, or the commit itself if the forge cannot sign.

        The forge can only make a commit of files that it has. So the commit is first pushed to a temporary ref, which
        is not a branch, and which no ruleset covers.
        """
        if not self._account.can_sign:
            return commit
        draft = f"{_DRAFTS}{commit}"
        tree, _, message = self.git.text("show", "-s", "--format=%T%n%B", commit).partition("\n")
        try:
            self.push(commit, draft, "")
            try:
                made = self._account.create_commit(message, tree, self.git.parents(commit))
                return self.fetch(made, depth=2).commit  # With depth 1 it would be shallow, and could not be pushed.
            finally:
                self.git.try_run("push", "--quiet", "origin", f":{draft}")
        except RefbotError as error:
            logger.debug("The commit stays unsigned. %s", error)
            return commit

    def push(self, commit: str, name: str, expected: str) -> None:
        """Move a full ref to `commit`, but only if it is still at `expected`.

        `expected` is "" for a new ref. If `commit` is "", the ref is deleted.
        """
        with_retries(lambda: self._push_once(commit, name, expected), PushFailedError)

    def _push_once(self, commit: str, name: str, expected: str) -> None:
        lease = f"--force-with-lease={name}:{expected}"
        done = self.git.attempt("push", "--porcelain", lease, "origin", f"{commit}:{name}")
        if done.returncode == 0:
            return
        branch, tip = name.removeprefix(branch_ref("")), self.tip(name)
        if tip == commit:  # It arrived, and only the answer was lost.
            return
        if tip != expected:
            raise push_conflict(branch)
        raise push_error(branch, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))

    def _reach(self, *arguments: str) -> str:
        try:
            return with_retries(lambda: self.git.text(*arguments))
        except GitError as error:
            fix = "Give the job `permissions:` with at least `contents: read`, or run it again if GitHub was down."
            raise GitError(f"The repository could not be fetched. {fix} {error}") from None


def fetch_ref(remote: Remote, ref: str, *, contents: bool = True) -> CommitFiles | None:
    """Fetch a full ref, or return None if it does not exist. A commit that this job pushed is not fetched again."""
    tip = remote.tip(ref)
    if not tip:
        return None
    if tip in remote.pushed:
        return CommitFiles(remote.git, tip)
    return remote.fetch(ref, contents=contents)


def update_ref(
    remote: Remote, ref: str, message: str, change: Callable[[CommitFiles | None], Changes], *, contents: bool = True
) -> CommitFiles | None:
    """Apply `change` to the newest version of a ref, push it, and return the result.

    If another job pushes first, `change` is called again on that job's version.
    """
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

    def one_try() -> CommitFiles | None:
        current = fetch_ref(remote, ref, contents=contents)
        changes = change(current)
        if not changes:
            return current
        commit = _push(remote, ref, current.commit if current else "", changes, message)
        remote.pushed.add(commit)
        return CommitFiles(remote.git, commit)

    retrying = Retrying(
        retry=retry_if_exception_type(PushConflictError),
        wait=wait_random_exponential(0.2, max=3),
        stop=stop_after_attempt(MAX_TRIES),
        before_sleep=lambda _: logger.debug("Another job pushed %s first. Trying again.", ref),
        reraise=True,
    )
    try:
        return retrying(one_try)
    except PushConflictError:
        raise RefbotError(
            f"Other jobs changed {code_span(ref)} {MAX_TRIES} times in a row, so this job's results were not stored."
        ) from None


def _push(remote: Remote, ref: str, start: str, changes: Changes, message: str) -> str:
    """Push changes to a ref that is at `start`, and return the new commit.

    The ref is kept as a single commit, so that deleted files leave its history. If a rule forbids force pushes or
    unsigned commits, a signed commit is added on top instead.
    """
    commit = remote.commit(start, changes, message, parents=[])
    try:
        remote.push(commit, ref, start)
    except PushRefusedError:
        commit = remote.signed(remote.commit(start, changes, message, parents=[start] if start else []))
        remote.push(commit, ref, start)
    return commit
