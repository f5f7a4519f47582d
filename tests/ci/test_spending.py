"""What each event pays for, on a suite of 70 cases."""

import json
import re
from datetime import timedelta

import pytest

from tests.support.actions import Repository
from tests.support.model import always_delivery, sorts
from tests.support.project import cases

pytestmark = pytest.mark.slow
CASES = 70


@pytest.fixture
def large(project, github, model, clock):
    project.write({"cases.csv": cases(24, 46)})
    project.promoted()
    project.commit()
    repo = Repository(project, github.forge)
    repo.event("push")
    return repo


@pytest.fixture
def night(large, model, clock):
    """Runs the scheduled job a day later, and returns how many calls it made."""

    def run():
        clock.shift(timedelta(days=1))
        model.requests.clear()
        large.event("schedule")
        return model.calls

    return run


def merge_a_rewording(repo, model, word="File"):
    """Return the calls that the job on the default branch made."""
    before = repo.tip("main")
    repo.branch(word)
    repo.project.append("prompt.md", f"{word} it.\n")
    repo.on_pull(number := repo.open_pull())
    repo.merge(number)
    model.requests.clear()
    assert repo.event("push", {"before": before}).code == 0
    return model.calls


def status(repo):
    repo.back_to()
    return repo.project.ok("status").text


def test_seven_quiet_nights_ask_every_case_and_cost_thirty_calls_each(large, model, night):
    asked = set()
    for _ in range(7):
        assert night() == 30
        asked.update(request.body["messages"][0]["content"] for request in model.requests)
    assert len(asked) == CASES
    assert "it asked 30 cases, which agree with the reference" in status(large)
    assert "In the last 30 days, jobs made 210 live calls for watching the provider." in large.ledger("README.md")


def test_a_must_pass_case_is_asked_every_night(project, github, model, clock):
    rows = (
        cases(24, 46)
        .replace("suspended", "tags")
        .replace("1 about a refund,refund,", "1 about a refund,refund,must_pass", 1)
    )
    project.write({"cases.csv": rows})
    project.promoted(3)
    project.commit()
    repo = Repository(project, github.forge)
    for _ in range(7):
        clock.shift(timedelta(days=1))
        model.requests.clear()
        repo.event("schedule")
        assert any("Question 1 about a refund" in json.dumps(request.body) for request in model.requests)


def test_a_fall_makes_it_a_whole_run_that_night_and_until_it_ends(large, model, night):
    model.answer = always_delivery
    night()
    assert "24 cases broke" in large.issues()[0]["body"]
    model.answer = sorts
    assert (night(), large.issues(), night()) == (CASES, [], 30)


def test_a_new_version_makes_it_a_whole_run(large, model, night):
    model.version = "tiny-2"
    assert night() == CASES
    assert "STALE" in large.ledger("README.md")


def test_a_candidate_gets_one_run_a_night_and_the_rest_on_the_third(large, model, night):
    assert merge_a_rewording(large, model) == 0
    assert "No scheduled job has run, and" in status(large)
    assert night() == CASES
    assert re.search(r"expected to propose the promotion on \d{4}-", status(large))
    assert (night(), large.promotions(), night(), len(large.promotions())) == (CASES, [], 5 * CASES, 1)
    assert large.on_pull(large.promotions()[0]["number"], live="never").code == 0


def test_a_system_that_keeps_changing_is_promoted_on_the_seventh_night(large, model, night):
    paid = []
    for word in "ABCDEFGH":
        merge_a_rewording(large, model, word)
        paid.append(night() // CASES)
    assert paid == [1, 1, 1, 1, 1, 1, 7, 1]


def test_a_fall_under_a_candidate_is_reported_the_same_night(large, model, night):
    merge_a_rewording(large, model)
    model.answer = always_delivery
    assert night() == 7 * CASES
    assert "24 cases broke" in large.issues()[0]["body"]


def test_a_candidates_gain_is_confirmed_by_its_own_runs(project, github, model):
    model.answer = lambda text: sorts(text) if "Be exact" in text else always_delivery(text)
    project.promoted()
    project.append("prompt.md", "Be exact.\n")
    project.ok("record")
    project.commit()
    repo, before = Repository(project, github.forge), model.calls
    assert repo.event("workflow_dispatch").outputs["live_verdict"] == "improved"
    assert model.calls - before == 7 * 12
    assert "4 fixed" in repo.promotions()[0]["body"]


def test_a_push_that_touches_no_suite_pays_nothing_even_with_no_reference(repo, model):
    before = repo.tip("main")
    repo.project.write({"README.md": "Hello"})
    repo.push()
    assert (repo.event("push", {"before": before}).code, model.calls) == (0, 0)


def test_stored_replies_are_witnessed_by_a_seventh_and_a_difference_costs_the_whole_run(large, model):
    large.branch("edit")
    large.project.edit("prompt.md", "Sort", "File")
    number, before = large.open_pull(), model.calls
    large.on_pull(number)
    assert "this job made 70 live calls for judging changes" in large.report(number)
    large.project.write({"README.md": "Hello"})
    large.push()
    assert (large.on_pull(number).outputs["live_verdict"], model.calls - before) == ("unchanged", CASES + 10)
    assert "agrees on 10 cases" in large.report(number)
    model.answer = lambda text: '{"label": "other"}' if "File" in text else sorts(text)
    job = large.on_pull(number)
    assert (job.code, job.outputs["live_verdict"]) == (0, "worse")
    assert "passes on its recordings, but not live" in large.report(number)


def test_on_request_says_what_it_would_cost_and_waits_for_the_command(large, model):
    large.project.set_target("price: {input: 1000, output: 0}")
    large.push()
    large.branch("edit")
    large.project.worsen()
    number, before = large.open_pull(), model.calls
    assert (large.on_pull(number, live="on_request").code, model.calls) == (2, before)
    asked = r"(?s)70 live calls at about \$[\d.]+, .*\*\*Next:\*\* [^\n]* `(/refbot run \w+)`"
    command = re.search(asked, large.report(number))[1]
    job = large.say(number, command, live="on_request")
    assert "got worse" in large.report(number)
    assert re.search(r"This job made \d+ live calls at \$[\d.]+ for judging changes", large.comments(number)[-1])
    assert "Re-run jobs" in job.summary
    before = model.calls
    assert (large.on_pull(number, live="on_request").code, model.calls) == (1, before)


def test_a_job_that_fails_for_its_own_reasons_takes_down_the_last_verdict(active):
    active.branch("edit")
    active.project.edit("prompt.md", "Sort", "File")
    active.on_pull(number := active.open_pull())
    active.project.worsen()
    active.push()
    job = active.prepare_pull(number)
    job.workspace.write({".refbot/runs/default": "a file where the job needs a folder"})
    assert job.run().code == 2
    assert f"Commit {active.tip('edit')[:7]} was not judged" in active.report(number)
    assert "✅" not in active.report(number)
