"""Calls to GitHub with bounded waits, where a write is repeated only once it is known to have failed."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from github import GithubException
from requests import RequestException

from refbot.core.errors import RefbotError
from refbot.wording import code_span

logger = logging.getLogger(__name__)

T = TypeVar("T")
TRIES = 3
MAX_WAIT = 60
_NO_PULLS = "not permitted to create or approve pull requests"


class GitHubError(RefbotError):
    """GitHub would not do something. It never changes a verdict."""


def call(doing: str, permission: str, request: Callable[[], T], made: Callable[[], T | None] | None = None) -> T:
    """`made` finds what a request that creates something may have created before it failed."""
    tries = 0
    while True:
        tries += 1
        try:
            return request()
        except (GithubException, RequestException) as error:
            wait = _wait(error, tries)
            if wait is not None and wait <= MAX_WAIT:
                logger.debug("Try %d to %s failed; waiting %.1f s", tries, doing, wait)
                time.sleep(wait)
                if made and (found := made()):
                    return found
                if tries < TRIES:
                    continue
            raise GitHubError(f"refbot could not {doing}. {_fix(error, permission, wait)}") from None


def _wait(error: Exception, tries: int) -> float | None:
    """Seconds until another try could succeed, if one could."""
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
    if not isinstance(error, GithubException):
        return "GitHub could not be reached. Run the job again."
    said = error.data.get("message") or error.data.get("errors") if isinstance(error.data, dict) else error.data
    answer = f"GitHub answered {error.status}: {code_span(said or 'no reason given', 300)}."
    if wait is not None:
        return f"{answer} Run the job again{'' if error.status >= 500 else ' once the rate limit has reset'}."
    if _NO_PULLS in str(error.data):
        return (
            "Under Settings > Actions > General > Workflow permissions, turn on "
            '"Allow GitHub Actions to create and approve pull requests".'
        )
    if error.status == 401:
        return f"{answer} Check the input `github_token`."
    return f"Give the job `permissions:` with `{permission}`. {answer}" if error.status in (403, 404) else answer
