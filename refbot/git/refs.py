"""Updates a ref that several jobs may write at the same time."""

import logging
from collections.abc import Callable

from refbot.core.errors import RefbotError
from refbot.core.files import Changes
from refbot.git.push_errors import PushConflictError, PushRefusedError
from refbot.git.remote import Remote
from refbot.git.repository import CommitFiles
from refbot.wording import code_span

MAX_TRIES = 30
logger = logging.getLogger(__name__)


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
