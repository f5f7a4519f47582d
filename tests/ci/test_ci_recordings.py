"""How long the replies that CI records are used and kept, and what is never kept."""

import os
import shutil
import signal
import threading
from datetime import timedelta

import pytest
from tenacity import Retrying, stop_after_attempt, wait_fixed

from tests.ci.one_push import NO_KEY
from tests.ci.story import unrelated_pull
from tests.support.model import sorts
from tests.support.project import RECORDINGS
from tests.support.server import Response

pytestmark = pytest.mark.slow
REF = "refs/refbot/replies"


def reworded(repo, word="File", branch="edit"):
    repo.branch(branch)
    repo.project.edit("prompt.md", "Sort", word)
    return repo.open_pull()


def batches(repo):
    repo.project.git("fetch", "-q", "origin", f"+{REF}:refs/seen")
    return [
        name
        for name in repo.project.git("ls-tree", "-r", "--name-only", "refs/seen").split()
        if name.endswith(".jsonl")
    ]


def test_an_error_is_not_kept_and_the_next_job_pays_only_for_the_rest(active, model):
    number = reworded(active)
    model.answer = lambda text: Response({"error": "no"}, 400) if "1 about a refund" in text else sorts(text)
    assert active.on_pull(number).code == 2
    assert "answered 400" in active.report(number)
    model.answer, before = sorts, model.calls
    assert active.event("merge_group", {"merge_group": {"base_sha": active.tip("main")}}, branch="edit").code == 0
    assert model.calls == before + 1


def test_a_cancelled_job_keeps_what_it_paid_for(active, model):
    number, before, stuck, done = reworded(active), model.calls, threading.Event(), threading.Event()

    def stall_after_five(text):
        if model.calls > before + 5:
            stuck.set()
            done.wait(60)
        return sorts(text)

    model.answer, job = stall_after_five, active.prepare_pull(number, concurrency=1)
    with job.workspace.start("ci", env=job.env) as process:
        assert stuck.wait(60)
        process.send_signal(signal.SIGTERM)
        assert "Recorded 5 replies" in process.communicate(timeout=60)[1]
    done.set()


def test_the_first_writer_wins(active, model):
    number = reworded(active)
    rival = active.prepare_pull(number)

    def be_overtaken(text):
        if model.answer is be_overtaken:
            model.answer = sorts
            with rival.workspace.start("ci", env=rival.env) as process:
                process.communicate(timeout=60)
            model.answer = lambda _: "not JSON"
        return "not JSON"

    model.answer = be_overtaken
    overtaken = active.on_pull(number, concurrency=1)
    assert (overtaken.code, overtaken.outputs["live_verdict"]) == (0, "worse")


def test_a_laptop_takes_what_ci_paid_for_and_can_draw_again(active, model):
    number, project = reworded(active), active.project
    active.on_pull(number)
    before = model.calls
    assert "took the others from CI" in project.ok("record", "--base", "main", env=NO_KEY).text
    assert (project.git("status", "--short"), model.calls) == (f"M {RECORDINGS}", before)
    model.answer = lambda _: "not JSON"
    project.ok("record", "--all")
    active.push()
    assert active.on_pull(number, env=NO_KEY).code == 1


def test_old_replies_are_asked_again_and_dropped_unless_the_default_branch_replays_them(active, model, clock):
    merged = reworded(active)
    active.on_pull(merged)
    pinned = batches(active)
    abandoned = reworded(active, "Class", "other")
    active.on_pull(abandoned)
    clock.shift(timedelta(days=11))
    model.answer = lambda _: "not JSON"
    assert [active.on_pull(abandoned, env=env).code for env in (NO_KEY, {}, NO_KEY)] == [0, 1, 1]
    active.merge(merged)
    clock.shift(timedelta(days=31))
    assert (active.event("schedule", env=NO_KEY).code, batches(active)) == (0, pinned)


def test_replies_of_a_version_that_has_drifted_are_asked_again(active, model):
    number = reworded(active)
    active.on_pull(number)
    model.version = "tiny-2"
    active.event("schedule", runs=1)
    assert ["Recorded 24 replies" in active.on_pull(number).err for _ in range(2)] == [True, False]


def test_replies_from_another_address_are_not_used(active):
    number = reworded(active)
    active.on_pull(number)
    active.project.edit("refbot.yml", "LLM_URL", "OTHER_URL")
    active.push()
    assert active.on_pull(number).code == 2


def test_a_change_that_alters_nothing_pays_for_nothing_however_old_the_replies_are(active, model, clock):
    number = reworded(active)
    active.on_pull(number)
    active.merge(number)
    clock.shift(timedelta(days=20))
    number, calls = unrelated_pull(active), model.calls
    assert (active.on_pull(number).code, model.calls) == (0, calls)
    active.project.git("push", "-q", "origin", f":{REF}")
    assert (active.on_pull(number).code, model.calls) == (0, calls)


def test_a_failed_fetch_prunes_nothing(active, clock, monkeypatch):
    number = reworded(active)
    active.on_pull(number)
    active.merge(number)
    active.event("schedule", env=NO_KEY)
    needed = batches(active)
    clock.shift(timedelta(days=31))
    job = active.prepare_event("schedule", env=NO_KEY)
    # The first fetch fails in all three of its tries. The one for pruning would then succeed.
    script = job.workspace.folder.parent / "bin/git"
    script.parent.mkdir()
    tried = script.with_name("tried")
    fail = f"echo >> {tried}; [ $(wc -l < {tried}) -gt 3 ] || exit 1"
    script.write_text(f'#!/bin/sh\ncase "$*" in *fetch*{REF}*) {fail};; esac\nexec {shutil.which("git")} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
    job.run()
    script.unlink()
    assert (tried.exists(), batches(active)) == (True, needed)


def test_a_long_job_pushes_its_replies_before_it_ends(active, model, clock):
    number, before, kept = reworded(active), model.calls, []

    def slowly(text):
        clock.shift(timedelta(seconds=10))
        if model.calls == before + 12:
            kept.extend(Retrying(stop=stop_after_attempt(100), wait=wait_fixed(0.2))(batches, active))
        return sorts(text)

    model.answer = slowly
    assert (active.on_pull(number, concurrency=1).code, bool(kept)) == (0, True)
    assert (active.on_pull(number, env=NO_KEY).code, model.calls) == (0, before + 12)


def test_an_outage_that_outlasts_the_retries_is_named(active, model):
    active.project.set_target("retry_for: 0.1")
    active.push()
    number = reworded(active)
    model.answer = lambda text: Response({"error": "down"}, 500) if "1 about a refund" in text else sorts(text)
    assert active.on_pull(number).code == 2
    assert "answered 500: down" in active.report(number)
    assert "needs new recordings" not in active.report(number)


def test_a_job_reads_only_the_batches_that_hold_its_replies(active, model):
    number, other = reworded(active), reworded(active, "Class", "other")
    active.on_pull(other)
    (unrelated,) = batches(active)
    active.on_pull(number)
    log = active.prepare_pull(number, env=NO_KEY)
    content = active.project.git("rev-parse", f"refs/seen:{unrelated}")
    trace = log.workspace.folder.parent / "trace"
    log.env["GIT_TRACE_PACKET"] = str(trace)
    assert log.run().code == 0
    (own,) = set(batches(active)) - {unrelated}
    assert f"want {active.project.git('rev-parse', f'refs/seen:{own}')}" in trace.read_text()
    assert content not in trace.read_text()
