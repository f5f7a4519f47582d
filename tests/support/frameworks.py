"""The packages and the provider for the applications in tests/real/apps, which the benchmark uses too."""

import fcntl
import hashlib
import json
import shutil
import subprocess
import sys
import uuid

from tests.support.model import Calls, FakeModel, sorts
from tests.support.project import ROOT
from tests.support.server import Response

APPS = ROOT / "tests/real/apps"
TOOLS = ["find_order", "read_policy"]


def _installed(package_list, *commands):
    """Return a folder under .tools in which the commands have run, once for each version of the package list."""
    version = hashlib.sha256((APPS / package_list).read_bytes()).hexdigest()[:8]
    folder = ROOT / f".tools/frameworks-{version}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another worker may be installing.
        if not (folder / "ready").exists():
            shutil.copy(APPS / package_list, folder)
            for command in commands:
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                assert done.returncode == 0, done.stdout + done.stderr
            (folder / "ready").touch()
    return folder


def python_packages():
    """Return a virtual environment with LangGraph and pydantic-ai."""
    install = [".venv/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", "-r", "requirements.txt"]
    return _installed("requirements.txt", [sys.executable, "-m", "venv", ".venv"], install) / ".venv"


def node_packages():
    """Return a node_modules folder with the apps' libraries, axe, and a style for GitHub's Markdown."""
    return _installed("package.json", ["npm", "install", "--ignore-scripts", "--no-audit"]) / "node_modules"


def promptfoo_packages():
    """Return a node_modules folder with promptfoo, without the SDKs of the providers that it can do without."""
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--omit=optional", "--prefer-offline"]
    return _installed("promptfoo/package.json", install) / "node_modules"


def javascript_runners():
    """Return a node_modules folder with Vitest and Jest."""
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]
    return _installed("runners/package.json", install) / "node_modules"


def deepeval_packages():
    install = [".venv/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", "-r", "requirements.txt"]
    return _installed("runners/requirements.txt", [sys.executable, "-m", "venv", ".venv"], install) / ".venv"


class AgentModel(FakeModel):
    """Calls each of `TOOLS` in turn and then answers. Like a real provider, it gives each reply and call a new id."""

    def respond(self, request):
        sent, reply_id = json.dumps(request.body), uuid.uuid4().hex
        results = sum(sent.count(mark) for mark in ('"role": "tool"', '"function_call_output"', '"tool_result"'))
        answer = Calls([(TOOLS[results], {"number": 7})]) if results < len(TOOLS) else sorts(sent)
        text, calls = ("", answer.calls) if isinstance(answer, Calls) else (answer, [])
        if request.path.endswith("/responses"):
            body = self._responses(text, calls) | {"object": "response", "created_at": 1}
            body["output"][0]["id"] = f"item_{reply_id}"
            for part in body["output"][0].get("content", []):
                part["annotations"] = []
            # The Responses API repeats the request's instructions and tools in every reply.
            body |= {key: request.body.get(key) for key in ("instructions", "tools")}
        elif request.path.endswith("/messages"):
            body = self._messages(text, calls)
        else:
            body = self._chat(text, calls) | {"object": "chat.completion", "created": 1}
        whole = json.dumps({"id": reply_id, "model": self.version} | body)
        return Response(whole.replace('"c1"', f'"call_{reply_id}"'))
