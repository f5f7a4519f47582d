"""The bot on a real forge."""

import re
import shutil
import subprocess

import pytest

from tests.ci import one_push, privacy, repository_settings, retirement, story
from tests.support.actions import Repository
from tests.support.project import REFERENCE, ROOT, Project

pytestmark = pytest.mark.real

EXAMPLE = ROOT / "examples/triage"
EXAMPLE_TURN = """- user: "{}"\n- assistant: '{{"label": "{}"}}'"""
HELPFUL_EDIT = (
    ("Will my money be of equal value when I travel abroad?", "exchange"),
    ("Can I change my PIN abroad?", "pin"),
)
HARMFUL_EDIT = ("Can i cancel this purchase?", "refund"), ("Can I return this and get a refund?", "exchange")


@pytest.fixture
def active(project, gitea):
    project.promoted()
    project.commit()
    return Repository(project, gitea)


def triage_example(folder, kept):
    """The example's suite and prompt, committed with only these cases."""
    project = Project(folder)
    project.git("init", "-q", "-b", "main")
    rows = (EXAMPLE / "cases.csv").read_text().splitlines(True)
    project.write({name: (EXAMPLE / name).read_text() for name in ("refbot.yml", "prompt.yml")})
    project.write({"cases.csv": "".join(row for row in rows if row.startswith(("id,", *kept)))})
    project.commit()
    return project


def test_the_main_job_with_the_real_model(tmp_path, gitea, real_model):
    kept = ("exchange-01", "exchange-02", *(f"refund-0{n}" for n in range(2, 8)))
    project = triage_example(tmp_path / "project", kept)
    story.from_first_run_to_a_fixed_regression(
        Repository(project, gitea),
        lambda: shutil.copy(EXAMPLE / "demo/worse-prompt.yml", project.folder / "prompt.yml"),
        blame="never",  # The next test covers blame.
    )


def test_a_new_repositorys_second_pull_request_is_blocked_with_no_promotion(tmp_path, gitea, real_model):
    project = triage_example(tmp_path / "project", ("exchange-01", *(f"refund-0{n}" for n in range(2, 8))))
    project.edit("refbot.yml", "temperature: 0.3", "temperature: 0")  # so that the test does not depend on luck
    suite = project.read("refbot.yml")
    project.git("rm", "-qf", "refbot.yml")
    project.commit()
    repo = Repository(project, gitea)
    repo.branch("adopt")
    project.write({"refbot.yml": suite})
    first = repo.open_pull()
    assert repo.on_pull(first, live="never").code == 0
    repo.merge(first)
    repo.branch("edit")
    shutil.copy(EXAMPLE / "demo/worse-prompt.yml", project.folder / "prompt.yml")
    second = repo.open_pull()
    assert (repo.on_pull(second, blame="never").code, repo.promotions("all")) == (1, [])
    assert "Scores · base branch → this change" in repo.report(second)


def test_blame_marks_the_harmful_hunk_and_its_patch_turns_the_pull_request_green(tmp_path, gitea, real_model):
    kept = ("pin-04", "pin-07", "exchange-01", "exchange-02", *(f"refund-{n:02}" for n in (1, 2, 3, 4, 9, 10)))
    project = triage_example(tmp_path / "project", kept)
    project.edit("refbot.yml", "temperature: 0.3", "temperature: 0")  # so that the test does not depend on luck
    project.promoted(3)
    project.commit()
    repo = Repository(project, gitea)
    repo.branch("edit")
    project.edit("prompt.yml", "bank customers.", "bank customers. Be brief.")
    for old, new in (HELPFUL_EDIT, HARMFUL_EDIT):
        project.edit("prompt.yml", EXAMPLE_TURN.format(*old), EXAMPLE_TURN.format(*new))
    number = repo.open_pull()
    blocked, comment = repo.on_pull(number), repo.report(number)
    (tmp_path / "comment.md").write_text(comment)  # The README's picture is made from this file.
    assert blocked.code == 1
    broke = {hunk: int(count) for hunk, count in re.findall(r"@@ hunk (\d): fixed \d+ · broke (\d+) @@", comment)}
    assert broke["3"] > broke.get("1", 0) + broke.get("2", 0)
    assert "Without hunk 3:" in comment

    patch = re.search(r"```diff\n(diff --git.*?)```", comment, re.DOTALL)[1]
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=project.folder, check=True)
    repo.push()
    assert repo.on_pull(number).code == 0


def test_nothing_private_leaves(project, model, gitea, monkeypatch):
    privacy.nothing_private_leaves(project, model, gitea, monkeypatch)


def test_drift(active, model):
    story.from_active_through_stale_to_retired(active, model)


def test_the_two_commands(active):
    story.record_then_accept(active)


def test_a_forks_prompt_edit(active, model):
    story.a_forks_edit_is_judged_on_request(active, model)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_retiring_model(project, model, gitea, provider):
    retirement.a_retiring_model_gets_one_pull_request(project, model, gitea, provider)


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
        assert "cannot push to a fork" in active.comments(fork)[-1]
    assert (model.calls, active.tip("edit")) == (calls, tip)


@pytest.mark.parametrize("told", one_push.STORIES)
def test_a_prompt_edit(project, model, gitea, told):
    told(project, model, gitea)


def protect(repo, pattern, **rules):
    repo.api("POST", "/branch_protections", {"rule_name": pattern, "enable_push": True} | rules)


def test_a_branch_named_refbot(project, gitea):
    repository_settings.a_branch_named_refbot(Repository(project, gitea))


def test_force_pushes_are_blocked(project, gitea):
    repo = Repository(project, gitea)
    protect(repo, "refbot/**")
    repository_settings.force_pushes_are_blocked(repo)


def test_a_rule_that_wants_signed_commits_refuses_the_ledger(active, model):
    protect(active, "refbot/**", require_signed_commits=True)
    repository_settings.a_rule_refuses_the_ledger(active, model, "unverified commit")


def test_a_damaged_reference_is_repaired(active):
    repository_settings.a_damaged_reference_is_repaired(active, REFERENCE)
