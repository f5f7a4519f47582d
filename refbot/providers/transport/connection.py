"""Live HTTP calls to one target, with retries."""

import logging
import random
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

from refbot.core.errors import CallError, FatalProviderError
from refbot.core.records.replies import RawResponse
from refbot.core.secrets import Secrets
from refbot.core.targets import AnyTarget
from refbot.providers.transport.endpoint import Endpoint, proxy_for, resolve
from refbot.providers.transport.faults import RetryableError, refusal
from refbot.providers.transport.throttle import Throttle
from refbot.version import __version__

if TYPE_CHECKING:  # Lane A never pays for these imports
    import ssl

    import httpx
    from tenacity import RetryCallState

logger = logging.getLogger(__name__)

MAX_RESPONSE_BYTES = 20_000_000
MAX_TRIES = 8
# A host that has never answered is more likely mistyped than restarting.
MAX_TRIES_UNREACHED = 3
# So many calls on end that ran out of tries make an outage.
OUTAGE_AFTER = 3


@cache
def _tls(secure: bool) -> "ssl.SSLContext":
    """Loading the certificates takes time. Without them, a context trusts nobody."""
    import ssl

    import httpx

    return httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Connection:
    def __init__(self, target: AnyTarget, env: Mapping[str, str], secrets: Secrets, concurrency: int) -> None:
        self._target, self._env, self._secrets = target, env, secrets
        self._throttle = Throttle(concurrency, target.requests_per_minute)
        # One transport for each call in flight: a shared pool collapses under load, and a client only adds work.
        self._idle: list[httpx.HTTPTransport] = []
        self._url = lru_cache(64)(self._address)
        waits = dict.fromkeys(("read", "write", "pool"), target.timeout)
        self._timeouts = {"timeout": waits | {"connect": min(10, target.timeout)}}
        self._creating = threading.Lock()
        self._has_answered = self._was_reached = False
        self._given_up = 0

    @cached_property
    def endpoint(self) -> Endpoint:
        return resolve(self._target, self._env, self._secrets)

    def unavailable(self) -> str:
        try:
            _ = self.endpoint
        except FatalProviderError as error:
            return str(error)
        return ""

    def send(
        self, method: str, path: str, body: bytes, headers: Mapping[str, str] | None = None
    ) -> tuple[RawResponse, int]:
        """The response, with secrets masked, and the milliseconds that the successful try took."""
        from tenacity import Retrying, retry_if_exception_type

        retrying = Retrying(
            retry=retry_if_exception_type(RetryableError),
            wait=self._pause,
            stop=self._gives_up,
            before_sleep=self._log_retry,
            reraise=True,
        )
        try:
            return retrying(self._try, method, path, body, headers or {})
        except FatalProviderError as error:
            raise self._throttle.halt(str(error)) from None
        except RetryableError as error:
            self._given_up += 1
            if error.limited or not self._was_reached or self._given_up >= OUTAGE_AFTER:
                raise self._throttle.halt(str(error)) from None
            raise

    def _pause(self, state: "RetryCallState") -> float:
        fault = _fault(state)
        pause = (
            min(8.0, 0.25 * 2.0**state.attempt_number) * random.uniform(0.5, 1) if fault.after is None else fault.after
        )
        if fault.limited:
            self._throttle.back_off(max(0.05, min(pause, self._target.retry_for)))
        return pause

    def _gives_up(self, state: "RetryCallState") -> bool:
        fault = _fault(state)
        if state.idle_for + max(state.upcoming_sleep, 0.05) > self._target.retry_for:
            return True
        if fault.limited:
            return state.attempt_number * 0.05 > self._target.retry_for
        return state.attempt_number >= (
            MAX_TRIES_UNREACHED if fault.unreachable and not self._was_reached else MAX_TRIES
        )

    def _log_retry(self, state: "RetryCallState") -> None:
        # The error's message is left out, because it can quote the response body.
        host, tries = self.endpoint.host, state.attempt_number
        logger.debug("Try %d of a call to %s failed; trying again in %.2f s", tries, host, state.upcoming_sleep)

    def _try(self, method: str, path: str, body: bytes, headers: Mapping[str, str]) -> tuple[RawResponse, int]:
        import httpx

        endpoint, timeout = self.endpoint, self._target.timeout
        with self._throttle.turn():
            transport = self._transport()
            started = time.monotonic()
            try:
                request = httpx.Request(
                    method,
                    self._url(path),
                    headers=self._headers | dict(headers),
                    content=body,
                    extensions=self._timeouts,
                )
                with closing(transport.handle_request(request)) as response:
                    self._was_reached = True
                    content = bytearray()
                    for chunk in response.iter_bytes():
                        content += chunk
                        if len(content) > MAX_RESPONSE_BYTES:
                            raise CallError(f"the response passes the limit of {MAX_RESPONSE_BYTES // 10**6} MB")
                        if time.monotonic() - started > timeout:
                            raise httpx.ReadTimeout("too slow")
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                cause = f"{endpoint.host} is unreachable ({error}); check the URL, and that the server is up"
                raise RetryableError(cause, unreachable=True) from None
            except httpx.TimeoutException:
                self._was_reached = True
                raise RetryableError(f"{endpoint.host} did not answer within the timeout of {timeout:g} s") from None
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise RetryableError(
                    self._secrets.mask(f"the connection to {endpoint.host} failed ({error})")
                ) from None
            finally:
                self._idle.append(transport)
            elapsed = round((time.monotonic() - started) * 1000)
            route = path.partition("?")[0] or "/"  # the query, and the path in the target's URL, may hold a key
            logger.debug("%s %s at %s: %d in %d ms", method, route, endpoint.host, response.status_code, elapsed)
            text = self._secrets.mask(content.decode(errors="replace"))
            if not response.is_success:
                raise refusal(endpoint, response.status_code, response.headers, text, self._has_answered)
        self._has_answered, self._given_up = True, 0
        self._throttle.succeeded()
        return RawResponse(response.headers.get("content-type", ""), text, response.status_code), elapsed

    def _address(self, path: str) -> "httpx.URL":
        import httpx

        url = httpx.URL(self.endpoint.url + path)
        return url.copy_merge_params(self.endpoint.query) if self.endpoint.query else url

    @cached_property
    def _headers(self) -> dict[str, str]:
        return {"content-type": "application/json", "user-agent": f"refbot/{__version__}"} | self.endpoint.headers

    def _transport(self) -> "httpx.HTTPTransport":
        import httpx

        with self._creating:
            if self._idle:
                return self._idle.pop()
            endpoint = self.endpoint
            secure = endpoint.url.startswith("https") or not endpoint.loopback
            try:
                return httpx.HTTPTransport(verify=_tls(secure), proxy=proxy_for(endpoint))
            except (ValueError, ImportError, OSError, httpx.InvalidURL):
                raise FatalProviderError(
                    "the environment's proxy or certificates cannot be used; check HTTPS_PROXY and SSL_CERT_FILE"
                ) from None

    def close(self) -> None:
        self._throttle.halt("the run was stopped")
        while self._idle:
            self._idle.pop().close()


def _fault(state: "RetryCallState") -> RetryableError:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, RetryableError)
    return fault
