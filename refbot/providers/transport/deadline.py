"""An HTTP transport with one deadline for a whole exchange.

httpx times each read by itself, so a server that sends a byte now and then would never time out.
"""

import socket
import ssl
import time
from typing import Any

import httpcore
import httpx

MAX_REDIRECTS = 5
# A gateway may drop a connection that stays silent while a model thinks. macOS has another name for the first wait.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), 60)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL")
    if hasattr(socket, name)
]


class DeadlineTransport(httpx.HTTPTransport):
    """Carries one request at a time, and raises a timeout once the request has passed its deadline."""

    def __init__(self, tls: ssl.SSLContext, proxy: str | None) -> None:
        super().__init__(verify=tls, proxy=proxy, socket_options=_KEEP_ALIVE)
        self._sockets = _Sockets()
        self._pool._network_backend = self._sockets  # httpx has no argument for this setting of httpcore's

    def send(self, request: httpx.Request, timeout: float) -> httpx.Response:
        """Send the request. The response's headers and body must both arrive within `timeout` seconds from now.

        A redirect is followed only within the same origin, because the request carries a key.
        """
        self._sockets.deadline = time.monotonic() + timeout
        response = self.handle_request(request)
        for _ in range(MAX_REDIRECTS):
            url = request.url.join(response.headers.get("location", "")) if response.status_code in (307, 308) else None
            if url is None or (url.scheme, url.netloc) != (request.url.scheme, request.url.netloc):
                break
            response.close()
            request.url = url
            response = self.handle_request(request)
        return response


class _Sockets(httpcore.SyncBackend):
    deadline = 0.0

    def connect_tcp(self, *arguments: Any, **named: Any) -> httpcore.NetworkStream:
        return _Stream(super().connect_tcp(*arguments, **named), self)

    def time_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise httpcore.ReadTimeout("the deadline has passed")
        return left


class _Stream(httpcore.NetworkStream):
    """A connection that gives each read and write only the time that is left."""

    def __init__(self, stream: httpcore.NetworkStream, sockets: _Sockets) -> None:
        self._stream, self._sockets = stream, sockets

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, self._sockets.time_left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, self._sockets.time_left())

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        return _Stream(self._stream.start_tls(ssl_context, server_hostname, timeout), self._sockets)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()
