"""Fetches from and pushes to the forge, in a temporary repository so that the user's checkout is untouched."""

import base64
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from refbot.certificates import names_authorities, write_bundle
from refbot.core.errors import RefbotError
from refbot.core.files import Changes
from refbot.core.secrets import Secrets
from refbot.git.repository import CommitFiles, Git, GitError
from refbot.wording import code_span

AUTHOR = ("refbot", "refbot@users.noreply.github.com")
WHOLE_HISTORY = 2**31 - 1
_TRAILER = "Refbot-Tree"
_DENIED = ("403", "401", "ermission", "Authentication failed", "could not read Username", "not allowed")


class PushConflictError(RefbotError):
    """Somebody else pushed first."""


def branch_ref(branch: str) -> str:
    return f"refs/heads/{branch}"


class Remote:
    def __init__(self, url: str, token: str, checkout: Git | None, env: Mapping[str, str], secrets: Secrets) -> None:
        self._secrets = secrets
        self._folder = tempfile.TemporaryDirectory(prefix="refbot-", ignore_cleanup_errors=True)
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        config = {
            "user.name": AUTHOR[0],
            "user.email": AUTHOR[1],
            "commit.gpgsign": "false",
            "core.hooksPath": os.devnull,
            "core.autocrlf": "false",
            "gc.auto": "0",
            "maintenance.auto": "false",
            # The checkout is shallow, so its commits must not be offered as history that we have.
            "core.alternateRefsCommand": "true",
        }
        if token:
            secrets.add(credentials)
            config[f"http.{url}.extraheader"] = f"Authorization: Basic {credentials}"
        anonymous = {name: value for name, value in env.items() if not name.startswith(("GIT_AUTHOR", "GIT_COMMITTER"))}
        self.git = Git(Path(self._folder.name), anonymous, config | {"safe.bareRepository": "all"})
        self.git.run("init", "--quiet", "--bare", "--template=")
        self.git.run("remote", "add", "origin", url)
        # git finds the system's authorities by itself, but not those that the environment names.
        needs_bundle = url.startswith("https") and names_authorities(env)
        if needs_bundle and not self.git.try_run("config", "--get-urlmatch", "http.sslCAInfo", url):
            self.git.run("config", "http.sslCAInfo", write_bundle(env, self._folder))
        if checkout and (objects := checkout.try_run("rev-parse", "--path-format=absolute", "--git-path", "objects")):
            (self.git.folder / "objects/info/alternates").write_text(objects + "\n")

    def close(self) -> None:
        self._folder.cleanup()

    def tip(self, name: str) -> str:
        """Return the commit at a full ref, or "" if there is no such ref. An unreachable forge is an error."""
        listed = self._reach("ls-remote", "origin", name).split("\n")
        return next((line.split()[0] for line in listed if line.endswith(f"\t{name}")), "")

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

    def commit(self, start: str, changes: Changes, message: str, *, orphan: bool = False) -> str:
        """Make a commit of `start` with these changes, with secrets masked, and return its id.

        The message names the commit's tree, so that `is_bots` can tell when a person has amended it.
        """
        index = str(self.git.folder / "refbot-index")
        self.git.run("read-tree", start or "--empty", GIT_INDEX_FILE=index)
        entries = (
            f"0 {'0' * len(start)}\t{path}\0"
            if content is None
            else f"100644 {self.git.text('hash-object', '-w', '--stdin', stdin=self._masked(content))}\t{path}\0"
            for path, content in changes.items()
            if start or content is not None
        )
        self.git.run("update-index", "-z", "--index-info", stdin="".join(entries).encode(), GIT_INDEX_FILE=index)
        tree = self.git.text("write-tree", "--missing-ok", GIT_INDEX_FILE=index)
        parent = [] if orphan else ["-p", start]
        return self.git.text("commit-tree", tree, *parent, stdin=f"{message}\n\n{_TRAILER}: {tree}\n".encode())

    def _masked(self, content: bytes) -> bytes:
        return self._secrets.mask(content.decode()).encode()

    def is_bots(self, commit: str) -> bool:
        """Return True if refbot made this commit and nobody has amended it."""
        tree, _, message = self.git.text("show", "-s", "--format=%T%n%B", commit).partition("\n")
        return f"{_TRAILER}: {tree}" in message

    def push(self, commit: str, name: str, expected: str) -> None:
        """Move a full ref to `commit`, but only if it is still at `expected`.

        `expected` is "" for a new ref. If `commit` is "", the ref is deleted.
        """
        branch = name.removeprefix(branch_ref(""))
        try:
            self.git.run("push", "--quiet", f"--force-with-lease={name}:{expected}", "origin", f"{commit}:{name}")
        except GitError as error:
            tip = self.tip(name)
            if tip == commit:  # it arrived, and only the answer was lost
                return
            if tip != expected or "lock" in str(error):
                raise PushConflictError(
                    f"The branch {code_span(branch)} moved meanwhile, so nothing was pushed."
                ) from None
            fix = "Let no ruleset or branch protection cover it."
            if any(sign in str(error) for sign in _DENIED):
                fix = "Give the job `permissions:` with `contents: write`."
            raise GitError(f"refbot could not push to {code_span(branch)}. {fix} {error}") from None

    def _reach(self, *arguments: str) -> str:
        try:
            return self.git.text(*arguments)
        except GitError as error:
            fix = "Give the job `permissions:` with at least `contents: read`, or run it again if GitHub was down."
            raise GitError(f"The repository could not be fetched. {fix} {error}") from None
