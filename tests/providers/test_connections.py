"""A company's own certificate authority, and a server that never finishes its response."""

import os
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from github import Auth

from refbot.core.secrets import Secrets
from refbot.git.remote import Remote
from refbot.github.client import GitHubClient
from tests.support.model import FakeModel
from tests.support.server import Response


@pytest.fixture
def company(tmp_path):
    """A server whose certificate no public authority has signed. Its `authority` is the file to trust."""
    certificate, key = tmp_path / "company.pem", tmp_path / "company.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=company"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = FakeModel()
    server._server.socket = context.wrap_socket(server._server.socket, server_side=True)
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


def test_headers_that_trickle_in_meet_the_timeout(project):
    project.set_target("timeout: 0.3, retry_for: 0, concurrency: 12")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Trickle) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        result = project.refbot("run", env={"LLM_URL": f"http://127.0.0.1:{server.server_address[1]}"})
        server.shutdown()
    assert "did not answer within the timeout of 0.3 s" in result.text
