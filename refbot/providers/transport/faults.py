"""Decides what an HTTP error from a provider means: try again, fail this call, or stop the run."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from refbot.core.errors import CallError, FatalProviderError, RequestRefused
from refbot.core.records.replies import RawResponse
from refbot.providers.apis.dialect import error_text
from refbot.providers.transport.endpoint import Endpoint

_OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|per[ -]?day|daily|credit balance|usage limits|spend(ing)? limit", re.IGNORECASE
)


class RetryableError(CallError):
    """A failed call that may succeed on another try. `retry_after` is the wait that the server asked for."""

    def __init__(
        self, message: str, *, rate_limited: bool = False, retry_after: float | None = None, unreachable: bool = False
    ):
        super().__init__(message)
        self.rate_limited, self.retry_after, self.unreachable = rate_limited, retry_after, unreachable


def error_for_status(
    endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str, has_answered: bool
) -> CallError:
    """Return the error to raise for a failed response. `has_answered` is whether any earlier call succeeded."""
    detail = f"{endpoint.host} answered {status}: {error_text(body) or 'no reason given'}"
    if status == 402 or (
        status in (400, 403, 429) and _OUT_OF_QUOTA.search(error_text(body) if status != 429 else body)
    ):
        return FatalProviderError(f"the quota is spent, so no further call was made. {detail}")
    if status == 429:
        return RetryableError(f"rate limited. {detail}", rate_limited=True, retry_after=_retry_after(headers))
    if status >= 500 or status in (408, 409):
        return RetryableError(f"the provider is out of service. {detail}", retry_after=_retry_after(headers))
    # After a success, a 403 or 404 is about this request, such as one that a content filter stopped.
    if status == 401 or (status == 403 and not has_answered):
        fix = (
            f"check {endpoint.key_name}"
            if endpoint.key_name
            else "name the key's variable with api_key_env, or send the key under headers"
        )
        return FatalProviderError(f"the key was refused; {fix}. {detail}")
    if (status == 404 or 300 <= status < 400) and not has_answered:
        return FatalProviderError(f"check the model's name, and the URL, which often ends in /v1. {detail}")
    if status in (400, 413, 422):
        return RequestRefused(detail, RawResponse(headers.get("content-type", ""), body, status))
    return CallError(detail)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the response's headers ask to wait, or None if they do not say."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
