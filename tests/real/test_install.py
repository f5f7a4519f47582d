"""refbot installed away from the checkout, as a user would."""

import os
import subprocess
import sys

import pytest

from tests.ci import story
from tests.support.project import ROOT

pytestmark = pytest.mark.real
PYTHONS = os.environ.get("REFBOT_PYTHONS", sys.executable).split(os.pathsep)


@pytest.mark.parametrize(("source", "python"), [("wheel", PYTHONS[-1]), ("git", PYTHONS[0])])
def test_the_demo_init_and_the_main_job_work(tmp_path, repo, monkeypatch, python, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", ROOT)
        package = next(tmp_path.glob("*.whl"))
    run(python, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--quiet", "--no-compile", package)
    assert "triage got worse" in run("venv/bin/refbot", "demo")
    run("venv/bin/refbot", "init", "--sample")
    assert "is valid" in run("venv/bin/refbot", "validate")
    assert list(tmp_path.glob("venv/lib/*/site-packages/refbot/py.typed"))
    repo.program = str(tmp_path / "venv/bin/refbot")
    story.from_first_run_to_a_fixed_regression(repo, repo.project.worsen)
