"""Retries failed calls to GitHub's API, and turns a final failure into a message with a fix."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from github import GithubException
from requests import RequestException
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from refbot.core.errors import RefbotError
from refbot.core.wording import code_span

logger = logging.getLogger(__name__)

T = TypeVar("T")
TRIES = 3
MAX_WAIT = 60
_NO_PULLS = "not permitted to create or approve pull requests"


class GitHubError(RefbotError):
    """A call to GitHub failed. This never changes the gate's verdict."""


def call(doing: str, permission: str, request: Callable[[], T], made: Callable[[], T | None] | None = None) -> T:
    """Return the result of `request`, trying again after an outage or a rate limit. Raise `GitHubError` if it fails.

    `doing` and `permission` go into the error's message. For a request that creates something, `made` looks for that
    thing before each retry, so that a request which failed only in its response does not create it twice.
    """
    retrying = Retrying(
        retry=retry_if_exception(_may_pass), wait=_next_wait, stop=stop_after_attempt(TRIES), reraise=True
    )
    try:
        for attempt in retrying:
            if attempt.retry_state.attempt_number > 1 and made and (found := made()):
                return found
            with attempt:
                result = request()
    except (GithubException, RequestException) as error:
        if made and _may_pass(error) and (found := made()):
            return found
        raise GitHubError(f"refbot could not {doing}. {_fix(error, permission, _wait(error, TRIES))}") from None
    return result


def _may_pass(error: BaseException) -> bool:
    """Return True if another try may succeed soon enough."""
    wait = _wait(error, 1) if isinstance(error, GithubException | RequestException) else None
    return wait is not None and wait <= MAX_WAIT


def _next_wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    wait = (error and _wait(error, state.attempt_number)) or 0
    logger.debug("Try %d of a call to GitHub failed; waiting %.1f s", state.attempt_number, wait)
    return wait


def _wait(error: BaseException, tries: int) -> float | None:
    """Return the seconds to wait before another try, or None if another try would not help."""
    if not isinstance(error, GithubException) or error.status >= 500:
        return 0.5 * tries
    headers = {name.lower(): value for name, value in (error.headers or {}).items()}
    if error.status in (403, 429):
        if headers.get("retry-after", "").isdigit():
            return int(headers["retry-after"])
        if headers.get("x-ratelimit-remaining") == "0":
            return max(1, int(headers.get("x-ratelimit-reset", 0)) - time.time())
        if error.status == 429 or "rate limit" in str(error.data):
            return MAX_WAIT
    return None


def _fix(error: Exception, permission: str, wait: float | None) -> str:
    """Return the sentences that tell the user what GitHub answered and what to do."""
    if not isinstance(error, GithubException):
        return "GitHub could not be reached. Run the job again."
    reason = error.data
    if isinstance(reason, dict):
        reason = reason.get("message") or reason.get("errors")
    answer = f"GitHub answered {error.status}: {code_span(reason or 'no reason given', 300)}."
    if wait is not None:
        if error.status >= 500:
            return f"{answer} Run the job again."
        return f"{answer} Run the job again once the rate limit has reset."
    if _NO_PULLS in str(error.data):
        return (
            "Under Settings > Actions > General > Workflow permissions, turn on "
            '"Allow GitHub Actions to create and approve pull requests".'
        )
    if not permission:
        return answer
    if error.status == 401:
        return f"{answer} Check the input `github_token`."
    return f"Give the job `permissions:` with `{permission}`. {answer}" if error.status in (403, 404) else answer
