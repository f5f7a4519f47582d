"""Plays GitHub Actions for a project on a forge, fake or real: checks out as the runner does, and runs `refbot ci`."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import httpx

from tests.support.project import Project, Result, git


@dataclass
class Forge:
    server_url: str
    api_url: str
    name: str
    job_token: str
    person_token: str
    real: bool = False

    @property
    def git_url(self):
        return f"{self.server_url}/{self.name}.git".replace("http://", f"http://git:{self.person_token}@")

    def open_from_fork(self, repo, branch):
        return repo.api("POST", "/pulls", {"title": "From a fork", "head": f"stranger:{branch}", "base": "main"})[
            "number"
        ]

    @contextmanager
    def read_only(self):
        """Gives a token that cannot push. Like GitHub, the fake then hangs up before it looks at the push."""
        bare = Path(self.server_url.removeprefix("file://"), f"{self.name}.git")
        git(bare, "config", "receive.unpackLimit", "denied")
        yield self.job_token
        git(bare, "config", "--unset", "receive.unpackLimit")


@dataclass
class Job(Result):
    outputs: dict
    summary: str
    workspace: Project


@dataclass
class Prepared:
    workspace: Project
    env: dict
    program: str = ""  # an installed refbot, to run in place of this checkout's

    def finished(self, result):
        files = self.workspace.folder.parent
        written = (files / "output").read_text()
        outputs = {name: value for name, _, value in re.findall(r"(\w+)<<(\w+)\n(.*?)\n\2\n", written, re.DOTALL)}
        return Job(result.code, result.out, result.err, outputs, (files / "summary").read_text(), self.workspace)

    def run(self):
        if self.program:
            options = {"cwd": self.workspace.folder, "env": os.environ | self.env, "capture_output": True, "text": True}
            done = subprocess.run([self.program, "ci"], **options)
            return self.finished(Result(done.returncode, done.stdout, done.stderr))
        return self.finished(self.workspace.refbot("ci", env=self.env))


class Repository:
    program = ""  # see `Prepared`

    def __init__(self, project, forge):
        self.project, self.forge, self._runs, self._merges = project, forge, count(1), {}
        self._client = httpx.Client(base_url=forge.api_url, verify=False, trust_env=False, timeout=30)
        project.git("remote", "add", "origin", forge.git_url)
        project.git("push", "-q", "-u", "origin", "main")

    def api(self, method, path, body=None, token=None):
        headers = {"authorization": f"token {token or self.forge.person_token}"}
        response = self._client.request(method, f"/repos/{self.forge.name}{path}", json=body, headers=headers)
        return response.raise_for_status().json() if response.content else None

    def push(self, message="Change"):
        self.project.commit(message)
        self.project.git("push", "-q", "origin", "HEAD")
        time.sleep(2 * self.forge.real)  # a real forge updates its pull requests in the background

    def branch(self, name, start="main"):
        self.project.git("switch", "-q", "-c", name, start)

    def back_to(self, branch="main"):
        self.project.git("fetch", "-q", "--prune", "origin")
        self.project.git("switch", "-q", branch)
        self.project.git("reset", "-q", "--hard", f"origin/{branch}")

    def open_pull(self, base="main", fork=""):
        """For the current branch, with whatever is uncommitted."""
        self.push()
        head = f"{fork}:" * bool(fork) + self.project.git("branch", "--show-current")
        return self.api("POST", "/pulls", {"title": "A change", "head": head, "base": base})["number"]

    def merge(self, number, how="merge"):
        pull = self.pull(number)
        self.back_to(pull["base"]["ref"])
        if self.forge.real:
            self.forge.merge(number, how)
        else:
            flag = "--squash" if how == "squash" else "--no-ff"
            self.project.git("merge", "-q", flag, "--no-commit", f"origin/{pull['head']['ref']}")
            self.project.commit(f"Merge {number}")
            self.project.git("push", "-q", "origin", "HEAD")
            self.api("PATCH", f"/pulls/{number}", {"state": "closed", "merged_at": "2026-01-01T00:00:00Z"})
        self.back_to(pull["base"]["ref"])

    def pull(self, number):
        return self.api("GET", f"/pulls/{number}")

    def promotions(self, state="open"):
        return [p for p in self.api("GET", f"/pulls?state={state}") if p["title"].startswith("Promote")]

    def issues(self, state="open"):
        return [issue for issue in self.api("GET", f"/issues?state={state}") if not issue.get("pull_request")]

    def comments(self, number):
        return [comment["body"] for comment in self.api("GET", f"/issues/{number}/comments")]

    def report(self, number):
        (only,) = [body for body in self.comments(number) if body.startswith("<!-- refbot:report")]
        return only

    def ledger(self, path=""):
        """A file of the ledger, or the names of all."""
        self.project.git("fetch", "-q", "--prune", "origin")
        show = (
            ["show", f"origin/refbot/runs:{path}"] if path else ["ls-tree", "-r", "--name-only", "origin/refbot/runs"]
        )
        return self.project.git(*show)

    def prepare(self, name, payload, commit, ref="refs/heads/main", env=None, **inputs):
        """A job with a shallow checkout that holds no credentials."""
        run_id = next(self._runs)
        files = Project(self.project.folder.parent / f"job-{run_id}")
        repository = {"repository": {"full_name": self.forge.name, "default_branch": "main"}}
        files.write(
            {
                "event.json": json.dumps(payload if name == "schedule" else repository | payload),
                "output": "",
                "summary": "",
            }
        )
        workspace = Project(files.folder / "workspace")
        workspace.git("init", "-q", "--template=")
        source = ["-c", "uploadpack.allowAnySHA1InWant=true"]
        workspace.git(
            "fetch",
            "-q",
            "--depth=1",
            f"--upload-pack=git {' '.join(source)} upload-pack",
            self.project.folder.as_uri(),
            commit,
        )
        workspace.git("checkout", "-q", "FETCH_HEAD")
        context = {
            "event_name": name,
            "event_path": files.folder / "event.json",
            "output": files.folder / "output",
            "step_summary": files.folder / "summary",
            "workspace": workspace.folder,
            "repository": self.forge.name,
            "server_url": self.forge.server_url,
            "api_url": self.forge.api_url,
            "ref": ref,
            "run_id": run_id,
        }
        inputs = {"github_token": self.forge.job_token, "runs": "", "target": ""} | inputs
        variables = {f"GITHUB_{k.upper()}": str(v) for k, v in context.items()} | {
            f"INPUT_{k.upper()}": str(v) for k, v in inputs.items()
        }
        return Prepared(workspace, variables | (env or {}), self.program)

    def as_web_server(self):
        """The variables with which a job takes the fake forge for a web server, so that its links are web links."""
        web = self.forge.api_url
        rewrite = {"GIT_CONFIG_KEY_0": f"url.{self.forge.server_url}.insteadOf", "GIT_CONFIG_VALUE_0": web}
        return {"GITHUB_SERVER_URL": web, "GIT_CONFIG_COUNT": "1", **rewrite}

    def tip(self, branch):
        self.project.git("fetch", "-q", "origin")
        return self.project.git("rev-parse", f"origin/{branch}")

    def prepare_event(self, name, payload=None, branch="main", **options):
        return self.prepare(name, payload or {}, self.tip(branch), f"refs/heads/{branch}", **options)

    def event(self, name, payload=None, **options):
        return self.prepare_event(name, payload, **options).run()

    def prepare_pull(self, number, checkout="merge", name="pull_request", **options):
        pull = self.pull(number)
        base, head = self.tip(pull["base"]["ref"]), self.tip(pull["head"]["ref"])
        pull["head"]["sha"] = head
        commit = {"head": head, "base": base}.get(checkout)
        if commit is None:
            tree = git(self.project.folder, "merge-tree", "--write-tree", base, head)
            made = self.project.git("commit-tree", tree, "-p", base, "-p", head, "-m", "Test merge")
            commit = self._merges.setdefault((base, head), made)  # every job of a run gets the same one
        return self.prepare(
            name, {"action": "synchronize", "pull_request": pull}, commit, f"refs/pull/{number}/merge", **options
        )

    def on_pull(self, number, **options):
        return self.prepare_pull(number, **options).run()

    def prepare_comment(self, number, body, token=None, **options):
        comment = self.api("POST", f"/issues/{number}/comments", {"body": body}, token)
        payload = {"action": "created", "comment": comment, "issue": self.api("GET", f"/issues/{number}")}
        return self.prepare_event("issue_comment", payload, **options)

    def say(self, number, body, token=None, **options):
        return self.prepare_comment(number, body, token, **options).run()
