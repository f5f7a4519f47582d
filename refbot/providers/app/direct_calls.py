"""Refuses an app's calls that go round refbot to the target's provider, and lets its other traffic through.

The app gets this as its HTTP proxy, so it sees only the clients that obey the usual proxy variables.
"""

import selectors
import socket
import threading
from base64 import b64encode
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import unquote, urlsplit

from refbot.providers.transport.endpoint import origin_of

CONNECT_TIMEOUT = 30
MAX_LINE = 65_536
MAX_HEADERS = 200
_PROXY_HEADERS = (b"proxy-", b"connection:")


class DirectCallGuard:
    """Serves on loopback, from its construction until `close`. `providers` are addresses as `origin_of` gives them."""

    def __init__(self, providers: Collection[str], env: Mapping[str, str]) -> None:
        self.refused = ""  # The first provider that the app tried to call.
        self._providers, self._env = providers, env
        guard = self

        class Handler(StreamRequestHandler):
            rbufsize = 0  # Nothing after the headers may be read ahead.

            def handle(self) -> None:
                with suppress(OSError, ValueError):
                    guard._serve(
                        self.connection,
                        [*islice(iter(lambda: self.rfile.readline(MAX_LINE).rstrip(), b""), MAX_HEADERS)],
                    )

        self._server = ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        schemes = {address.partition(":")[0] for address in providers}
        url = f"http://127.0.0.1:{self._server.server_address[1]}"
        self.variables = {name: url for scheme in schemes for name in (f"{scheme}_proxy", f"{scheme.upper()}_PROXY")}

    def _serve(self, client: socket.socket, head: list[bytes]) -> None:
        method, target, version = b"".join(head[:1]).decode().split(" ")
        url = urlsplit(f"https://{target}" if method == "CONNECT" else target)
        if origin_of(url.geturl()) in self._providers:
            self.refused = self.refused or url.hostname or ""
            client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return
        headers = [line for line in head[1:] if not line.lower().startswith(_PROXY_HEADERS)]
        if method != "CONNECT":  # The next request may be for another host, so it needs a connection of its own.
            headers.append(b"Connection: close")
        names = (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
        users_proxy = next((self._env[name] for name in names if self._env.get(name)), "")
        way = urlsplit(users_proxy if "://" in users_proxy else f"http://{users_proxy}") if users_proxy else url
        if users_proxy and way.username:
            headers.append(
                b"Proxy-Authorization: Basic " + b64encode(unquote(f"{way.username}:{way.password or ''}").encode())
            )
        elif not users_proxy and method != "CONNECT":
            target = url._replace(scheme="", netloc="").geturl() or "/"
        port = way.port or (443 if way.scheme == "https" else 80)
        with socket.create_connection((way.hostname, port), CONNECT_TIMEOUT) as server:
            server.settimeout(None)
            if method == "CONNECT" and not users_proxy:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                server.sendall(b"\r\n".join([f"{method} {target} {version}".encode(), *headers, b"", b""]))
            _relay(client, server)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def _relay(one: socket.socket, other: socket.socket) -> None:
    """Copy bytes both ways until one side closes."""
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, (one, other))
        selector.register(other, selectors.EVENT_READ, (other, one))
        while True:
            for key, _ in selector.select():
                source, sink = key.data
                if not (data := source.recv(MAX_LINE)):
                    return
                sink.sendall(data)
