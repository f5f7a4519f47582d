"""Each folder in `open-pull-requests` was written by that release, against a fake model, and is never edited.

`main` is the base branch, and `change` has the files that the pull request changes. The exit codes are that release's.
"""

import shutil
from pathlib import Path

import pytest

from tests.support.project import Project

SAMPLES = Path(__file__).parent / "open-pull-requests"
EXIT_CODES = {
    "0.1.0/worse": 1,
    "0.1.0/reworded": 0,
    "0.1.0/promoted-loss": 0,
    "0.2.0/worse": 1,
    "0.2.0/reworded": 0,
    "0.2.0/promoted-loss": 0,
    "0.2.0/trade": 0,
    "0.2.0/accepted": 0,
    "0.2.0/hidden-accepted": 0,
    "0.2.0/no-reference": 0,
    "0.2.0/corrected": 0,  # Its reference holds scores that today's checks no longer give.
    "0.2.0/app": 1,  # format 2, with shared text
    "0.2.0/split": 1,  # format 3, written with a limit of 3 kB on a file
}


def opened(folder, name):
    project = Project(shutil.copytree(SAMPLES / name / "main", folder / "project"))
    project.git("init", "-b", "main")
    project.commit()
    project.git("switch", "-c", "change")
    shutil.copytree(SAMPLES / name / "change", project.folder, dirs_exist_ok=True)
    return project


@pytest.mark.parametrize(("name", "exit_code"), EXIT_CODES.items())
@pytest.mark.slow
def test_an_open_pull_request_keeps_its_exit_code_with_no_key(tmp_path, name, exit_code):
    assert opened(tmp_path, name).gate().code == exit_code


def test_old_recordings_that_were_cut_short_are_still_not_green(tmp_path):
    project, name = opened(tmp_path, "0.2.0/worse"), ".refbot/default/recordings/triage/main.jsonl"
    lines = project.read(name).splitlines(True)
    project.write({name: "".join(line for line in lines if '"draw":0' in line or "format" in line)})
    assert project.gate().code == 2


def test_a_corrected_score_does_not_block_the_next_edit(tmp_path, model):
    project, model.answer = opened(tmp_path, "0.2.0/corrected"), lambda text: text.partition(": ")[2]
    project.edit("prompt.md", "Answer", "Reply")
    result = project.recorded_gate()
    assert (result.code, result.lane["cases"]["at-least"]["scores"]) == (0, {"number": 0})
