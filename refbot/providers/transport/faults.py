"""Decides what an HTTP error from a provider means: try again, fail this call, or stop the run."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import msgspec

from refbot.core.errors import CallError, FatalProviderError, RequestRefused
from refbot.core.records.replies import RawResponse
from refbot.providers.apis.dialect import error_text
from refbot.providers.transport.endpoint import Endpoint

_QUOTA_CODE = re.compile(r'"(?:code|type)"\s*:\s*"(?:insufficient_quota|billing_hard_limit_reached|billing_error)"')
# Anthropic reports an empty account as an ordinary 400, which differs from others only in how its message starts.
_QUOTA_MESSAGE = re.compile(r"Your credit balance is too low|You have reached your specified (\w+ )?API usage limits")
# No provider has a code for a rate limit that lasts all day. Google names it in a quota's id, and others in words.
_LASTING_LIMIT = re.compile(
    r'"quotaId"\s*:\s*"\w*PerDay|\bper[ -]day\b|\bdaily (\w+ )?(limit|quota)\b|\b(spend(ing)?|usage) limit',
    re.IGNORECASE,
)
_NO_SUCH_MODEL = re.compile(
    r'"code"\s*:\s*"(?:model_not_found|model_decommissioned|ModelDeprecated)"|"message"\s*:\s*"model: [\w.-]+"'
)
_WRONG_KEY = re.compile(
    r'"reason"\s*:\s*"API_KEY_INVALID"|"message"\s*:\s*"(API key not valid|Please pass a valid API key)'
)  # Gemini
_STATUS_OF_TYPE = {"overloaded_error": 529, "api_error": 500, "server_error": 500, "rate_limit_error": 429}
_TOO_LARGE = re.compile(r"\brequest (is )?too large\b", re.IGNORECASE)
_GATEWAY_GAVE_UP = (408, 502, 504, 524)  # The model behind the gateway may have answered all the same.


class RetryableError(CallError):
    """A failed call that may succeed on another try. `retry_after` is the wait that the server asked for."""

    def __init__(
        self,
        message: str,
        *,
        rate_limited: bool = False,
        retry_after: float | None = None,
        unreachable: bool = False,
        may_be_billed: bool = False,
    ):
        super().__init__(message, may_be_billed=may_be_billed)
        self.rate_limited, self.retry_after, self.unreachable = rate_limited, retry_after, unreachable


def error_for_status(
    endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str, has_answered: bool
) -> CallError:
    """Return the error to raise for a failed response. `has_answered` is whether any earlier call succeeded."""
    detail = f"{endpoint.host} answered {status}: {error_text(body) or 'no reason given'}"
    # Waiting does not help a request that is larger than the whole rate limit, and smaller ones still fit.
    too_large = status == 429 and _TOO_LARGE.search(error_text(body))
    if not too_large and _is_out_of_quota(status, body):
        return FatalProviderError(f"the quota is spent, so no further call was made. {detail}")
    if headers.get("x-should-retry") == "false" and (status >= 500 or status in (408, 409, 429)):
        return CallError(detail)
    if status == 429 and not too_large:
        return RetryableError(f"rate limited. {detail}", rate_limited=True, retry_after=_retry_after(headers))
    if status >= 500 or status in (408, 409) or headers.get("x-should-retry") == "true":
        return RetryableError(
            f"the provider is out of service. {detail}",
            retry_after=_retry_after(headers),
            may_be_billed=status in _GATEWAY_GAVE_UP,
        )
    # After a success, a 403 or 404 is about this request, such as one that a content filter stopped.
    if status == 401 or (status == 403 and not has_answered) or (status == 400 and _WRONG_KEY.search(body)):
        fix = (
            f"check {endpoint.key_name}"
            if endpoint.key_name
            else "name the key's variable with api_key_env, or send the key under headers"
        )
        return FatalProviderError(f"the key was refused; {fix}. {detail}")
    if status in (400, 404, 410) and _NO_SUCH_MODEL.search(body):
        return FatalProviderError(
            f"the model has been retired, or its name is wrong; `refbot migrate` moves to another. {detail}"
        )
    if status in (307, 308):
        return FatalProviderError(f"the address redirects to another host, which gets no key; use that one. {detail}")
    if (status == 404 or 300 <= status < 400) and not has_answered:
        return FatalProviderError(f"check the model's name, and the URL, which often ends in /v1. {detail}")
    if status in (400, 413, 422) or too_large:
        return RequestRefused(detail, RawResponse(headers.get("content-type", ""), body, status))
    return CallError(detail)


def status_in_body(body: str) -> int | None:
    """Return the status of a passing fault that is reported inside a successful response or stream, if there is one."""
    for text in (re.findall(r'^data:(.*"error".*)', body, re.MULTILINE) or [body]) if '"error"' in body else ():
        with suppress(
            msgspec.DecodeError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError
        ):
            data = msgspec.json.decode(text)
            error = data["error"] if "error" in data else data["choices"][0]["error"]
            status = _STATUS_OF_TYPE.get(error.get("type")) or int(error["code"])
            return status if status in (408, 429) or 500 <= status < 600 else None
    return None


def _is_out_of_quota(status: int, body: str) -> bool:
    """Return True if the account can make no more calls today. A 400 may quote the request, so it is not searched."""
    if status in (400, 403):
        return bool(_QUOTA_CODE.search(body) or _QUOTA_MESSAGE.match(error_text(body)))
    if status == 429:
        return bool(_QUOTA_CODE.search(body) or _LASTING_LIMIT.search(body))
    return status == 402


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the response's headers ask to wait, or None if they do not say."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
