"""A loopback HTTP server, which is the only thing that tests fake."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: dict


@dataclass
class Response:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


DROP = Response(status=0)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url, content = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        if len(content) < int(self.headers.get("content-length", 0)):  # the client was killed
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        parsed = content if "multipart" in headers.get("content-type", "") else json.loads(content or "{}")
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, parsed)
        self.server.owner.note(request)
        response = self.server.owner.respond(request)
        if response is DROP:
            self.close_connection = True
            return
        body = response.body
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in (
                {"content-type": "application/json", "content-length": len(body)} | response.headers
            ).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        with suppress(ConnectionError):
            raise


class Server:
    def __init__(self):
        self.requests = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def note(self, request):
        self.requests.append(request)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
