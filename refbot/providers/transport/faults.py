"""What a provider's refusal means: try again, give up on this call, or stop altogether."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from refbot.core.errors import CallError, FatalProviderError
from refbot.providers.apis.dialect import error_text
from refbot.providers.transport.endpoint import Endpoint

_SPENT = re.compile(
    r"insufficient_quota|per[ -]?day|daily|credit balance|usage limits|spend(ing)? limit", re.IGNORECASE
)


class RetryableError(CallError):
    """A fault that may be gone on the next try."""

    def __init__(self, message: str, *, limited: bool = False, after: float | None = None, unreachable: bool = False):
        super().__init__(message)
        self.limited, self.after, self.unreachable = limited, after, unreachable


def refusal(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str, has_answered: bool) -> CallError:
    said = f"{endpoint.host} answered {status}: {error_text(body) or 'no reason given'}"
    if status == 402 or (status in (400, 403, 429) and _SPENT.search(error_text(body) if status != 429 else body)):
        return FatalProviderError(f"the quota is spent, so no further call was made. {said}")
    if status == 429:
        return RetryableError(f"rate limited. {said}", limited=True, after=_retry_after(headers))
    if status >= 500 or status in (408, 409):
        return RetryableError(f"the provider is out of service. {said}", after=_retry_after(headers))
    # After a success, a 403 or 404 is about this request, such as one that a content filter stopped.
    if status == 401 or (status == 403 and not has_answered):
        fix = (
            f"check {endpoint.key_name}" if endpoint.key_name else "name its variable with api_key_env or under headers"
        )
        return FatalProviderError(f"the key was refused; {fix}. {said}")
    if (status == 404 or 300 <= status < 400) and not has_answered:
        return FatalProviderError(f"check the model's name, and the URL, which often ends in /v1. {said}")
    return CallError(said)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
