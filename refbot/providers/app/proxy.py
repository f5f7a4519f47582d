"""A local server that takes the app's model calls, and answers them from recordings or from the real provider."""

import re
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import msgspec

from refbot.checks.base import NOT_JSON, parse_json
from refbot.core.calls import LiveResponse, ReplySource, Request
from refbot.core.errors import CallError
from refbot.core.records.replies import RawResponse, Recording, Reply
from refbot.core.text import digest
from refbot.providers.apis.catalog import DIALECTS
from refbot.providers.apis.dialect import Dialect
from refbot.providers.apis.openai_chat import usage_of
from refbot.providers.loopback import LoopbackServer
from refbot.providers.transport.connection import Connection

MAX_CALLS_PER_CASE = 200
_ROUTE = re.compile(r"/(\w+)/v1((?:/[\w-][\w.:-]*)+)", re.ASCII)
# These headers turn on API features. The app's other headers are not passed on, and no header is stored.
_PASSED_ON = ("anthropic-version", "anthropic-beta", "openai-beta")


@dataclass
class CaseCalls:
    """Collects the model calls that the app makes for one case."""

    request: Request
    replies: ReplySource
    recordings: list[Recording] = field(default_factory=list)
    system_prompts: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # The texts that `ignore` matched.
    errors: list[CallError] = field(default_factory=list)
    times_sent: Counter[str] = field(default_factory=Counter)  # by the hash of the request


class ModelProxy:
    """Serves the app's model calls on loopback, from its construction until `close`."""

    def __init__(
        self, connection: Connection, price: Callable[[Reply], float | None], ignore: Sequence[str], threads: int
    ) -> None:
        self._connection, self._price = connection, price
        self._ignore = [re.compile(pattern) for pattern in ignore]
        self._calls_by_token: dict[str, CaseCalls] = {}
        self._lock = threading.Lock()
        self._server = LoopbackServer(self._serve, threads)

    @contextmanager
    def address_for(self, calls: CaseCalls) -> Iterator[str]:
        """Yield a base URL, and add every model call that is sent to it to `calls`.

        The URL holds a random token and works only inside the `with` block, so no other program can spend the key.
        """
        token = secrets.token_hex(16)
        self._calls_by_token[token] = calls
        try:
            yield f"{self._server.url}/{token}"
        finally:
            del self._calls_by_token[token]

    def close(self) -> None:
        self._server.close()

    def _serve(self, environ: dict[str, Any], start: Callable[..., Any]) -> Iterable[bytes]:
        body = environ["wsgi.input"].read()
        route = _ROUTE.fullmatch(environ["PATH_INFO"])
        calls = self._calls_by_token.get(route[1]) if route else None
        response = _error(404, "no such route")
        if route and calls:
            try:
                response = self._answer(calls, route[2], environ, body)
            except CallError as error:
                calls.errors.append(error)
                response = _error(400, str(error))  # a status that no SDK retries
        content = response.body.encode()
        headers = [("Content-Type", response.content_type or "application/json"), ("Content-Length", str(len(content)))]
        start(f"{response.status} {HTTPStatus(response.status).phrase}", headers)
        return [content]

    def _answer(self, calls: CaseCalls, path: str, environ: dict[str, Any], body: bytes) -> RawResponse:
        method = environ["REQUEST_METHOD"]
        data = parse_json(body.decode(errors="replace")) if body else None
        if method not in ("GET", "POST") or data is NOT_JSON:
            raise CallError(
                f"the command sent a {method} to {path}, "
                f"but refbot can record only GET requests and POST requests with a JSON body"
            )
        data = self._without_ignored(data, calls.ignored)
        query = environ.get("QUERY_STRING")
        address = f"{path}?{query}" if query else path
        dialect = next((dialect for dialect in DIALECTS.values() if dialect.path == path), None)
        key = digest([method, address, data])
        with self._lock:
            calls.times_sent[key] += 1
            if calls.times_sent.total() > MAX_CALLS_PER_CASE:
                raise CallError(f"the command made more than {MAX_CALLS_PER_CASE} model calls for one case")
            if calls.times_sent[key] > 1:  # each repeat of a request has its own recording
                key += f"-{calls.times_sent[key]}"
            with suppress(LookupError, TypeError, AttributeError):  # the provider will report a malformed request
                if dialect and (prompt := dialect.system_prompt(data)):
                    calls.system_prompts.append(prompt)

        def call() -> LiveResponse:
            response, latency = self._connection.send(method, address, body, _feature_headers(environ))
            return LiveResponse(_read_reply(response, dialect), latency, self._price, response)

        recording = calls.replies.get_reply(calls.request.case, key, calls.request.draw, call)
        calls.recordings.append(recording)
        return recording.raw or _error(400, "the recording holds no response")

    def _without_ignored(self, value: Any, ignored: list[str]) -> Any:
        """Return the JSON value with a placeholder for all text that the target's `ignore` patterns match.

        That text is added to `ignored`.
        """
        if isinstance(value, str):
            for pattern in self._ignore:
                ignored += (match[0] for match in pattern.finditer(value))
                value = pattern.sub("<ignored>", value)
        elif isinstance(value, list):
            return [self._without_ignored(item, ignored) for item in value]
        elif isinstance(value, dict):
            return {key: self._without_ignored(item, ignored) for key, item in value.items()}
        return value


def _feature_headers(environ: dict[str, Any]) -> dict[str, str]:
    wsgi_names = {name: "HTTP_" + name.upper().replace("-", "_") for name in _PASSED_ON}
    return {name: environ[wsgi_name] for name, wsgi_name in wsgi_names.items() if wsgi_name in environ}


def _read_reply(response: RawResponse, dialect: Dialect | None) -> Reply:
    """Parse a response. For a call with no dialect, such as for embeddings, read only the model and the usage."""
    if dialect:
        return dialect.read(response.body, "event-stream" in response.content_type)
    body = parse_json(response.body)
    if not isinstance(body, dict):
        body = {}
    return Reply(model=str(body.get("model") or ""), usage=usage_of(body))


def _error(status: int, message: str) -> RawResponse:
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": f"refbot: {message}"}}
    return RawResponse("application/json", msgspec.json.encode(body).decode(), status)
