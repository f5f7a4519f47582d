"""The loopback endpoint that stands between the user's program and its provider."""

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
from refbot.providers.base import BaseProvider
from refbot.providers.loopback import LoopbackServer
from refbot.providers.model import DIALECTS
from refbot.providers.openai_chat import usage_of

MAX_CALLS_PER_CASE = 200
_ROUTE = re.compile(r"/(\w+)/v1((?:/[\w-][\w.:-]*)+)", re.ASCII)
# These choose features. No other header of the program's is passed on, and none is stored.
_PASSED_ON = ("anthropic-version", "anthropic-beta", "openai-beta")


@dataclass
class CaseCalls:
    """The calls that the program makes for one case."""

    request: Request
    replies: ReplySource
    url: str
    calls: list[Recording] = field(default_factory=list)
    system_prompts: list[str] = field(default_factory=list)
    faults: list[CallError] = field(default_factory=list)
    seen: Counter[str] = field(default_factory=Counter)


class ModelProxy:
    def __init__(self, provider: BaseProvider, ignore: Sequence[str], threads: int) -> None:
        self._provider = provider
        self._ignore = [re.compile(pattern) for pattern in ignore]
        self._visits: dict[str, CaseCalls] = {}
        self._lock = threading.Lock()
        self._server = LoopbackServer(self._serve, threads)

    @contextmanager
    def visit(self, request: Request, replies: ReplySource) -> Iterator[CaseCalls]:
        """The address is secret and lives as long as the case, so no other program can spend the key."""
        token = secrets.token_hex(16)
        self._visits[token] = CaseCalls(request, replies, f"{self._server.url}/{token}")
        try:
            yield self._visits[token]
        finally:
            del self._visits[token]

    def close(self) -> None:
        self._server.close()

    def _serve(self, environ: dict[str, Any], start: Callable[..., Any]) -> Iterable[bytes]:
        body = environ["wsgi.input"].read()
        route = _ROUTE.fullmatch(environ["PATH_INFO"])
        visit = self._visits.get(route[1]) if route else None
        response = _error(404, "no such route")
        if route and visit:
            try:
                response = self._answer(visit, route[2], environ, body)
            except CallError as error:
                visit.faults.append(error)
                response = _error(400, str(error))  # a status that no SDK retries
        content = response.body.encode()
        headers = [("Content-Type", response.content_type or "application/json"), ("Content-Length", str(len(content)))]
        start(f"{response.status} {HTTPStatus(response.status).phrase}", headers)
        return [content]

    def _answer(self, visit: CaseCalls, path: str, environ: dict[str, Any], body: bytes) -> RawResponse:
        method = environ["REQUEST_METHOD"]
        data = parse_json(body.decode(errors="replace")) if body else None
        if method not in ("GET", "POST") or data is NOT_JSON:
            raise CallError(f"the command sent a {method} to {path}, and only GET and POST with JSON are recorded")
        data = self._steady(data)
        address = f"{path}?{query}" if (query := environ.get("QUERY_STRING")) else path
        dialect = next((dialect for dialect in DIALECTS.values() if dialect.path == path), None)
        key = digest([method, address, data])
        with self._lock:
            visit.seen[key] += 1
            if visit.seen.total() > MAX_CALLS_PER_CASE:
                raise CallError(f"the command made more than {MAX_CALLS_PER_CASE} model calls for one case")
            key += f"-{visit.seen[key]}" * (visit.seen[key] > 1)
            with suppress(LookupError, TypeError, AttributeError):  # the provider will say what is wrong with it
                if dialect and (prompt := dialect.system_prompt(data)):
                    visit.system_prompts.append(prompt)

        def call() -> LiveResponse:
            passed = {
                name: environ[cgi]
                for name in _PASSED_ON
                if (cgi := f"HTTP_{name.upper().replace('-', '_')}") in environ
            }
            response, latency = self._provider.connection.send(method, address, body, passed)
            if dialect:
                reply = dialect.read(response.body, "event-stream" in response.content_type)
                return LiveResponse(reply, latency, self._provider.cost, response)
            other = parse_json(response.body)  # embeddings, say
            other = other if isinstance(other, dict) else {}
            reply = Reply(model=str(other.get("model") or ""), usage=usage_of(other))
            return LiveResponse(reply, latency, self._provider.cost, response)

        recording = visit.replies.get_reply(visit.request.case, key, visit.request.draw, call)
        visit.calls.append(recording)
        return recording.raw or _error(400, "the recording holds no response")

    def _steady(self, value: Any) -> Any:
        """The request without what `ignore:` matches."""
        if isinstance(value, str):
            for pattern in self._ignore:
                value = pattern.sub("<ignored>", value)
        elif isinstance(value, list):
            return [self._steady(item) for item in value]
        elif isinstance(value, dict):
            return {key: self._steady(item) for key, item in value.items()}
        return value


def _error(status: int, message: str) -> RawResponse:
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": f"refbot: {message}"}}
    return RawResponse("application/json", msgspec.json.encode(body).decode(), status)
