"""Updates a ref that several jobs may write at the same time."""

import logging
import random
import time
from collections.abc import Callable

from refbot.core.errors import RefbotError
from refbot.core.files import Changes
from refbot.git.remote import PushConflictError, Remote
from refbot.git.repository import CommitFiles, GitError
from refbot.wording import code_span

MAX_TRIES = 30
logger = logging.getLogger(__name__)


def fetch_ref(remote: Remote, ref: str, *, contents: bool = True) -> CommitFiles | None:
    """Fetch a full ref, or return None if it does not exist."""
    return remote.fetch(ref, contents=contents) if remote.tip(ref) else None


def update_ref(
    remote: Remote, ref: str, message: str, change: Callable[[CommitFiles | None], Changes], *, contents: bool = True
) -> CommitFiles | None:
    """Apply `change` to the newest version of a ref, push it, and return the result.

    If another job pushes first, `change` is called again on that job's version. The ref is always a single commit,
    so a deleted file leaves its history too.
    """
    for attempt in range(1, MAX_TRIES + 1):
        try:
            current = fetch_ref(remote, ref, contents=contents)
        except GitError:  # The tip can be replaced while it is being fetched.
            if attempt % 3 == 0:
                raise
            continue
        changes = change(current)
        if not changes:
            return current
        start = current.commit if current else ""
        commit = remote.commit(start, changes, message, orphan=True)
        try:
            remote.push(commit, ref, start)
        except PushConflictError:
            logger.debug("Another job pushed %s first. Trying again.", ref)
            time.sleep(random.uniform(0, min(3, 0.2 * attempt)))
        else:
            return CommitFiles(remote.git, commit)
    raise RefbotError(
        f"Other jobs changed {code_span(ref)} {MAX_TRIES} times in a row, so this job's results were not stored."
    )
