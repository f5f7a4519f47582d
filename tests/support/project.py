"""A user's folder, driven through the command line."""

import io
import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from refbot.cli.main import main

ROOT = Path(__file__).parents[2]
REFERENCE = ".refbot/default/references/triage/main.json"
RECORDINGS = ".refbot/default/recordings/triage/main.jsonl"
RULE = "Money back is a refund."
WORSE = "Anything about an order is delivery."
PROMPT = f"Sort the message. {RULE}\n\nMessage: {{{{ message }}}}\n"
SUITE = """\
name: triage
prompt: prompt.md
cases: cases.csv
targets:
  main: {provider: openai, model: tiny, base_url: "${LLM_URL}"}
contracts:
  - {name: shape, type: is_json}
checks:
  - {name: label, type: equals, path: $.label, value: "{{ expected }}"}
aggregates:
  - {name: accuracy, type: accuracy, of: label, threshold: 0.3}
"""
TARGET = 'base_url: "${LLM_URL}"'


def cases(refunds=4, deliveries=8):
    rows = [(label, n) for label, size in (("refund", refunds), ("delivery", deliveries)) for n in range(1, size + 1)]
    return "id,message,expected,suspended\n" + "".join(f"{l}-{n},Question {n} about a {l},{l},\n" for l, n in rows)  # noqa: E741


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        """Everything printed, without its line breaks."""
        return " ".join(f"{self.out} {self.err}".split())

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def target(self):
        return self.json["targets"][0]

    @property
    def lane(self):
        return self.target["lane_a"] or self.target["lane_b"]

    def findings(self, effect="blocks"):
        return {f["kind"] for target in self.json["targets"] for f in target["findings"] if f["effect"] == effect}


def git(folder, *arguments, check=True):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.test", "-c", "safe.directory=*"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr + done.stdout
    return done.stdout.strip()


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    @classmethod
    def with_suite(cls, folder):
        project = cls(folder)
        project.git("init", "-q", "--template=", "-b", "main")
        project.write({"refbot.yml": SUITE, "prompt.md": PROMPT, "cases.csv": cases()})
        project.commit()
        return project

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.folder / name).read_text()

    def has(self, name):
        return (self.folder / name).exists()

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write({name: self.read(name).replace(old, new)})

    def append(self, name, text):
        self.write({name: self.read(name) + text})

    def set_target(self, settings):
        self.edit("refbot.yml", TARGET, f"{TARGET}, {settings}")

    def drop_lines(self, name, start):
        self.write({name: "".join(line for line in self.read(name).splitlines(True) if not line.startswith(start))})

    def worsen(self):
        self.edit("prompt.md", RULE, WORSE)

    def git(self, *arguments, check=True):
        return git(self.folder, *arguments, check=check)

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)

    def refbot(self, *arguments, env=None):
        out, err = io.StringIO(), io.StringIO()
        with chdir(self.folder), patch.dict(os.environ, env or {}), redirect_stdout(out), redirect_stderr(err):
            code = main([str(argument) for argument in arguments])
        assert code != 70, err.getvalue()
        return Result(code, out.getvalue(), err.getvalue())

    def ok(self, *arguments, **options):
        result = self.refbot(*arguments, **options)
        assert result.code == 0, result.text
        return result

    def start(self, *arguments, env=None, **options):
        """As a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        command = [sys.executable, "-m", "refbot", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | (env or {}), **pipes)

    def promoted(self, runs=7):
        self.ok("run", "--runs", runs)
        return self.ok("promote")

    def gate(self):
        return self.refbot("check", "--base", "main", "--json")

    def recorded_gate(self):
        self.refbot("record", "--base", "main")
        return self.gate()
