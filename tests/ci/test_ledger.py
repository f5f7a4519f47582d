from datetime import timedelta

import pytest

pytestmark = pytest.mark.slow


def runs_in(repo):
    return [name for name in repo.ledger().split("\n") if "/runs/" in name]


def test_eight_jobs_at_once_lose_no_run(repo):
    jobs = [repo.prepare_event("workflow_dispatch", runs=1) for _ in range(8)]
    processes = [job.workspace.start("ci", env=job.env) for job in jobs]
    logs = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0] * 8, logs
    assert len(runs_in(repo)) == 8
    assert len(repo.promotions()) == 1


def test_a_run_counts_once_however_often_it_is_submitted(repo):
    shard = repo.event("schedule", runs=2, shard="1/1")
    for _ in range(2):
        repo.event("schedule", runs=2, merge=shard.workspace.folder / shard.outputs["parts"])
    assert len(runs_in(repo)) == 2


def test_nightly_runs_leave_the_ledger_no_larger_than_its_window(active, clock):
    job = active.prepare_event("schedule")
    for night in range(1, 121):
        clock.shift(timedelta(days=1))
        job.run()
        if night in (14, 120):
            assert len(runs_in(active)) == 10
            assert active.project.git("rev-list", "--count", "origin/refbot/runs") == "1"
            assert active.ledger("trend.svg").count("<circle") == min(night, 90)


def test_a_deleted_ledger_costs_only_progress_and_drift_marks(active, model):
    model.version = "tiny-2"
    active.event("schedule", runs=1)
    active.project.git("push", "origin", ":refbot/runs")
    assert active.event("push").code == 0
    assert (runs_in(active), "ACTIVE" in active.ledger("README.md")) == ([], True)


def test_a_ledger_that_may_not_be_written_changes_no_verdict(repo, model):
    with repo.forge.read_only():
        job = repo.event("push")
    assert (job.code, model.calls) == (0, 12)
    assert "`contents: write`" in job.summary


def test_a_removed_target_leaves_the_ledger(repo):
    repo.event("push", runs=1)
    assert "/main/" in repo.ledger()
    repo.project.edit("refbot.yml", "main:", "next:")
    repo.push()
    repo.event("push", runs=0)
    assert "/main/" not in repo.ledger()
