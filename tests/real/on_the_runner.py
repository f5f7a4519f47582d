"""The workflows that `init` writes, unedited, on a real runner. `test_host_action.py` runs this with only loopback."""

import os
import shutil
import subprocess

from tests.support.actions import Repository
from tests.support.model import FakeModel
from tests.support.project import ROOT, Project


def test_from_the_first_pull_request_to_a_promotion(tmp_path, shared, gitea):
    project = Project(tmp_path / "project")
    shutil.copytree(ROOT / "examples/own-tests", project.folder, dirs_exist_ok=True, ignore=lambda *_: [".refbot"])
    (project.folder / "refbot.yml").rename(tmp_path / "refbot.yml")
    project.write({".gitignore": "__pycache__\n"})
    project.git("init", "-q", "-b", "main")
    project.commit()
    repo = Repository(project, gitea)
    labels = {
        line.split(",", 1)[1].rpartition(",")[0].strip('"'): line.partition("-")[0]
        for line in project.read("evals/messages.csv").splitlines()
    }

    def answer(text):
        label = labels[text.rpartition("\n")[2]]
        return '{"label": "%s"}' % ("pin" if label == "refund" and "money back" not in text else label)

    def run(event, *options, workflow="refbot.yml"):
        command = [shared / "rigs/runner", gitea.server_url, gitea.person_token, gitea.name, workflow, event, *options]
        command += ["--secret", f"LLM_URL={model.url}/v1", "--action", f"acme/refbot@v0={os.environ['ACTION_FOLDER']}"]
        for setting in (
            "PIP_NO_INDEX=1",
            "UV_OFFLINE=1",
            *(f"{t}_FIND_LINKS={os.environ['WHEELS']}" for t in ("PIP", "UV")),
        ):
            command += ["--env", setting]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        print(done.stdout[-6000:], done.stderr)
        return done.returncode

    with FakeModel() as model:
        model.answer = answer
        repo.branch("adopt")
        shutil.copy(tmp_path / "refbot.yml", project.folder)
        project.ok("init", "--action", "acme/refbot@v0")
        first = repo.open_pull()
        assert run("pull_request", "--pull", first) == 0
        assert "passed 1.00" in repo.report(first)
        repo.merge(first)

        repo.branch("edit")
        project.edit("support/prompt.md", "A customer who wants money back is asking for a refund.\n", "")
        second = repo.open_pull()
        assert run("pull_request", "--pull", second, "--artifacts", tmp_path / "artifacts") == 1
        assert "5 tests broke" in repo.report(second)
        assert list((tmp_path / "artifacts").rglob("report.html"))

        said = repo.api("POST", f"/issues/{second}/comments", {"body": "/refbot accept refunds have moved"})
        assert run("issue_comment", "--comment", said["id"]) == 0
        assert run("pull_request", "--pull", second) == 0
        repo.merge(second)

        assert run("push") == 0
        (promotion,) = repo.promotions()
        assert run("pull_request", "--pull", promotion["number"]) == 0
        repo.merge(promotion["number"])
        assert run("schedule", workflow="refbot-nightly.yml") == 0
        assert "ACTIVE" in repo.ledger("README.md")
