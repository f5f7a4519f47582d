"""A company's own certificate authority and proxy, and servers that bend HTTP."""

import gzip
import json
import os
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import pytest
from github import Auth

from refbot.core.secrets import Secrets
from refbot.git.remote import Remote
from refbot.github.client import GitHubClient
from tests.support.model import FakeModel
from tests.support.project import cases
from tests.support.server import Response


@pytest.fixture
def company(tmp_path):
    """A server whose certificate no public authority has signed. Its `authority` is the file to trust."""
    certificate, key = tmp_path / "company.pem", tmp_path / "company.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=company"
    names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:model.invalid", "-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = FakeModel()
    server._server.socket = context.wrap_socket(server._server.socket, server_side=True)
    server.context = context
    server.url, server.authority = server.url.replace("http:", "https:"), str(certificate)
    with server:
        yield server


def test_a_provider_is_trusted_once_its_authority_is_in_the_systems_store(project, company, monkeypatch):
    project.set_target("retry_for: 0")
    assert "name its file in SSL_CERT_FILE" in project.refbot("run", env={"LLM_URL": company.url}).text
    assert company.calls == 0
    system = ssl.get_default_verify_paths()._replace(openssl_cafile=company.authority)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: system)
    project.ok("run", env={"LLM_URL": company.url})
    assert company.calls == 12


def test_the_github_client_trusts_the_authority_that_the_environment_names(company, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", company.authority)
    company.respond = lambda _: Response({"default_branch": "trunk"})
    context = SimpleNamespace(repository="acme/app", api_url=company.url, server_url=company.url)
    with closing(GitHubClient(context, Auth.Token("t"), Secrets())) as client:
        assert client.default_branch() == "trunk"


def test_git_trusts_the_authority_that_the_environment_names(company, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", company.authority)
    commit = "1" * 40
    company.respond = lambda request: Response(f"{commit}\trefs/heads/main\n" if "refs" in request.path else commit)
    with closing(Remote(f"{company.url}/app.git", SimpleNamespace(token=""), None, os.environ, Secrets())) as remote:
        assert remote.tip("refs/heads/main") == commit


class Trickle(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.request.sendall(b"HTTP/1.1 200 OK\r\nx-padding: ")
            for _ in range(100):
                self.request.sendall(b"x")
                time.sleep(0.05)


@contextmanager
def serving(handler, context=None):
    """Yield the host and port of a server on loopback."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_headers_that_trickle_in_meet_the_timeout(project):
    project.set_target("timeout: 0.3, retry_for: 0, concurrency: 12")
    with serving(Trickle) as address:
        result = project.refbot("run", env={"LLM_URL": f"http://{address}"})
    assert "did not answer within the timeout of 0.3 s" in result.text


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.slow
def test_a_provider_is_reached_through_a_proxys_tunnel(project, company, scheme):
    asked = []

    class Tunnel(socketserver.StreamRequestHandler):
        """Leads to the company's server, whatever it is asked for."""

        def handle(self):
            asked.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with suppress(OSError), socket.create_connection(company._server.server_address) as server:
                other = {self.request: server, server: self.request}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with serving(Tunnel, company.context if scheme == "https" else None) as address:
        env = {"https_proxy": f"{scheme}://me:pass@{address}", "no_proxy": "", "SSL_CERT_FILE": company.authority}
        project.ok("run", "--concurrency", 1, env=env | {"LLM_URL": "https://model.invalid/v1"})
        wrong_name = project.refbot("run", env=env | {"LLM_URL": "https://other.invalid/v1"})
    assert company.calls == 12
    assert asked[0].startswith("CONNECT model.invalid:443 ")
    assert "Basic bWU6cGFzcw==" in asked[0]
    assert "other.invalid is unreachable" in wrong_name.text


BODY = json.dumps({"choices": [{"message": {"content": '{"label": "delivery"}'}}]}).encode()
ZIPPED = gzip.compress(BODY)
OK = b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (OK + b"\r\n" + BODY, "accuracy 0.67"),
        (OK + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY), "accuracy 0.67"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY), "accuracy 0.67"),
        (b"HTTP/1.1 102 Processing\r\n\r\n" + OK + b"Content-Encoding: gzip\r\n\r\n" + ZIPPED, "accuracy 0.67"),
        (OK + b"Content-Length: 999\r\n\r\n" + BODY, "failed (peer closed connection"),
        (OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(bytes(20_000_001), 1), "exceeds the limit of 20 MB"),
    ],
    ids=["no length", "hangs up unasked", "chunked", "interim and gzip", "cut off", "unpacks too large"],
)
def test_a_server_that_hangs_up_after_each_response(project, response, message):
    class Answer(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(self.rfile.readline, b"\r\n")).lower()
            self.rfile.read(int(head.partition(b"content-length:")[2].split()[0]))
            self.request.sendall(response)

    project.write({"cases.csv": cases(1, 2)})
    project.set_target("retry_for: 0, concurrency: 1, requests_per_minute: 600")
    with serving(Answer) as address:
        assert message in project.refbot("run", env={"LLM_URL": f"http://{address}"}).text
