"""The GitHub event that started the job, with only the fields that refbot reads."""

from datetime import datetime

import msgspec
from msgspec import Struct

from refbot.core.errors import UsageError
from refbot.github.settings import Context


class User(Struct, frozen=True):
    login: str = ""


class Repository(Struct, frozen=True):
    full_name: str = ""
    default_branch: str = ""


class Branch(Struct, frozen=True):
    """The head or the base of a pull request."""

    ref: str
    sha: str
    repo: Repository | None = None  # None once a fork is deleted


class Pull(Struct, frozen=True):
    """A pull request. Events and the REST API both give it in this shape."""

    number: int
    head: Branch
    base: Branch
    state: str = "open"
    user: User | None = None
    body: str | None = None
    html_url: str = ""
    merged_at: datetime | None = None
    closed_at: datetime | None = None

    def is_from(self, repository: str) -> bool:
        """Return whether the pull request's branch is in `repository` ("owner/name"), and so not in a fork."""
        return bool(self.head.repo and self.head.repo.full_name.lower() == repository.lower())


class Issue(Struct, frozen=True):
    number: int
    state: str = "open"
    user: User | None = None
    body: str | None = None
    pull_request: dict[str, object] | None = None  # set if the issue is a pull request


class Comment(Struct, frozen=True):
    id: int
    created_at: datetime
    body: str | None = None
    user: User | None = None


class MergeGroup(Struct, frozen=True):
    """The entry of a merge queue that is being tested."""

    base_sha: str


class Event(Struct, frozen=True):
    """An event's payload. Which fields are set depends on the kind of event."""

    action: str = ""
    repository: Repository | None = None
    pull_request: Pull | None = None
    issue: Issue | None = None
    comment: Comment | None = None
    merge_group: MergeGroup | None = None
    before: str = ""  # for a push, the commit that the branch was at before it


def login(author: Pull | Issue | Comment) -> str:
    """Return the author's user name, or "" if GitHub gives no author."""
    return author.user.login if author.user else ""


def read_event(context: Context) -> Event:
    """Read the event from the file at GITHUB_EVENT_PATH. Raise `UsageError` if it is missing or malformed."""
    try:
        return msgspec.json.decode(context.event_path.read_bytes(), type=Event)
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(
            f"{context.event_path}: this file is not a GitHub event ({error}). Check GITHUB_EVENT_PATH."
        ) from None
