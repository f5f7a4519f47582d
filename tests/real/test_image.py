import os
import subprocess

import pytest

from tests.ci.story import worse_pull
from tests.support.actions import Repository
from tests.support.project import ROOT, Result

pytestmark = pytest.mark.real
RUNNER = 1001


def test_the_image_handles_a_pull_request_as_github_runs_it(shared, project, gitea):
    if os.geteuid():
        pytest.skip("the image rig needs root")
    rig = shared / "rigs/image"
    subprocess.run([rig, "build", ROOT], check=True)
    project.promoted()
    project.write({"click.py": "raise SystemExit('a file of the pull request shadowed an import')"})
    project.commit()
    repo = Repository(project, gitea)
    job = repo.prepare_pull(number := worse_pull(repo))
    files = job.workspace.folder.parent
    subprocess.run(["chown", "-R", f"{RUNNER}:{RUNNER}", files], check=True)

    env = {name: value.replace(str(files), "/github/files") for name, value in job.env.items()}
    env |= {"GITHUB_WORKSPACE": "/github/workspace", "HOME": "/github/home", "LLM_URL": os.environ["LLM_URL"]}
    flags = [part for name, value in env.items() for part in ("-e", f"{name}={value}")]
    done = subprocess.run(
        [rig, "run", job.workspace.folder, "-v", f"{files}:/github/files", *flags], capture_output=True, text=True
    )
    result = job.finished(Result(done.returncode, done.stdout, done.stderr))

    assert (result.code, result.outputs.get("verdict"), result.outputs.get("live_verdict")) == (1, "worse", "worse"), (
        result.text
    )
    assert "got worse: accuracy 1.00 → 0.67" in repo.report(number)
    assert job.workspace.has(result.outputs["html_report"])
    assert [path for path in job.workspace.folder.rglob("*") if path.lstat().st_uid != RUNNER] == []
