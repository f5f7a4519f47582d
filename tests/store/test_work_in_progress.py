"""`version-1/triage` is a project that the first release left in the middle of its work. Its files are never edited.

The prompt was edited after the promotion, and only second looks clear the edit. The latest run in the ledger is
worse, so an issue is open. A run was stopped after five calls, and two shards wait to be merged.
"""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.actions import Repository
from tests.support.compatibility import holds_all_of
from tests.support.project import RECORDINGS, REFERENCE, Project

SAMPLES = Path(__file__).parent / "version-1/triage"
LOCAL_RUNS = ".refbot/runs/default/triage/main"


@pytest.fixture
def stored(tmp_path, model, clock):
    """The project outside git, which is how its shards were run."""
    clock.move_to(datetime(2026, 12, 26, 12, tzinfo=UTC))
    return Project(shutil.copytree(SAMPLES / "repository", tmp_path / "project"))


@pytest.fixture
def hosted(stored, github, tmp_path):
    """The project on a fake GitHub, with its ledger and its open issue."""
    stored.git("init", "-b", "main")
    stored.commit()
    repo = Repository(stored, github.forge)
    ledger = Project(shutil.copytree(SAMPLES / "ledger", tmp_path / "ledger"))
    ledger.git("init", "-b", "refbot/runs")
    ledger.commit()
    ledger.git("push", github.forge.git_url, "HEAD")
    repo.api("POST", "/issues", json.loads((SAMPLES / "issue.json").read_text()), github.forge.job_token)
    stored.git("fetch", "origin")
    return repo


def test_recorded_second_looks_are_replayed_and_kept(stored, model):
    recordings = stored.read(RECORDINGS)
    result = stored.ok("check", "--json")
    assert (result.json["verdict"], result.target["findings"]) == ("unchanged", [])
    stored.ok("record")
    assert (stored.read(RECORDINGS), model.calls) == (recordings, 0)

    stored.write({RECORDINGS: "".join(line for line in recordings.splitlines(True) if '"draw":0' in line)})
    assert stored.refbot("check").code == 2


def test_local_runs_are_promoted_with_their_replies(stored, model):
    shutil.copytree(SAMPLES / "runs", stored.folder / LOCAL_RUNS)
    stored.ok("promote")
    promoted = {run["id"] for run in json.loads(stored.read(REFERENCE))["runs"]}
    assert promoted == {file.stem for file in (SAMPLES / "runs").iterdir()}
    assert (stored.ok("check", "--json").lane["figures"][0]["counts"], model.calls) == ([12, 12], 0)


def test_a_stopped_run_resumes_from_its_journal(stored, model):
    shutil.copytree(SAMPLES / "journal", stored.folder / LOCAL_RUNS)
    result = stored.ok("run", "--json")
    assert (result.lane["figures"][0]["counts"], model.calls) == ([12, 12], 12 - 5)


def test_shard_files_are_merged_without_a_call(stored, model):
    result = stored.ok("merge", SAMPLES / "parts", "--json")
    assert (result.lane["figures"][0]["counts"], model.calls) == ([12, 12], 0)


def test_the_ledger_opens_with_its_runs_and_its_regression(hosted):
    status = hosted.project.ok("status", "--json").target
    written = json.loads(hosted.ledger("targets/default/triage/main/state.json"))["standing"]
    assert "4 cases broke" in status["trouble"]
    assert holds_all_of(status, written)


def test_the_open_issue_is_found_again_and_closed_on_recovery(hosted):
    hosted.event("schedule", runs=0)
    assert [issue["number"] for issue in hosted.issues()] == [1]
    hosted.event("schedule", runs=1)
    assert (hosted.issues(), len(hosted.issues("closed")), len(hosted.promotions())) == ([], 1, 1)


def test_a_pull_request_stays_green_without_new_recordings(hosted, model):
    hosted.branch("edit")
    hosted.project.append("refbot.yml", "# A comment\n")
    job = hosted.on_pull(hosted.open_pull(), live="never")
    assert (job.code, job.outputs["verdict"], model.calls) == (0, "unchanged", 0)
