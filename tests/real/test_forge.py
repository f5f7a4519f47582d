"""The bot on a real forge."""

import shutil

import pytest

from tests.ci import one_push, story
from tests.support.actions import Repository
from tests.support.project import ROOT, Project

pytestmark = pytest.mark.real


@pytest.fixture
def active(project, gitea):
    project.promoted()
    project.commit()
    return Repository(project, gitea)


def test_the_main_job_with_the_real_model(tmp_path, gitea, real_model):
    project, example = Project(tmp_path / "project"), ROOT / "examples/triage"
    project.git("init", "-q", "-b", "main")
    rows = (example / "cases.csv").read_text().splitlines(True)
    kept = ("id,", "exchange-01", "exchange-02", *(f"refund-0{n}" for n in range(2, 8)))
    project.write({name: (example / name).read_text() for name in ("refbot.yml", "prompt.yml")})
    project.write({"cases.csv": "".join(row for row in rows if row.startswith(kept))})
    project.commit()
    story.from_first_run_to_a_fixed_regression(
        Repository(project, gitea),
        lambda: shutil.copy(example / "demo/worse-prompt.yml", project.folder / "prompt.yml"),
    )


def test_drift(active, model):
    story.from_active_through_stale_to_retired(active, model)


def test_the_two_commands(active):
    story.record_then_accept(active)


def test_the_issue_is_opened_and_closed(active, model):
    right, model.answer = model.answer, lambda _: '{"label": "delivery"}'
    active.event("schedule")
    active.event("schedule")
    assert len(active.issues()) == 1
    model.answer = right
    active.event("schedule")
    assert active.issues() == []


def test_commands_are_refused_for_a_reader_in_a_quote_and_on_a_fork(active, gitea, model):
    login, token = gitea.person()
    active.branch("edit")
    active.project.worsen()
    number, calls, tip = active.open_pull(), model.calls, active.tip("edit")
    active.api("POST", "/forks", {}, token)
    fork = active.api("POST", "/pulls", {"title": "From a fork", "head": f"{login}:edit", "base": "main"}, token)[
        "number"
    ]
    for command in ("/refbot record", "/refbot accept it is fine"):
        active.say(number, command, token)
        assert "Only people with write access" in active.comments(number)[-1]
        active.say(number, f"> {command}")
        assert active.comments(number)[-1] == f"> {command}"
        active.say(fork, command)
        assert "do not run on a fork" in active.comments(fork)[-1]
    assert (model.calls, active.tip("edit")) == (calls, tip)


@pytest.mark.parametrize("told", one_push.STORIES)
def test_a_prompt_edit(project, model, gitea, told):
    told(project, model, gitea)
