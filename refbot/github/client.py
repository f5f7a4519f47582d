"""Calls GitHub's API for comments, pull requests, issues and permissions.

Every text that it sends is masked here. Apart from auto-merge and signing, it keeps to calls that Gitea also
supports, so that tests can run on Gitea.
"""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from github import Auth, Github, GithubException
from github.IssueComment import IssueComment

from refbot.core.certificates import write_bundle
from refbot.core.secrets import Secrets
from refbot.github.events import Comment, Issue, Pull, login
from refbot.github.retries import GitHubError, call
from refbot.github.settings import Context
from refbot.version import __version__

T = TypeVar("T", Comment, Issue, Pull)
PULLS, ISSUES = "pull-requests: write", "issues: write"
ACTIONS_BOT = ("github-actions[bot]", 41898282)  # The login and the id of the account behind a job's token.


def _as(shape: type[T], found: Any) -> T:
    """Convert the JSON that PyGithub already has. Its attributes and `raw_data` may each cost another request."""
    return msgspec.convert(found._rawData, shape)


class GitHubClient:
    def __init__(self, context: Context, tokens: Auth.Auth, secrets: Secrets) -> None:
        logging.getLogger("github").setLevel(logging.ERROR)
        self._name, self._mask = context.repository, secrets.mask
        self._folder = tempfile.TemporaryDirectory(prefix="refbot-", ignore_cleanup_errors=True)
        self._tokens = tokens
        self._host = urlsplit(context.server_url).hostname or "github.com"
        # PyGithub's own retries repeat POSTs and wait without bound.
        self._github = Github(
            auth=tokens,
            base_url=context.api_url.rstrip("/"),
            user_agent=f"refbot/{__version__}",
            timeout=30,
            verify=write_bundle(os.environ, self._folder) if context.api_url.startswith("https") else True,
            per_page=100,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
            lazy=True,
        )
        self._repo = self._github.get_repo(context.repository)

    def close(self) -> None:
        self._github.close()
        self._folder.cleanup()

    def _masked(self, **texts: str) -> dict[str, Any]:
        return {name: self._mask(text) for name, text in texts.items()}

    @cached_property
    def _user(self) -> tuple[str, int] | None:
        """The login and the id of the person to whom the token belongs. It is None for a job's token or an App's."""

        def ask() -> tuple[str, int] | None:
            try:
                user = self._github.get_user()
                return user.login, user.id
            except GithubException as error:
                if error.status == 403:
                    return None
                raise

        return call("learn its own name", PULLS, ask)

    @property
    def token(self) -> str:
        """A token that is valid now, or "" if there is none."""
        return self._tokens.token

    @cached_property
    def author(self) -> tuple[str, str]:
        """The name and the email address for the commits that refbot makes with git."""
        name, number = ACTIONS_BOT
        with suppress(GitHubError):  # An outage of the API must not stop a push.
            name, number = self._user or ACTIONS_BOT
        return name, f"{number}+{name}@users.noreply.{self._host}"

    @property
    def can_sign(self) -> bool:
        """Whether `create_commit` gives a signed commit. GitHub signs only for a job's token or an App's."""
        return self.author[0] == ACTIONS_BOT[0]

    def create_commit(self, message: str, tree: str, parents: Sequence[str]) -> str:
        """Have GitHub make a commit, and return its id. With no author given, GitHub uses the token's and signs it."""
        body = {"message": self._mask(message), "tree": tree, "parents": list(parents)}
        post, url = self._github.requester.requestJsonAndCheck, f"{self._repo.url}/git/commits"
        return str(call("sign a commit", "contents: write", lambda: post("POST", url, input=body)[1]["sha"]))

    def is_ours(self, written: Comment | Issue | Pull) -> bool:
        return login(written).endswith("[bot]") or (self._user is not None and login(written) == self._user[0])

    def default_branch(self) -> str:
        return call("read the repository", "contents: read", lambda: self._repo.default_branch)

    def may_write(self, user: str) -> bool:
        level = call("read a permission", "contents: read", lambda: self._repo.get_collaborator_permission(user))
        return level in ("admin", "write", "owner")

    def _marked(self, shape: type[T], marker: str, permission: str, listing: Callable[[], Iterable[Any]]) -> list[T]:
        """List what refbot wrote that starts with the marker. A quote of refbot's text has the marker further in."""
        found = call(f"list {shape.__name__.lower()}s", permission, lambda: [_as(shape, one) for one in listing()])
        return [one for one in found if (one.body or "").startswith(marker) and self.is_ours(one)]

    def comments(self, number: int, marker: str) -> list[Comment]:
        return self._marked(Comment, marker, PULLS, lambda: self._repo.get_issue(number).get_comments())

    def add_comment(self, number: int, body: str, permission: str = PULLS) -> Comment:
        """Post a comment. Its first line must be a unique marker, by which a retry finds a comment that arrived."""
        return call(
            "comment",
            permission,
            lambda: _as(Comment, self._repo.get_issue(number).create_comment(self._mask(body))),
            lambda: next(iter(self.comments(number, body.partition("\n")[0])), None),
        )

    def _comment(self, comment: Comment) -> IssueComment:
        return IssueComment(self._github.requester, url=f"{self._repo.url}/issues/comments/{comment.id}")

    def edit_comment(self, comment: Comment, body: str) -> None:
        call("edit its comment", PULLS, lambda: self._comment(comment).edit(self._mask(body)))

    def delete_comment(self, comment: Comment) -> None:
        call("delete its second comment", PULLS, lambda: self._comment(comment).delete())

    def pull(self, number: int) -> Pull:
        return call("read the pull request", PULLS, lambda: _as(Pull, self._repo.get_pull(number).complete()))

    def pulls(self, state: str, branch: str = "") -> list[Pull]:
        """List the pull requests from this repository's own branches, or from one of them."""
        head: dict[str, Any] = {"head": f"{self._name.partition('/')[0]}:{branch}"} if branch else {}
        found = call("list pull requests", PULLS, lambda: [_as(Pull, p) for p in self._repo.get_pulls(state, **head)])
        return [p for p in found if p.state == state and p.is_from(self._name) and branch in ("", p.head.ref)]

    def open_pull(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> Pull:
        fields: dict[str, Any] = self._masked(title=title, body=body) | ({"draft": True} if draft else {})
        return call(
            "open its pull request",
            PULLS,
            lambda: _as(Pull, self._repo.create_pull(base=base, head=branch, **fields)),
            lambda: next(iter(self.pulls("open", branch)), None),
        )

    def edit_pull(self, number: int, **changes: str) -> None:
        call("edit its pull request", PULLS, lambda: self._repo.get_pull(number).edit(**self._masked(**changes)))

    def auto_merge(self, number: int) -> None:
        def ask() -> None:
            repo = self._repo
            method = "MERGE"
            if repo.allow_squash_merge:
                method = "SQUASH"
            elif repo.allow_merge_commit is False:
                method = "REBASE"
            repo.get_pull(number).enable_automerge(method)

        try:
            call("turn on auto-merge", "contents: write", ask)
        except GitHubError as error:
            raise GitHubError(
                f'{error} It needs "Allow auto-merge" under Settings > General, a required check, and an App\'s token.'
            ) from None

    def issues(self, marker: str, closed_since: datetime | None = None) -> list[Issue]:
        which: dict[str, Any] = {"state": "closed", "since": closed_since} if closed_since else {"state": "open"}
        found = self._marked(Issue, marker, ISSUES, lambda: self._repo.get_issues(**which))
        return [issue for issue in found if issue.pull_request is None]

    def open_issue(self, title: str, body: str) -> Issue:
        return call(
            "open an issue",
            ISSUES,
            lambda: _as(Issue, self._repo.create_issue(**self._masked(title=title, body=body))),
            lambda: next(iter(self.issues(body.partition("\n")[0])), None),
        )

    def edit_issue(self, number: int, **changes: str) -> None:
        call("edit its issue", ISSUES, lambda: self._repo.get_issue(number).edit(**self._masked(**changes)))
