import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.ci import repository_settings as stories
from tests.support.github import APP, BOT, BOT_EMAIL
from tests.support.project import REFERENCE

pytestmark = pytest.mark.slow
FORCED = "git cat-file -e $old 2>/dev/null && ! git merge-base --is-ancestor $old $new"
UNSIGNED = "! git cat-file commit $new | grep -q ^gpgsig"


def test_a_branch_named_refbot(repo):
    stories.a_branch_named_refbot(repo)


def test_force_pushes_are_blocked(repo, github):
    github.refuse_pushes(FORCED, "GH013: Cannot force-push to this branch")
    stories.force_pushes_are_blocked(repo)


def test_commits_must_be_signed(repo, github):
    github.refuse_pushes(UNSIGNED, "GH013: Commits must have verified signatures.")
    assert "WARNING" not in repo.event("push").summary
    stories.the_promotion_follows_the_default_branch(repo)
    assert "drafts" not in repo.project.git("ls-remote", "origin")


def test_a_rule_that_refuses_the_ledger_is_named_whatever_its_words(active, github, model):
    rule = "Rule 4013 blocks this: Permission to create branches is locked"
    github.refuse_pushes("true", rule)
    stories.a_rule_refuses_the_ledger(active, model, rule)


def test_a_damaged_reference_is_repaired_with_a_reason(active):
    stories.a_damaged_reference_is_repaired(active, REFERENCE)


def test_a_repair_does_not_hide_a_loss(guarded):
    whole = guarded.read(REFERENCE)
    guarded.git("switch", "-q", "main")
    guarded.write({REFERENCE: "{"})
    guarded.commit()
    guarded.git("switch", "-q", "-c", "repair")
    guarded.write({REFERENCE: whole})
    guarded.ok("accept", "--base", "main", "Restore it")
    assert guarded.gate().code == 0
    guarded.worsen()
    assert guarded.recorded_gate().findings() == {"worse"}


@pytest.mark.parametrize(
    ("token", "author"),
    [({}, f"{BOT} {BOT_EMAIL}"), ({"github_token": "maintainer"}, "maintainer 7+maintainer@users.noreply.github.com")],
)
def test_commits_carry_the_identity_of_the_token(repo, token, author):
    repo.event("push", runs=1, **token)
    assert repo.project.git("show", "-s", "--format=%an %ae", repo.tip("refbot/runs")) == author


def test_a_fetch_that_fails_once_is_tried_again(active, tmp_path, monkeypatch):
    wrapper = tmp_path / "bin/git"
    wrapper.parent.mkdir()
    failing = f'case $1 in fetch|ls-remote) mkdir "{wrapper.parent}/$1" 2>/dev/null && exit 128;; esac'
    wrapper.write_text(f'#!/bin/sh\n{failing}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    active.branch("edit")
    active.project.write({"notes.txt": "Unrelated"})
    job = active.prepare_pull(active.open_pull())
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")
    done = job.run()
    assert (done.code, "WARNING" in done.summary) == (0, False)
    assert sorted(path.name for path in wrapper.parent.iterdir()) == ["fetch", "git", "ls-remote"]


def test_an_app_opens_the_promotion_with_one_token_for_this_repository(repo, github, app_key):
    job = repo.event("push", app_id="12", app_key=app_key)
    assert (repo.promotions()[0]["user"]["login"], len(github.app_tokens)) == (APP, 1)
    (asked,) = [request for request in github.requests if request.path.endswith("/access_tokens")]
    assert asked.body["repositories"] == ["shop"]
    assert github.app_tokens[0] not in job.text + job.summary


def test_an_apps_token_is_renewed_during_a_long_job(repo, github, model, clock, app_key):
    usual = model.answer

    def slow(text):
        clock.shift(timedelta(minutes=10))
        github.app_tokens_expire = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
        return usual(text)

    github.app_tokens_expire, model.answer = (datetime.now(UTC) + timedelta(hours=1)).isoformat(), slow
    repo.event("push", runs=1, app_id="12", app_key=app_key)
    assert len(github.app_tokens) > 1
    assert github.requests[-1].headers["authorization"] == f"token {github.app_tokens[-1]}"


@pytest.mark.parametrize(("key", "warned"), [("", False), ("not a key at all", True)])
def test_without_the_apps_key_the_jobs_token_is_used(active, github, key, warned):
    active.branch("edit")
    active.project.append("prompt.md", "Thanks.")
    number = active.open_pull()
    job = active.on_pull(number, app_id="12", app_key=key)
    assert (job.code, "`app_key` is not a private key" in job.summary, github.app_tokens) == (0, warned, [])
    assert active.report(number)


def test_a_push_that_meets_a_fault_of_githubs_is_tried_again(active, monkeypatch):
    active.branch("edit")
    active.project.edit("prompt.md", "Sort", "File")
    job = active.prepare_pull(active.open_pull())
    script = job.workspace.folder.parent / "bin/git"
    script.parent.mkdir()
    fail = f"{{ touch {script}.failed; printf '!\\ta:b\\t[remote rejected] (failure)\\n'; exit 1; }}"
    script.write_text(
        f'#!/bin/sh\n[ "$1" != push ] || [ -e {script}.failed ] || {fail}\nexec {shutil.which("git")} "$@"\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(script.parent), prepend=":")
    assert (job.run().code, script.with_suffix(".failed").exists()) == (0, True)


def test_a_sparse_checkout_without_the_stored_files_says_what_to_add(active):
    job = active.prepare_event("push")
    job.workspace.git("sparse-checkout", "set", "other")
    result = job.run()
    assert (result.code, "Under `sparse-checkout`, name each suite's folders" in result.text) == (64, True)
