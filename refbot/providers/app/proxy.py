"""A local server that takes the app's model calls, and answers them from recordings or from the real provider."""

import re
import secrets
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec.structs import replace

from refbot.checks.base import NOT_JSON, parse_json
from refbot.core.calls import LiveResponse, Meter
from refbot.core.errors import CallError, RequestRefused
from refbot.core.records.replies import REFUSED, RawResponse, Reply, Usage
from refbot.core.text import digest
from refbot.providers.apis.catalog import DIALECTS
from refbot.providers.apis.dialect import Dialect
from refbot.providers.apis.openai_chat import usage_of
from refbot.providers.app.case_calls import CaseCalls, ModelCall
from refbot.providers.app.misses import hash_parts, request_parts
from refbot.providers.app.steps import results_in, tools_in
from refbot.providers.base import BaseProvider, reading_answer
from refbot.providers.loopback import LoopbackServer
from refbot.providers.stand_ins import with_stand_ins

# A client may or may not put /v1 before the path. `~name` picks one of the target's `upstreams`.
_ROUTE = re.compile(r"/(\w+)(?:/~([\w.-]+))?(?:/v1)?((?:/[\w-][\w.:-]*)+)", re.ASCII)
# These headers turn on API features. The app's other headers are not passed on, and no header is stored.
_PASSED_ON = ("anthropic-version", "anthropic-beta", "openai-beta")
_ONLY_USAGE = re.compile(r'^data:(?=.*"choices":\s*\[\])(?=.*"usage":\s*\{).*\n\r?\n?', re.MULTILINE)


@dataclass
class ProxyAddress:
    """A base URL of the proxy, and the case whose calls it now takes."""

    url: str
    calls: CaseCalls | None = None


class ModelProxy:
    """Serves the app's model calls on loopback, from its construction until `close`."""

    def __init__(
        self, upstreams: Mapping[str, BaseProvider], ignore: Sequence[str], mask: Callable[[str], str], threads: int
    ) -> None:
        """`upstreams` has the providers by name. The target's own has the empty name."""
        self._upstreams, self._mask = upstreams, mask
        self._ignore = [re.compile(pattern) for pattern in ignore]
        self._addresses: dict[str, ProxyAddress] = {}
        self.upstream_of_model: dict[str, BaseProvider] = {}  # Who answered each model's live calls.
        self.has_called_live = False
        self._server = LoopbackServer(self._serve, threads)

    @contextmanager
    def address(self) -> Iterator[ProxyAddress]:
        """Yield a new address. Its URL holds a random token, so no other program can spend the key."""
        token = secrets.token_hex(16)
        self._addresses[token] = ProxyAddress(f"{self._server.url}/{token}")
        try:
            yield self._addresses[token]
        finally:
            del self._addresses[token]

    def close(self) -> None:
        self._server.close()

    def _serve(self, environ: dict[str, Any], start: Callable[..., Any]) -> Iterator[bytes]:
        route = _ROUTE.fullmatch(environ["PATH_INFO"])
        address = self._addresses.get(route[1]) if route else None
        calls = address.calls if address else None
        with calls.order.serving() if calls else nullcontext():
            body = environ["wsgi.input"].read()
            response = _error(404, "no such route, or no case is running")
            if route and calls and (route[2] or "") in self._upstreams:
                try:
                    call = self._read_call(route[2] or "", route[3], environ, body, calls)
                    recording = calls.respond(call)
                    response = (recording and recording.raw) or _error(400, "there is no response to this request")
                except CallError as error:
                    calls.errors.append(error)
                    response = _error(400, str(error))  # a status that no SDK retries
            content = b64decode(response.body) if response.base64 else response.body.encode()
            kind = response.content_type or "application/json"
            status = f"{response.status} {HTTPStatus(response.status).phrase}"
            start(status, [("Content-Type", kind), ("Content-Length", str(len(content)))])
            yield content

    def _read_call(self, upstream: str, path: str, environ: dict[str, Any], body: bytes, calls: CaseCalls) -> ModelCall:
        method, query, headers = environ["REQUEST_METHOD"], environ.get("QUERY_STRING"), _feature_headers(environ)
        if method not in ("GET", "POST"):
            raise CallError(f"the command sent a {method} to {path}, but refbot can record only GET and POST requests")
        address = f"{path}?{query}" if query else path
        data = parse_json(body.decode(errors="replace")) if body else None
        if data is NOT_JSON:
            headers["content-type"] = environ.get("CONTENT_TYPE", "application/octet-stream")
            data = _hash_of_upload(body, headers["content-type"])
        data = self._without_ignored(data, calls.ignored)
        dialect = next(
            (dialect for dialect in DIALECTS.values() if path.endswith(dialect.path) and _is_api_path(path, dialect)),
            None,
        )
        system_prompt = ""
        with suppress(LookupError, TypeError, AttributeError):  # the provider will report a malformed request
            system_prompt = dialect.system_prompt(data) if dialect else ""
        parts = {place: self._mask(text) for place, text in request_parts(data).items()}
        provider, text = self._upstreams[upstream], msgspec.json.encode(data, order="sorted").decode()

        def send(meter: Meter) -> LiveResponse:
            self.has_called_live = True
            hashes = None if calls.request.draw else hash_parts(parts)
            try:
                response, latency, usage = _send(provider, meter, method, address, body, headers, dialect)
            except RequestRefused as refusal:
                refused = LiveResponse(Reply(finish=REFUSED, usage=Usage()), 0, lambda _: 0.0, refusal.response, hashes)
                return with_stand_ins(refused, calls.request.personal, text)
            with reading_answer(meter):
                reply = _read_reply(response, dialect)
            reply = replace(reply, served=response.served, usage=usage or reply.usage)
            self.upstream_of_model[reply.model] = provider
            return with_stand_ins(
                LiveResponse(reply, latency, provider.cost, response, hashes), calls.request.personal, text
            )

        request_hash = digest([method, f"/~{upstream}{address}" if upstream else address, data])
        continues_chain = isinstance(data, dict) and bool(data.get("previous_response_id"))
        tools = {name: self._mask(definition) for name, definition in tools_in(data).items()}
        results = [(call_id, self._mask(result)) for call_id, result in results_in(data)]
        return ModelCall(request_hash, text, parts, system_prompt, continues_chain, send, tools, results)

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


def _send(
    provider: BaseProvider,
    meter: Meter,
    method: str,
    address: str,
    body: bytes,
    headers: Mapping[str, str],
    dialect: Dialect | None,
) -> tuple[RawResponse, int, Usage | None]:
    """Send an app's request. A chat stream has no token counts unless they are asked for, so refbot asks for them.

    They are returned apart, as the app does not expect the event that holds them.
    """
    asked = parse_json(body.decode(errors="replace")) if dialect is DIALECTS["openai"] else None
    if isinstance(asked, dict) and asked.get("stream") and "stream_options" not in asked:
        counted = msgspec.json.encode(asked | {"stream_options": {"include_usage": True}})
        try:
            response, latency = provider.connection.send(meter, method, address, counted, headers)
        except RequestRefused as refusal:
            if "stream_options" not in refusal.response.body:
                raise
        else:
            with reading_answer(meter):
                usage = _read_reply(response, dialect).usage
            return replace(response, body=_ONLY_USAGE.sub("", response.body)), latency, usage
    return *provider.connection.send(meter, method, address, body, headers), None


def _is_api_path(path: str, dialect: Dialect) -> bool:
    """Return True if a path is the dialect's own, as its maker or as Azure spells it."""
    return bool(re.fullmatch(r"(/openai(/v1|/deployments/[^/]+)?)?", path.removesuffix(dialect.path)))


def _hash_of_upload(body: bytes, content_type: str) -> str:
    """Return a hash of a body that is not JSON, without the boundary that a client picks at random."""
    boundary = re.search(r'boundary="?([^";]+)', content_type)
    return digest(body.replace(boundary[1].encode(), b"") if boundary else body)


def _feature_headers(environ: dict[str, Any]) -> dict[str, str]:
    wsgi_names = {name: "HTTP_" + name.upper().replace("-", "_") for name in _PASSED_ON}
    return {name: environ[wsgi_name] for name, wsgi_name in wsgi_names.items() if wsgi_name in environ}


def _read_reply(response: RawResponse, dialect: Dialect | None) -> Reply:
    """Parse a response. For a call with no dialect, such as for embeddings, read only the model and the usage."""
    if response.base64:
        return Reply()
    if dialect:
        return dialect.read(response.body, "event-stream" in response.content_type)
    body = parse_json(response.body)
    if not isinstance(body, dict):
        body = {}
    return Reply(model=str(body.get("model") or ""), usage=usage_of(body))


def _error(status: int, message: str) -> RawResponse:
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": f"refbot: {message}"}}
    return RawResponse("application/json", msgspec.json.encode(body).decode(), status)
