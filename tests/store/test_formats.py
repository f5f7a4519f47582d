"""`version-1` was written by the first release, and must always open. Its files are never edited."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.ci.story import unrelated_pull
from tests.support.actions import Repository
from tests.support.project import Project

SAMPLES = Path(__file__).parent / "version-1"
REFERENCE, RECORDINGS = ".refbot/acme/references/frozen/main.json", ".refbot/acme/recordings/frozen/main.jsonl"


@pytest.fixture
def stored(tmp_path, clock):
    clock.move_to(datetime(2026, 12, 26, tzinfo=UTC))
    project = Project(shutil.copytree(SAMPLES / "ledger", tmp_path / "project"))
    project.git("init", "-b", "main")
    project.commit()
    project.git("update-ref", "refs/remotes/origin/refbot/runs", "HEAD")
    project.git("rm", "-rq", ".")
    shutil.copytree(SAMPLES / "repository", project.folder, dirs_exist_ok=True)
    project.commit()
    return project


def test_the_references_and_recordings_open_and_replay_to_the_same_scores(stored):
    result = stored.ok("check", "--json")
    assert [(target["target"], target["verdict"], target["findings"]) for target in result.json["targets"]] == [
        ("main", "unchanged", []),
        ("app", "unchanged", []),
    ]
    assert [figure["counts"] for figure in result.lane["figures"][:2]] == [[2, 3], [2, 2]]
    assert stored.ok("history", "--json").target["promotions"][0]["accepted"]["reason"] == "a sample reason"


def test_a_pull_request_on_them_stays_green(stored, github):
    repo = Repository(stored, github.forge)
    job = repo.on_pull(unrelated_pull(repo), live="never")
    assert (job.code, job.outputs["verdict"]) == (0, "unchanged")


def test_the_ledger_opens_with_its_drift_mark_and_runs_that_can_be_promoted(stored):
    standing = stored.ok("status", "--target", "main", "--json").target
    assert (standing["reference"]["state"], standing["candidate"]["qualifying_runs"]) == ("STALE", 3)
    stored.ok("promote", "--target", "main")
    assert stored.ok("status", "--target", "main", "--json").target["unmerged"]["answered_by"] == ["tiny-2"]


@pytest.mark.parametrize(("name", "command"), [(REFERENCE, "check"), (RECORDINGS, "check"), (RECORDINGS, "record")])
def test_a_file_from_a_newer_release_says_to_upgrade_and_is_kept(stored, name, command):
    stored.write({name: stored.read(name).replace('"format": 1', '"format": 3').replace('"format":1', '"format":3')})
    before, result = stored.read(name), stored.refbot(command)
    assert (result.code, stored.read(name)) == (2, before)
    assert f"{name}: a newer refbot wrote this, in format 3. Upgrade refbot" in result.text


@pytest.mark.parametrize("name", [REFERENCE, RECORDINGS])
def test_a_file_that_was_cut_short_is_an_error_with_a_fix(stored, name):
    stored.write({name: stored.read(name)[:-40]})
    result = stored.refbot("check")
    assert (result.code, result.text.startswith(name), "damaged" in result.text) == (2, True, True)
