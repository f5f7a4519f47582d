"""refbot installed away from the checkout, as a user would."""

import os
import subprocess
import sys

import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.real
PYTHONS = os.environ.get("REFBOT_PYTHONS", sys.executable).split(os.pathsep)


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_and_init_work(tmp_path, python, source):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", ROOT)
        package = next(tmp_path.glob("*.whl"))
    run(python, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--quiet", "--no-compile", package)
    assert "triage got worse" in run("venv/bin/refbot", "demo")
    run("venv/bin/refbot", "init")
    assert "is valid" in run("venv/bin/refbot", "validate")
    assert list(tmp_path.glob("venv/lib/*/site-packages/refbot/py.typed"))
