"""One HTTP connection that stays open between calls, with one deadline for each whole exchange.

It is built on `http.client`, because a general HTTP library takes about three times as much CPU for a call, and times
each read by itself, so that a server that sends a byte now and then would never time out.
"""

import io
import math
import selectors
import socket
import ssl
import time
import zlib
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, IncompleteRead
from typing import Any
from urllib.parse import SplitResult, unquote

from msgspec import Struct

CONNECT_SECONDS = 10
MAX_RESPONSE_BYTES = 20_000_000
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Unreachable(Exception):
    """No connection could be made, so nothing was sent."""


class ResponseTooLarge(Exception):
    """The response is larger than `MAX_RESPONSE_BYTES`."""


class Response(Struct, frozen=True):
    status: int
    headers: dict[str, str]  # by their names in lower case
    content: bytes


class Channel:
    """Sends requests to one server, one at a time. It connects when it has to."""

    def __init__(self, server: SplitResult, proxy: SplitResult | None, tls: ssl.SSLContext) -> None:
        self._server, self._proxy, self._tls = server, proxy, tls
        self._socket: _TimedSocket | None = None

    def exchange(self, method: str, target: str, headers: Mapping[str, str], body: bytes, timeout: float) -> Response:
        """Send a request for `target`, a path with its query, and return the whole response within `timeout` seconds.

        Raises `Unreachable`, `ResponseTooLarge`, `TimeoutError`, another `OSError` or `HTTPException`.
        """
        deadline, host = time.monotonic() + timeout, self._server.netloc.rpartition("@")[2]
        if self._proxy and self._server.scheme == "http":
            target, headers = f"http://{host}{target}", {**headers, **_proxy_login(self._proxy)}
        if self._socket and self._socket.was_closed():
            self.close()
        if self._socket is None:
            try:
                self._socket = _TimedSocket(self._connect(min(CONNECT_SECONDS, timeout)))
            except (OSError, HTTPException, UnicodeError) as error:
                raise Unreachable(str(error)) from None
        self._socket.deadline = deadline
        connection = HTTPConnection("")
        connection.sock, connection.response_class = self._socket, _FinalResponse
        try:
            connection.request(method, target, body, {"host": _as_ascii(host), **headers})
            self._socket.send_request()
            with connection.getresponse() as response:
                return self._read(response)
        except BaseException:
            self.close()
            raise

    def _read(self, response: HTTPResponse) -> Response:
        content = response.read(MAX_RESPONSE_BYTES + 1)
        headers = {name.lower(): value for name, value in response.headers.raw_items()}
        if len(content) <= MAX_RESPONSE_BYTES and response.length:
            raise IncompleteRead(content, response.length)
        if len(content) <= MAX_RESPONSE_BYTES and headers.get("content-encoding") in ("gzip", "deflate"):
            try:
                content = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(content, MAX_RESPONSE_BYTES + 1)
            except zlib.error as error:
                raise HTTPException(str(error)) from None
        if len(content) > MAX_RESPONSE_BYTES:
            raise ResponseTooLarge
        if response.will_close:
            self.close()
        return Response(response.status, headers, content)

    def _connect(self, timeout: float) -> Any:
        if self._proxy and self._server.scheme == "https":
            return self._tunnel(self._proxy, timeout)
        peer = self._proxy or self._server
        plain = socket.create_connection(_address(peer), timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._tls.wrap_socket(plain, server_hostname=peer.hostname) if peer.scheme == "https" else plain

    def _tunnel(self, proxy: SplitResult, timeout: float) -> Any:
        """Return a TLS socket to the server through the proxy, which may itself use TLS."""
        from urllib3.connection import HTTPSConnection, ProxyConfig
        from urllib3.exceptions import HTTPError
        from urllib3.util import Url

        host, port = _address(proxy)
        through = {"proxy": Url(proxy.scheme, host=host), "proxy_config": ProxyConfig(self._tls, False, None, None)}
        connection = HTTPSConnection(host, port, timeout=timeout, ssl_context=self._tls, **through)  # type: ignore[arg-type]
        connection.set_tunnel(*_address(self._server), headers=_proxy_login(proxy), scheme=proxy.scheme)
        try:
            connection.connect()
        except HTTPError as error:
            raise Unreachable(str(error)) from None
        return connection.sock

    def close(self) -> None:
        if self._socket:
            self._socket.disconnect()
            self._socket = None


def _address(url: SplitResult) -> tuple[str, int]:
    return _as_ascii(url.hostname or ""), url.port or (443 if url.scheme == "https" else 80)


def _as_ascii(host: str) -> str:
    return host if host.isascii() else host.encode("idna").decode()


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    return {"proxy-authorization": f"Basic {login}"}


class _FinalResponse(HTTPResponse):
    def begin(self) -> None:
        """Read the status and the headers, and skip any interim response, such as a gateway's `102 Processing`."""
        super().begin()
        while 101 < self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class _TimedSocket:
    """Stands in for a socket in `http.client`, and gives each read and write only the time that is left."""

    deadline = 0.0
    _timeout = 0.0

    def __init__(self, connected: Any) -> None:
        self._socket = connected
        self._request: list[bytes] = []
        self._readable = selectors.DefaultSelector()
        self._readable.register(connected, selectors.EVENT_READ)

    def was_closed(self) -> bool:
        """Return True if the server has hung up, which is the only thing that an idle connection has to say."""
        return bool(self._readable.select(0))

    def sendall(self, data: bytes) -> None:
        """Keep a part of the request for `send_request`, so that the headers and the body leave in one write."""
        self._request.append(data)

    def send_request(self) -> None:
        request, self._request = b"".join(self._request), []
        with suppress(ConnectionError, ssl.SSLEOFError):  # A server may refuse a long request before it has read it.
            self._timed().sendall(request)

    def receive_into(self, buffer: Any) -> int:
        received: int = self._timed().recv_into(buffer, len(buffer))
        return received

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self))

    def close(self) -> None:
        """Do nothing. `http.client` calls this before a last response has been read."""

    def disconnect(self) -> None:
        self._readable.close()
        self._socket.close()

    def _timed(self) -> Any:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        if not math.isclose(left, self._timeout, rel_tol=0.001):  # Setting it costs a system call.
            self._socket.settimeout(left)
            self._timeout = left
        return self._socket


class _Reader(io.RawIOBase):
    def __init__(self, source: _TimedSocket) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._source.receive_into(buffer)
