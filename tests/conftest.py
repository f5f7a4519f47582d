import os
import shutil
import signal
from datetime import UTC, datetime
from pathlib import Path

import pytest
import time_machine
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from hypothesis import HealthCheck, settings

from tests.support.actions import Repository
from tests.support.github import FakeGitHub
from tests.support.model import FakeModel
from tests.support.project import ROOT, Project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_auto_num_workers():
    """One more than there are cores, because tests often wait for a process or a server."""
    return os.cpu_count() + 1


@pytest.fixture(autouse=True)
def no_keys_and_no_runner(monkeypatch):
    """So that no test can reach a paid provider, or depend on the job or the git settings around it."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "INPUT_", "OPENAI_", "ANTHROPIC_", "GH_", "GIT_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(ROOT / "tests/support/gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def model(monkeypatch):
    with FakeModel() as server:
        monkeypatch.setenv("LLM_URL", f"{server.url}/v1")
        yield server


@pytest.fixture
def project(tmp_path, model):
    """A git repository with a suite of twelve cases, on `main`."""
    return Project.with_suite(tmp_path / "project")


@pytest.fixture(scope="session")
def promoted_copies():
    """A folder for each project that has been promoted, by the id of its files."""
    return {}


@pytest.fixture
def with_reference(project, model, promoted_copies, tmp_path_factory):
    """The same with a reference on `main`. Its seven runs are made once, and later tests get a copy."""
    files = project.git("rev-parse", "HEAD^{tree}")
    if files in promoted_copies:
        shutil.rmtree(project.folder)
        shutil.copytree(promoted_copies[files], project.folder)
    else:
        project.promoted()
        project.commit()
        promoted_copies[files] = shutil.copytree(project.folder, tmp_path_factory.mktemp("promoted") / "project")
        model.requests.clear()
    return project


@pytest.fixture
def guarded(with_reference):
    """The same, on a branch of its own."""
    with_reference.git("switch", "-c", "change")
    return with_reference


@pytest.fixture
def github(tmp_path):
    with FakeGitHub(tmp_path / "forge") as server:
        yield server


@pytest.fixture
def repo(project, github):
    """The project on a fake GitHub."""
    return Repository(project, github.forge)


@pytest.fixture
def active(with_reference, github):
    """The same, with an ACTIVE reference."""
    return Repository(with_reference, github.forge)


@pytest.fixture
def clock():
    with time_machine.travel(datetime.now(UTC)) as traveller:
        yield traveller


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("REFBOT_SHARED"):
        pytest.skip("REFBOT_SHARED does not name the folder with the rigs and public data")
    return Path(os.environ["REFBOT_SHARED"])


@pytest.fixture(scope="session")
def app_key():
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return rsa.generate_private_key(65537, 2048).private_bytes(pem, pkcs8, serialization.NoEncryption()).decode()
