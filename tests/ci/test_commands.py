from datetime import timedelta

import pytest

from tests.support.project import RECORDINGS, REFERENCE
from tests.support.server import Response


@pytest.fixture
def number(active):
    active.branch("edit")
    active.project.worsen()
    return active.open_pull()


def changes_nothing(repo, model, job):
    before = model.calls, repo.tip("edit")
    result = job.run()
    assert (model.calls, repo.tip("edit")) == before
    return result


@pytest.mark.parametrize(
    "body",
    [
        "> /refbot record",
        "> a quote\n/refbot record",
        "```\n/refbot record\n```",
        "    /refbot record",
        "`a\n/refbot record\n`",
        "<!--\n/refbot record\n-->",
        "Try /refbot record",
        "/refbots",
    ],
)
def test_a_command_in_a_quote_or_in_code_is_none(repo, github, body):
    payload = {"action": "created", "issue": {"number": 1}, "comment": github.add_comment(1, body, "maintainer")}
    assert (repo.event("issue_comment", payload).code, github.bot_requests) == (0, [])


@pytest.mark.parametrize(
    ("body", "who", "reply"),
    [
        ("/refbot record", "reader", "Only people with write access"),
        ("/refbot accept", "maintainer", "Say why"),
        ("/refbot merge", "maintainer", "refbot knows `/refbot record`"),
    ],
)
def test_a_command_is_declined_with_the_reason(active, model, number, body, who, reply):
    changes_nothing(active, model, active.prepare_comment(number, body, who))
    assert reply in active.comments(number)[-1]


def test_a_command_that_commits_does_not_run_on_a_fork(active, model, number):
    fork = active.open_pull(fork="stranger")
    changes_nothing(active, model, active.prepare_comment(fork, "/refbot record"))
    assert "cannot push to a fork" in active.comments(fork)[-1]


@pytest.mark.parametrize("reported", [False, True])
@pytest.mark.slow
def test_a_command_does_not_run_on_a_commit_that_came_after_it(active, model, number, clock, reported):
    active.on_pull(number)
    job = active.prepare_comment(number, "/refbot accept fine by me")
    clock.shift(timedelta(seconds=5))
    active.project.drop_lines("cases.csv", "delivery")
    active.push()
    if reported:
        active.on_pull(number)
    changes_nothing(active, model, job)
    assert "had not reported on when you commented" in active.comments(number)[-1]


def test_a_push_during_the_command_is_not_overwritten(active, model, number):
    job, right, pushes = active.prepare_comment(number, "/Refbot  RECORD", concurrency=1), model.answer, [active.push]
    model.answer = lambda text: (pushes and pushes.pop()(), right(text))[1]
    assert job.run().code == 2
    assert active.tip("edit") == active.project.git("rev-parse", "HEAD")
    assert "moved meanwhile" in active.comments(number)[-1]


def test_a_failed_recording_commits_nothing_and_says_why(active, model, number):
    model.answer = lambda _: Response({"error": "bad key"}, 401)
    tip = active.tip("edit")
    assert (active.say(number, "/refbot record").code, active.tip("edit")) == (2, tip)
    assert "the key was refused" in active.comments(number)[-1]


def test_accepting_a_removed_case_needs_no_run(active, model):
    active.branch("edit")
    active.project.drop_lines("cases.csv", "refund-1")
    number, calls = active.open_pull(), model.calls
    active.say(number, "/refbot accept it was a duplicate")
    assert (model.calls, active.on_pull(number, live="never").code) == (calls, 0)
    assert "Accepted: The suite is weaker: case `refund-1`: removed" in active.report(number)


@pytest.mark.slow
def test_two_steps_both_carry_out_one_command(repo):
    repo.project.write({"other.yml": repo.project.read("refbot.yml").replace("name: triage", "name: other")})
    repo.push()
    repo.branch("edit")
    repo.project.worsen()
    number = repo.open_pull()
    repo.on_pull(number, suite="other.yml")
    job = repo.prepare_comment(number, "/refbot record")
    job.run()
    job.env["INPUT_SUITE"] = "other.yml"
    job.run()
    assert repo.project.git("ls-tree", "-r", "--name-only", repo.tip("edit")).count("/recordings/") == 2


def test_a_command_asks_for_an_update_where_the_base_branch_has_changed_the_suite(active, model, number):
    active.back_to()
    active.project.edit("refbot.yml", "0.3", "0.4")
    active.push()
    changes_nothing(active, model, active.prepare_comment(number, "/refbot accept fine by me"))
    assert "Update the branch" in active.comments(number)[-1]


def test_a_target_that_was_renamed_with_its_files_can_be_accepted(active):
    active.branch("edit")
    active.project.edit("refbot.yml", "main:", "next:")
    for path in (REFERENCE, RECORDINGS):
        active.project.git("mv", path, path.replace("main", "next"))
    active.say(number := active.open_pull(), "/refbot accept a better name")
    assert active.on_pull(number, live="never").code == 0
