"""Live HTTP calls to one target, with retries."""

import logging
import random
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from refbot.certificates import tls_context
from refbot.core.calls import Meter
from refbot.core.errors import CallError, FatalProviderError, LimitReached
from refbot.core.records.replies import RawResponse
from refbot.core.secrets import Secrets
from refbot.core.targets import AnyTarget
from refbot.core.text import one_line
from refbot.providers.transport.endpoint import Endpoint, proxy_for, resolve
from refbot.providers.transport.faults import RetryableError, error_for_status, status_in_body
from refbot.providers.transport.throttle import Throttle
from refbot.version import __version__

if TYPE_CHECKING:  # imported only when a live call is made, so that a replay starts quickly
    import ssl

    from refbot.providers.transport.channel import Channel, Response

logger = logging.getLogger(__name__)

_URL_SYMBOLS = "%/?:@!$&'()*+,;=[]~"
_BINARY_TYPES = ("audio/", "image/", "video/", "application/octet-stream", "application/pdf", "application/vnd.amazon")
MAX_TRIES = 8
# A host that has never been reached gets fewer tries, as its address is probably mistyped.
MAX_TRIES_UNREACHED = 3
# After this many calls in a row have run out of tries, the provider is taken to be down and the run stops.
OUTAGE_AFTER = 3


class Connection:
    """Sends live requests to one target, with retries and rate limits. Several threads can share it."""

    def __init__(self, target: AnyTarget, env: Mapping[str, str], secrets: Secrets, concurrency: int) -> None:
        self._target, self._env, self._secrets = target, env, secrets
        self._throttle = Throttle(concurrency, target.requests_per_minute)
        self._idle: list[Channel] = []  # Each call in flight has its own.
        self._request_target = lru_cache(64)(self._path_and_query)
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
            _ = self.endpoint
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
        try:
            return self._with_retries(partial(self._try, meter, method, path, body, headers or {}))
        except LimitReached:  # other work may have a limit of its own, so the connection stays open
            raise
        except FatalProviderError as error:
            raise self._throttle.halt(str(error)) from None
        except RetryableError as error:
            self._failures_in_a_row += 1
            if error.rate_limited or not self._was_reached or self._failures_in_a_row >= OUTAGE_AFTER:
                raise self._throttle.halt(str(error)) from None
            raise

    def _with_retries(self, one_try: Callable[[], tuple[RawResponse, int]]) -> tuple[RawResponse, int]:
        tries, waited = 0, 0.0
        while True:
            tries += 1
            try:
                return one_try()
            except RetryableError as fault:
                pause = self._pause(fault, tries)
                if waited + max(pause, 0.05) > self._target.retry_for or self._is_out_of_tries(fault, tries):
                    raise
            # The error's message is left out, because it can quote the response body.
            logger.debug("Try %d of a call to %s failed; trying again in %.2f s", tries, self.endpoint.host, pause)
            time.sleep(pause)
            waited += pause

    def _pause(self, fault: RetryableError, tries: int) -> float:
        """Return the seconds to wait before the next try. After a rate limit, also slow down the other calls."""
        pause = fault.retry_after
        if pause is None:
            pause = min(8.0, 0.25 * 2.0**tries) * random.uniform(0.5, 1)
        if fault.rate_limited:
            self._throttle.back_off(max(0.05, min(pause, self._target.retry_for)))
        return pause

    def _is_out_of_tries(self, fault: RetryableError, tries: int) -> bool:
        if fault.rate_limited:
            return tries * 0.05 > self._target.retry_for
        if fault.unreachable and not self._was_reached:
            return tries >= MAX_TRIES_UNREACHED
        return tries >= MAX_TRIES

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
        with self._throttle.turn():
            channel = self._channel()
            started = time.monotonic()
            try:
                response = self._ask(channel, method, path, body, headers)
            finally:
                self._idle.append(channel)
            elapsed = round((time.monotonic() - started) * 1000)
            route = path.partition("?")[0] or "/"  # the query, and the path in the target's URL, may hold a key
            logger.debug("%s %s at %s: %d in %d ms", method, route, self.endpoint.host, response.status, elapsed)
            text = self._secrets.mask(response.content.decode(errors="replace"))
            status = status_in_body(text) if 200 <= response.status < 300 else response.status
            if status:
                raise error_for_status(self.endpoint, status, response.headers, text, self._has_answered)
        self._has_answered, self._failures_in_a_row = True, 0
        self._throttle.succeeded()
        kind = response.headers.get("content-type", "")
        if kind.startswith(_BINARY_TYPES):
            return RawResponse(kind, b64encode(response.content).decode(), response.status, base64=True), elapsed
        return RawResponse(kind, text, response.status, served=response.headers.get("x-ms-served-model", "")), elapsed

    def _ask(self, channel: "Channel", method: str, path: str, body: bytes, headers: Mapping[str, str]) -> "Response":
        """Return the server's response, whatever its status. Raise `CallError` if there is none."""
        from http.client import HTTPException

        from refbot.providers.transport.channel import MAX_RESPONSE_BYTES, ResponseTooLarge, Unreachable

        host, timeout = self.endpoint.host, self._target.timeout
        try:
            response = channel.exchange(method, self._request_target(path), {**self._headers, **headers}, body, timeout)
        except Unreachable as error:
            fix = "check the URL, and that the server is up"
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                fix = "if your company has its own certificate authority, name its file in SSL_CERT_FILE"
            raise RetryableError(f"{host} is unreachable ({error}); {fix}", unreachable=True) from None
        except ResponseTooLarge:
            self._was_reached, limit = True, f"{MAX_RESPONSE_BYTES // 10**6} MB"
            raise CallError(f"the response exceeds the limit of {limit}", may_be_billed=True) from None
        except TimeoutError:
            self._was_reached = True
            cause = f"{host} did not answer within the timeout of {timeout:g} s"
            raise RetryableError(cause, may_be_billed=True) from None
        except (OSError, HTTPException) as error:
            cause = self._secrets.mask(f"the connection to {host} failed ({one_line(str(error), 200)})")
            raise RetryableError(cause, may_be_billed=True) from None
        except ValueError:  # Its message would quote the header.
            raise FatalProviderError("a header has a name or value that HTTP forbids; check `headers`") from None
        self._was_reached = True
        return response

    def _path_and_query(self, path: str) -> str:
        url = urlsplit(self.endpoint.url + path)
        query = url.query
        if self.endpoint.query:
            kept = [pair for pair in parse_qsl(query, keep_blank_values=True) if pair[0] not in self.endpoint.query]
            query = urlencode([*kept, *self.endpoint.query.items()])
        return quote((url.path or "/") + (f"?{query}" if query else ""), safe=_URL_SYMBOLS)

    @cached_property
    def _headers(self) -> dict[str, str]:
        return {"content-type": "application/json", "user-agent": f"refbot/{__version__}"} | self.endpoint.headers

    @cached_property
    def _tls(self) -> "ssl.SSLContext":
        """The TLS context. Certificates are slow to load, so for plain HTTP to this machine it has none."""
        import ssl

        is_plain = self.endpoint.loopback and not self.endpoint.url.startswith("https")
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else tls_context(self._env)

    def _channel(self) -> "Channel":
        """Take an idle channel, or create one. The caller puts it back in `_idle`."""
        with self._creating:
            if self._idle:
                return self._idle.pop()
            from refbot.providers.transport.channel import Channel

            try:
                return Channel(urlsplit(self.endpoint.url), proxy_for(self.endpoint), self._tls)
            except (ValueError, OSError):
                raise FatalProviderError(
                    "the environment's proxy or certificates cannot be used; check HTTPS_PROXY and SSL_CERT_FILE"
                ) from None

    def close(self) -> None:
        """Fail the calls that are waiting, and close the idle connections."""
        self._throttle.halt("the run was stopped")
        while self._idle:
            self._idle.pop().close()
