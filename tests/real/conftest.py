"""Real components on loopback, from the rigs in the folder that REFBOT_SHARED names."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.actions import Forge
from tests.support.browser import DESK, chromium

INSTALLED = {"model": ("llama", "smol.gguf"), "forge": ("gitea",)}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give the tests that need the real model to one worker, as a second copy would only slow the first."""
    for item in items:
        if "model_server" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("model"))


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def _link_installed_files(name, home):
    """Lend a new home the programs and weights that the rig has installed before, but not its pid or its state."""
    installed = Path(os.environ.get("RIG_HOME", Path(tempfile.gettempdir(), "refbot-rigs")), name)
    (home / name).mkdir()
    for entry in INSTALLED[name]:
        if (installed / entry).exists():
            (home / name / entry).symlink_to((installed / entry).resolve())


@contextmanager
def _rig(shared, name):
    """Run a rig on its own port and in its own home, so that it stops no other copy."""
    with tempfile.TemporaryDirectory(prefix="refbot-rig-") as home:
        Path(home).chmod(0o755)  # The forge runs as another user.
        _link_installed_files(name, Path(home))
        env = os.environ | {"RIG_HOME": home, f"{name.upper()}_PORT": _free_port()}
        try:
            yield subprocess.run(
                [shared / "rigs" / name, "start"], env=env, stdout=subprocess.PIPE, text=True, check=True
            ).stdout.split()
        finally:
            subprocess.run([shared / "rigs" / name, "stop"], env=env, check=True)


@pytest.fixture(scope="session")
def model_server(shared):
    with _rig(shared, "model") as (url,):
        yield url


@pytest.fixture
def real_model(model_server, monkeypatch):
    monkeypatch.setenv("LLM_URL", model_server)
    return model_server


class Gitea(Forge):
    def admin(self, method, path, body=None, **options):
        headers = {} if "auth" in options else {"authorization": f"token {self.person_token}"}
        return httpx.request(method, self.api_url + path, json=body, headers=headers, timeout=60, **options)

    def person(self):
        """The login and token of somebody who may only read."""
        login, password = f"reader-{uuid.uuid4().hex[:6]}", uuid.uuid4().hex
        account = {
            "username": login,
            "email": f"{login}@example.test",
            "password": password,
            "must_change_password": False,
        }
        self.admin("POST", "/admin/users", account).raise_for_status()
        made = self.admin("POST", f"/users/{login}/tokens", {"name": "t", "scopes": ["all"]}, auth=(login, password))
        return login, made.json()["sha1"]

    def open_from_fork(self, repo, branch):
        login, token = self.person()
        repo.api("POST", "/forks", {}, token)
        return repo.api("POST", "/pulls", {"title": "A fork", "head": f"{login}:{branch}", "base": "main"}, token)[
            "number"
        ]

    @contextmanager
    def read_only(self):
        yield self.person()[1]

    def merge(self, number, how):
        for _ in range(60):  # until Gitea has worked out that it can be merged
            if self.admin("POST", f"/repos/{self.name}/pulls/{number}/merge", {"Do": how}).is_success:
                return
            time.sleep(0.5)
        raise AssertionError("the pull request could not be merged")


@pytest.fixture(scope="session")
def forge_server(shared):
    with _rig(shared, "forge") as started:
        yield started


@pytest.fixture
def gitea(forge_server):
    (url, token), name = forge_server, uuid.uuid4().hex[:8]
    forge = Gitea(url, f"{url}/api/v1", f"bot/{name}", token, token, real=True)
    forge.admin("POST", "/user/repos", {"name": name, "default_branch": "main"}).raise_for_status()
    return forge


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright.sync_api")
    if not (shutil.which("chromium") and shutil.which("npm")):
        pytest.skip("chromium or npm is not installed")
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """A function that opens a file. The test fails if a page logs an error, or fetches anything but itself."""
    pages, unwanted = [], []

    def open_file(file, address="", **options):
        page, url = browser.new_page(**{"viewport": DESK} | options), file.as_uri()
        page.set_default_timeout(10_000)
        page.on("pageerror", unwanted.append)
        page.on("console", lambda message: message.type == "error" and unwanted.append(message.text))
        page.on("request", lambda asked: asked.url.startswith((url, "data:")) or unwanted.append(asked.url))
        page.goto(url + address)
        pages.append(page)
        return page

    yield open_file
    for page in pages:
        page.close()
    assert unwanted == []
