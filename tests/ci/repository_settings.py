"""Stories about a repository's settings, which the fake forge and the real one both play."""

from tests.support.model import always_delivery


def a_branch_named_refbot(repo):
    repo.project.git("push", "-q", "origin", "main:refs/heads/refbot")
    assert "WARNING" not in repo.event("push").summary
    (promotion,) = repo.promotions()
    assert promotion["head"]["ref"].startswith("refbot-promote/")
    repo.back_to()
    assert repo.project.ok("status", "--json").target["candidate"]["qualifying_runs"] == 7


def force_pushes_are_blocked(repo):
    """The ledger grows, and the promotion pull request still follows the default branch."""
    assert "WARNING" not in repo.event("push").summary
    repo.back_to()
    assert int(repo.project.git("rev-list", "--count", "origin/refbot/runs")) >= 7
    the_promotion_follows_the_default_branch(repo)


def the_promotion_follows_the_default_branch(repo):
    (promotion,) = repo.promotions()
    assert "**Approve workflows to run**" in promotion["body"]
    branch = promotion["head"]["ref"]
    changes = repo.project.git("diff", repo.tip("main"), repo.tip(branch))
    repo.project.write({"notes.txt": "Unrelated"})
    repo.push()
    assert "WARNING" not in repo.event("push").summary
    assert repo.project.git("merge-base", repo.tip("main"), repo.tip(branch)) == repo.tip("main")
    assert repo.project.git("diff", repo.tip("main"), repo.tip(branch)) == changes
    refreshed = repo.tip(branch)
    repo.event("push")
    assert (repo.tip(branch), [one["number"] for one in repo.promotions()]) == (refreshed, [promotion["number"]])


def a_rule_refuses_the_ledger(active, model, rule):
    """A fall is reported although its run cannot be saved, and the issue closes when the scores are back."""
    usual, model.answer = model.answer, always_delivery
    job = active.event("schedule")
    (issue,) = active.issues()
    assert (job.code, job.outputs["live_verdict"]) == (0, "worse")
    for text in (job.summary, issue["body"]):
        assert rule in text
        assert "contents: write" not in text
    model.answer = usual
    active.event("schedule")
    assert active.issues() == []


def a_damaged_reference_is_repaired(active, path):
    project, whole = active.project, active.project.read(path)
    project.write({path: whole[:-40]})
    active.push()
    active.branch("repair")
    project.write({path: whole})
    number = active.open_pull()
    assert active.on_pull(number).code == 1
    assert "needs a reason for the repair" in active.report(number)
    assert active.say(number, "/refbot accept A bad merge cut it short").code == 0
    assert active.on_pull(number).code == 0
    assert "A bad merge cut it short" in active.report(number)
    active.merge(number)
    assert active.event("push", live="never").code == 0
