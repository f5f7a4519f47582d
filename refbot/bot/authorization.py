"""Decides whether a `/refbot` command may be carried out."""

import re
from collections.abc import Sequence

from refbot.change.base_branch import BaseBranch
from refbot.core.errors import RefbotError
from refbot.core.wording import code_span
from refbot.git.remote import Remote
from refbot.github.client import GitHubClient
from refbot.github.comment import Command, PullRequestComment
from refbot.github.events import Comment, Issue, Pull, login
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target


class CommandDeclined(RefbotError):
    """The command is not allowed for this person, place or commit."""


def authorize_command(github: GitHubClient, command: Command, comment: Comment, issue: Issue) -> None:
    """Raise `CommandDeclined` unless a person with write access gave a whole command on something that is open."""
    if not github.may_write(login(comment)):
        raise CommandDeclined("Only people with write access to this repository can give refbot commands.")
    if command.verb not in ("record", "accept", "run"):
        raise CommandDeclined("refbot knows `/refbot record`, `/refbot accept <reason>` and `/refbot run <commit>`.")
    if command.verb == "accept" and not any(letter.isalnum() for letter in command.reason):
        raise CommandDeclined(
            "Say why, as in `/refbot accept refunds moved to another team`. The reason is kept for good."
        )
    if issue.state != "open":
        raise CommandDeclined("This is closed, so there is nothing to change.")


def authorize_on_pull(
    pull: Pull, comment: Comment, repository: str, remote: Remote, report: PullRequestComment
) -> None:
    """Raise `CommandDeclined` for a fork, and for a commit that the commenter cannot have seen."""
    if not pull.is_from(repository):
        raise CommandDeclined(
            f"refbot cannot push to a fork. To judge its prompts and cases, comment `/refbot run {pull.head.sha}`."
        )
    if not _was_seen(pull, comment, remote, report):
        raise CommandDeclined(
            f"The branch is now at {pull.head.sha[:7]}, which refbot had not reported on when you commented. "
            "Wait for its report, and comment again."
        )


def authorize_commit(pull: Pull, command: Command, repository: str) -> None:
    """Raise `CommandDeclined` unless the command names the pull request's present commit.

    A fork's must be named in full, because its author can make another commit whose id starts in the same way.
    """
    shown = pull.head.sha[:12] if pull.is_from(repository) else pull.head.sha
    named = re.match(r"`?([0-9a-f]{7,64})\b", command.reason.lower())
    if not named or (shown == pull.head.sha and len(named[1]) < len(shown)):
        raise CommandDeclined(f"Name the commit that you have read, as in `/refbot run {shown}`.")
    if not pull.head.sha.startswith(named[1]):
        raise CommandDeclined(
            f"The pull request is now at {pull.head.sha[:12]}, and not at {named[1][:12]}. "
            "Read that commit, and then name it."
        )


def require_up_to_date(base: BaseBranch, targets: Sequence[Target], branch: str) -> None:
    """Raise `CommandDeclined` if the base branch has changed a suite since the pull request branched from it."""
    start = base.merge_base
    if start is None or start is base.tip:
        return
    for target in targets:
        paths = (*target.suite.files, target.paths.reference)
        same_files = all(base.tip.read(path) == start.read(path) for path in paths)
        if not (same_files and RecordingStore(base.tip).same_in(start, target.paths)):
            raise CommandDeclined(
                f"{code_span(branch)} has changed this suite since. Update the branch, and comment again."
            )


def command_trailer(comment: Comment) -> str:
    """Return the line that marks a commit as the result of this comment's command."""
    return f"Refbot-Command: {comment.id}"


def _was_seen(pull: Pull, comment: Comment, remote: Remote, report: PullRequestComment) -> bool:
    git, head, written = remote.git, remote.fetch(pull.head.sha, 20).commit, comment.created_at.timestamp()
    # An earlier step of this job may have carried out the same command for another suite.
    while remote.is_bots(head) and command_trailer(comment) in git.text("show", "-s", "--format=%B", head).split("\n"):
        head = git.parents(head)[0]
    reported = report.reported()
    if reported:
        return reported.commit == head and reported.since <= written
    return int(git.text("show", "-s", "--format=%ct", head)) <= written
