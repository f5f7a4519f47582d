import os
import sys
import threading
import tracemalloc

import pytest

from tests.support.model import sorts
from tests.support.project import RECORDINGS, REFERENCE

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"


@pytest.mark.parametrize(("name", "command"), [(RECORDINGS, "check"), (RECORDINGS, "record"), (REFERENCE, "check")])
def test_a_git_lfs_pointer_is_named_and_nothing_is_paid_for(guarded, model, name, command):
    guarded.write({name: POINTER})
    calls, result = model.calls, guarded.refbot(command)
    assert (result.code, model.calls, guarded.read(name)) == (2, calls, POINTER)
    assert f"{name}: this is a Git LFS pointer" in result.text


@pytest.mark.slow
def test_two_records_at_once_lose_nothing(guarded, model):
    asked, go_on = threading.Event(), threading.Event()

    def answer(text):
        asked.set()
        go_on.wait(60)
        return sorts(text).replace("}", ', "again": 1}')

    model.answer = answer
    first = guarded.start("record", "--case", "refund-1")
    assert asked.wait(60)
    second = guarded.start("record", "--case", "delivery-1")
    waiting = second.stderr.readline()
    go_on.set()
    logs = [process.communicate() for process in (first, second)]
    assert "Waiting for it to finish" in str(waiting)
    assert guarded.read(RECORDINGS).count("again") == 2, logs


def test_a_promotion_that_is_killed_leaves_git_no_draft(project, tmp_path):
    project.ok("run", "--runs", "3")
    kill = "import os, signal\nos.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)\n"
    (tmp_path / "sitecustomize.py").write_text(kill)
    killed = project.start("promote", env={"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])})
    killed.communicate()
    assert (killed.returncode, project.git("status", "--porcelain", "--untracked-files=all")) == (-9, "")
    project.ok("promote")


def test_status_does_not_hold_the_replies_of_old_runs(project, model):
    model.answer = lambda text: sorts(text) + " " * 100_000
    project.ok("run", "--runs", "10")
    project.ok("status")
    tracemalloc.start()
    try:
        project.ok("status")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 12 * 100_000  # This is the size of four of the ten runs.


@pytest.mark.slow
def test_files_over_100_mb_are_split_and_read_again(repo, model):
    project = repo.project
    model.answer = lambda text: sorts(text) + " " * 8_500_000
    project.ok("run")
    project.ok("status")
    project.ok("record")
    assert project.has(f"{RECORDINGS}.part3")
    repo.push()
    job = repo.event("schedule", runs=1)
    assert (job.code, "WARNING" in job.summary, ".json.part3" in repo.ledger()) == (0, False, True)
    for tree in ("origin/main", "origin/refbot/runs"):
        assert max(map(int, project.git("ls-tree", "-r", "--format=%(objectsize)", tree).split())) <= 50_000_000
    (project.folder / f"{RECORDINGS}.part2").unlink()
    assert "is missing or was changed" in project.refbot("check").text
    project.git("checkout", ".")
    model.answer = sorts
    project.ok("record", "--all")
    assert not project.has(f"{RECORDINGS}.part1")
