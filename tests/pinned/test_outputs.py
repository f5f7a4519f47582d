"""Whole outputs, compared with `__snapshots__`. After an intended change, run pytest with `--snapshot-update`."""

import time
from datetime import UTC, datetime

import pytest
import time_machine
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from tests.ci import story
from tests.pinned.transcript import Transcript
from tests.support import trades
from tests.support.actions import Repository
from tests.support.model import always_delivery, sorts
from tests.support.project import RECORDINGS, REFERENCE


class TextFile(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT


@pytest.fixture
def pinned(snapshot):
    return snapshot.use_extension(TextFile)


@pytest.fixture
def seen(project, monkeypatch):
    """A transcript, on clocks that stand still, so that dates are fixed and every call takes the same time."""
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(name, "2026-03-02T09:00:00Z")
    project.append("refbot.yml", "promotion: {min_runs: 3}\n")
    project.commit()
    with time_machine.travel(datetime(2026, 3, 2, 9, tzinfo=UTC), tick=False) as clock:
        yield Transcript(project, clock)


@pytest.fixture
def active(seen, project, github):
    project.promoted(3)
    project.commit()
    seen.wait()
    return Repository(project, github.forge)


def test_local_commands(seen, project, pinned):
    for line in ("status", "check", "promote", "record --dry-run", "record", "check", "run --runs 3", "status"):
        seen.command(line)
    seen.command("promote")
    seen.file(REFERENCE)
    seen.file(RECORDINGS)
    project.commit()
    for line in ("check", "status", "record", "run --dry-run"):
        seen.text_and_json(line)
    assert seen.text == pinned


def test_local_loss_is_accepted(seen, active, project, pinned):
    active.branch("edit")
    project.worsen()
    for line in ("check --base main", "record --base main --json"):
        seen.command(line)
    for line in ("check --base main", "run --runs 3 --base main", "compare reference latest"):
        seen.text_and_json(line)
    for line in ("check --redact", "report --base main"):
        seen.command(line)
    seen.file("refbot-report.html")
    for line in ("promote --base main", "promote --base main --accept intended --json"):
        seen.command(line)
    seen.file(REFERENCE)
    project.commit()
    seen.command("check --base main")
    seen.text_and_json("history")
    seen.command("dashboard")
    seen.file("refbot-dashboard.html")
    assert seen.text == pinned


def test_holds(seen, active, project, pinned):
    number = story.unrelated_pull(active)
    seen.pull(active, number, "unrelated")
    project.edit("prompt.md", "Sort", "File")
    project.ok("record")
    active.push()
    seen.pull(active, number, "harmless edit")
    assert seen.text == pinned


def test_worse_after_a_prompt_edit(seen, active, pinned):
    number = story.worse_pull(active)
    seen.pull(active, number)
    seen.pull(active, number, "redacted", redact="true")
    assert seen.text == pinned


def test_missing_recordings_then_record_and_accept(seen, active, project, pinned):
    active.branch("edit")
    project.worsen()
    number = active.open_pull()
    seen.pull(active, number, live="never")
    for command in ("/refbot record", "/refbot accept refunds move to another team"):
        seen.job(command, active.say(number, command), reports=())
        seen.add(f"{command}: reply", active.comments(number)[-1])
        seen.add(f"{command}: comment", active.report(number))
        seen.add(f"{command}: commit", project.git("show", "--format=%an%n%B", "--name-status", active.tip("edit")))
    seen.pull(active, number, "accepted")
    assert seen.text == pinned


def test_contract_and_floor_broken(seen, active, project, model, pinned):
    def answer(text):
        if "File" not in text:
            return sorts(text)
        return "Sorry, <b>no</b>." if "1 about a refund" in text else '{"label": "other"}'

    model.answer = answer
    active.branch("edit")
    project.edit("prompt.md", "Sort", "File")
    seen.command("record")
    seen.command("check --base main")
    seen.pull(active, active.open_pull())
    assert seen.text == pinned


def test_weaker_suite(seen, active, project, pinned):
    active.branch("edit")
    project.drop_lines("cases.csv", "refund-1")
    project.edit("refbot.yml", "threshold: 0.3", "threshold: 0.2")
    seen.command("check --base main")
    seen.pull(active, active.open_pull(), live="always")  # A sample's cases would depend on the commit's hash.
    assert seen.text == pinned


def test_removed_target(seen, active, project, pinned):
    active.branch("edit")
    project.append("refbot.yml", "tenant: next\n")
    seen.command("check --base main")
    seen.pull(active, active.open_pull())
    assert seen.text == pinned


def test_first_adoption(seen, repo, project, pinned):
    repo.branch("edit")
    project.edit("prompt.md", "Sort", "File")
    seen.pull(repo, repo.open_pull(), "no reference yet")
    repo.back_to()
    seen.job("first push", repo.event("push"))
    (promotion,) = repo.promotions()
    seen.thread("promotion", promotion)
    seen.ledger(repo)
    seen.pull(repo, promotion["number"], "promotion")
    repo.merge(promotion["number"])
    seen.file(REFERENCE)
    seen.job("merged", repo.event("push"), reports=())
    seen.add("merged: ledger", repo.ledger("README.md"))
    assert seen.text == pinned


def test_regression_issue(seen, active, model, pinned):
    model.answer = always_delivery
    seen.job("worse night", active.event("schedule"))
    (issue,) = active.issues()
    seen.thread("issue", issue)
    seen.ledger(active)
    seen.command("status")
    model.answer = sorts
    seen.job("better night", active.event("schedule"), reports=())
    seen.thread("issue", active.issues("closed")[0])
    assert seen.text == pinned


def test_drift_makes_the_reference_stale(seen, active, model, pinned):
    model.version = "tiny-2"
    seen.job("drift", active.event("schedule", runs=1))
    seen.ledger(active)
    seen.text_and_json("status")
    seen.pull(active, story.worse_pull(active), "while stale")
    seen.job("started by hand", active.event("workflow_dispatch"), reports=())
    seen.thread("promotion", active.promotions()[0])
    assert seen.text == pinned


def test_shards_merged(seen, active, project, pinned):
    active.branch("edit")
    project.worsen()
    for line in ("run --shard 1/2", "merge", "run --shard 2/2 --json"):
        seen.command(line)
    seen.text_and_json("merge --base main")
    assert seen.text == pinned


def test_a_trade_with_blame_and_variants(seen, project, model, pinned):
    project.drop_lines("refbot.yml", "promotion:")
    trades.set_up(project, model).git("switch", "-q", "-c", "edit")
    project.write({"old.md": project.read("prompt.md")})
    trades.trade(project, 10)
    project.append("prompt.md", f"\nGet wrong: {' '.join(trades.EASY[:2])}\n")
    seen.command("record --base main")
    seen.command("check --base main")
    seen.command("blame --base main")
    seen.command("run --variant old.md --runs 2")
    assert seen.text == pinned
