"""The host action on a real runner, which starts only in a network that has nothing but loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.real


def test_the_workflows_from_init_run_unedited(tmp_path, shared, monkeypatch):
    monkeypatch.delenv("GIT_CONFIG_GLOBAL")  # The forge would write to it.

    def run(*command, **env):
        done = subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-9000:] + done.stderr

    home = Path(os.environ.get("RIG_HOME", Path(tempfile.gettempdir(), "refbot-rigs")))
    python = home / "runner/python/3.12"
    run(shared / "rigs/runner", "install")
    if not (python / "bin/python").exists():
        run("micromamba", "create", "-y", "-q", "-p", python, "-c", "conda-forge", "python=3.12")
    if not (home / "forge/gitea").exists():
        run(shared / "rigs/forge", "start")
        run(shared / "rigs/forge", "stop")
    wheels, action = ROOT / ".tools/wheels", tmp_path / "action"
    locked = ["-r", "requirements/runtime.txt", "-r", "requirements/installer.txt"]
    for program, wanted in product((python / "bin/python", sys.executable), (locked, ["pytest"])):
        run(program, "-m", "pip", "download", "--quiet", "--dest", wheels, *wanted)
    for name in ("host", "refbot", "requirements"):
        shutil.copytree(ROOT / name, action / name)
    story = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/real/on_the_runner.py"]
    run(shared / "rigs/offline", *story, WHEELS=str(wheels), ACTION_FOLDER=str(action))
