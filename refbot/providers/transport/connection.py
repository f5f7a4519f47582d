"""Live HTTP calls to one target, with retries."""

import logging
import random
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from refbot.core.calls import Meter
from refbot.core.certificates import tls_context
from refbot.core.errors import CallError, FatalProviderError, LimitReached
from refbot.core.records.replies import RawResponse
from refbot.core.secrets import Secrets
from refbot.core.targets import CalledTarget
from refbot.core.text import one_line
from refbot.providers.transport.endpoint import Endpoint, key_command, proxy_for, resolve
from refbot.providers.transport.faults import RetryableError, error_for_status, status_in_body
from refbot.providers.transport.throttle import Throttle
from refbot.providers.transport.tokens import TokenSource
from refbot.version import __version__

if TYPE_CHECKING:  # imported only when a live call is made, so that a replay starts quickly
    import ssl

    import httpx
    from tenacity import RetryCallState

    from refbot.providers.transport.deadline import DeadlineTransport

logger = logging.getLogger(__name__)

MAX_RESPONSE_BYTES = 20_000_000
_BINARY_TYPES = ("audio/", "image/", "video/", "application/octet-stream", "application/pdf", "application/vnd.amazon")
MAX_TRIES = 8
# A host that has never been reached gets fewer tries, as its address is probably mistyped.
MAX_TRIES_UNREACHED = 3
# After this many calls in a row have run out of tries, the provider is taken to be down and the run stops.
OUTAGE_AFTER = 3


class Connection:
    """Sends live requests to one target, with retries and rate limits. Several threads can share it."""

    def __init__(
        self,
        target: CalledTarget,
        env: Mapping[str, str],
        secrets: Secrets,
        concurrency: int,
        token_source: Callable[[tuple[str, ...]], TokenSource],
    ) -> None:
        self._target, self._env, self._secrets = target, env, secrets
        self._tokens = token_source(key_command(target)) if key_command(target) else None
        self._throttle = Throttle(concurrency, target.requests_per_minute)
        # Each call in flight has its own transport. A shared pool is slow under load, and `httpx.Client` adds overhead.
        self._idle: list[DeadlineTransport] = []
        self._url = lru_cache(64)(self._address)
        self._timeouts = {"timeout": {"connect": min(10, target.timeout)}}
        self._creating = threading.Lock()
        self._has_answered = self._was_reached = False
        self._failures_in_a_row = 0

    @cached_property
    def endpoint(self) -> Endpoint:
        """The target's address and headers. Raises `FatalProviderError` if a setting is missing or wrong."""
        return resolve(self._target, self._env, self._secrets)

    def unavailable(self) -> str:
        """Return why no live call can be made, such as a missing key, or "" if one can."""
        try:
            _ = self.endpoint, self._tokens and self._tokens.token()
        except FatalProviderError as error:
            return str(error)
        return ""

    def send(
        self, meter: Meter, method: str, path: str, body: bytes, headers: Mapping[str, str] | None = None
    ) -> tuple[RawResponse, int]:
        """Send a request, with retries. Return the response and the milliseconds that the successful try took.

        Secrets in the response are masked. Raises `CallError` if only this call failed, and `FatalProviderError` if
        later calls would fail too.
        """
        from tenacity import Retrying, retry_if_exception_type

        retrying = Retrying(
            retry=retry_if_exception_type(RetryableError),
            wait=self._pause,
            stop=self._gives_up,
            before_sleep=self._log_retry,
            reraise=True,
        )
        try:
            return retrying(self._try, meter, method, path, body, headers or {})
        except LimitReached:  # other work may have a limit of its own, so the connection stays open
            raise
        except FatalProviderError as error:
            raise self._throttle.halt(str(error)) from None
        except RetryableError as error:
            self._failures_in_a_row += 1
            if error.rate_limited or not self._was_reached or self._failures_in_a_row >= OUTAGE_AFTER:
                raise self._throttle.halt(str(error)) from None
            raise

    def _pause(self, state: "RetryCallState") -> float:
        """Return the seconds to wait before the next try. After a rate limit, also slow down the other calls."""
        fault = _fault(state)
        pause = fault.retry_after
        if pause is None:
            pause = min(8.0, 0.25 * 2.0**state.attempt_number) * random.uniform(0.5, 1)
        if fault.rate_limited:
            self._throttle.back_off(max(0.05, min(pause, self._target.retry_for)))
        return pause

    def _gives_up(self, state: "RetryCallState") -> bool:
        fault = _fault(state)
        if state.idle_for + max(state.upcoming_sleep, 0.05) > self._target.retry_for:
            return True
        if fault.rate_limited:
            return state.attempt_number * 0.05 > self._target.retry_for
        if fault.unreachable and not self._was_reached:
            return state.attempt_number >= MAX_TRIES_UNREACHED
        return state.attempt_number >= MAX_TRIES

    def _log_retry(self, state: "RetryCallState") -> None:
        # The error's message is left out, because it can quote the response body.
        host, tries = self.endpoint.host, state.attempt_number
        logger.debug("Try %d of a call to %s failed; trying again in %.2f s", tries, host, state.upcoming_sleep)

    def _try(
        self, meter: Meter, method: str, path: str, body: bytes, headers: Mapping[str, str]
    ) -> tuple[RawResponse, int]:
        """Make one try, and leave it on the meter only if it may be billed."""
        meter.admit()
        try:
            return self._exchange(method, path, body, headers)
        except CallError as error:
            if error.may_be_billed:
                meter.charge_unanswered()
            else:
                meter.refund()
            raise

    def _exchange(self, method: str, path: str, body: bytes, headers: Mapping[str, str]) -> tuple[RawResponse, int]:
        import httpx

        endpoint, timeout = self.endpoint, self._target.timeout
        with self._throttle.turn():
            token = self._tokens.token() if self._tokens else ""
            transport = self._transport()
            started = time.monotonic()
            try:
                request = httpx.Request(
                    method,
                    self._url(path),
                    headers=self._headers | ({"authorization": f"Bearer {token}"} if token else {}) | dict(headers),
                    content=body,
                    extensions=self._timeouts,
                )
                with closing(transport.send(request, timeout)) as response:
                    self._was_reached = True
                    content = bytearray()
                    for chunk in response.iter_bytes():
                        content += chunk
                        if len(content) > MAX_RESPONSE_BYTES:
                            limit = f"{MAX_RESPONSE_BYTES // 10**6} MB"
                            raise CallError(f"the response exceeds the limit of {limit}", may_be_billed=True)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                fix = "check the URL, and that the server is up"
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    fix = "if your company has its own certificate authority, name its file in SSL_CERT_FILE"
                raise RetryableError(f"{endpoint.host} is unreachable ({error}); {fix}", unreachable=True) from None
            except httpx.TimeoutException:
                self._was_reached = True
                cause = f"{endpoint.host} did not answer within the timeout of {timeout:g} s"
                raise RetryableError(cause, may_be_billed=True) from None
            except httpx.LocalProtocolError:  # Its message would quote the header.
                raise FatalProviderError("a header has a name or value that HTTP forbids; check `headers`") from None
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                cause = self._secrets.mask(f"the connection to {endpoint.host} failed ({one_line(str(error), 200)})")
                was_sent = not isinstance(error, httpx.InvalidURL | httpx.ProxyError)
                raise RetryableError(cause, may_be_billed=was_sent) from None
            finally:
                self._idle.append(transport)
            elapsed = round((time.monotonic() - started) * 1000)
            route = path.partition("?")[0] or "/"  # the query, and the path in the target's URL, may hold a key
            logger.debug("%s %s at %s: %d in %d ms", method, route, endpoint.host, response.status_code, elapsed)
            text = self._secrets.mask(content.decode(errors="replace"))
            status = status_in_body(text) if response.is_success else response.status_code
            if status == 401 and self._tokens and self._tokens.replace(token):
                raise RetryableError(f"{endpoint.host} refused the token of api_key_command", retry_after=0)
            if status:
                raise error_for_status(endpoint, status, response.headers, text, self._has_answered)
        self._has_answered, self._failures_in_a_row = True, 0
        self._throttle.succeeded()
        if self._tokens:
            self._tokens.was_accepted(token)
        kind = response.headers.get("content-type", "")
        if kind.startswith(_BINARY_TYPES):
            return RawResponse(kind, b64encode(content).decode(), response.status_code, base64=True), elapsed
        served = response.headers.get("x-ms-served-model", "")
        return RawResponse(kind, text, response.status_code, served=served), elapsed

    def _address(self, path: str) -> "httpx.URL":
        import httpx

        url = httpx.URL(self.endpoint.url + path)
        return url.copy_merge_params(self.endpoint.query) if self.endpoint.query else url

    @cached_property
    def _headers(self) -> dict[str, str]:
        return {"content-type": "application/json", "user-agent": f"refbot/{__version__}"} | self.endpoint.headers

    @cached_property
    def _tls(self) -> "ssl.SSLContext":
        """The TLS context. Certificates are slow to load, so for plain HTTP to this machine it has none."""
        import ssl

        is_plain = self.endpoint.loopback and not self.endpoint.url.startswith("https")
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else tls_context(self._env)

    def _transport(self) -> "DeadlineTransport":
        """Take an idle transport, or create one. The caller puts it back in `_idle`."""
        import httpx

        from refbot.providers.transport.deadline import DeadlineTransport

        with self._creating:
            if self._idle:
                return self._idle.pop()
            endpoint = self.endpoint
            try:
                return DeadlineTransport(self._tls, proxy_for(endpoint))
            except (ValueError, ImportError, OSError, httpx.InvalidURL):
                raise FatalProviderError(
                    "the environment's proxy or certificates cannot be used; check HTTPS_PROXY and SSL_CERT_FILE"
                ) from None

    def close(self) -> None:
        """Fail the calls that are waiting, and close the idle connections."""
        self._throttle.halt("the run was stopped")
        while self._idle:
            self._idle.pop().close()


def _fault(state: "RetryCallState") -> RetryableError:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, RetryableError)
    return fault
