"""The stories that run both on a fake GitHub and on a real forge."""

import re

from tests.support.project import RECORDINGS, REFERENCE


def worse_pull(repo, **options):
    repo.branch("worse")
    repo.project.worsen()
    repo.project.ok("record", "--base", "main")
    return repo.open_pull(**options)


def unrelated_pull(repo, **options):
    repo.branch("unrelated")
    repo.project.write({"README.md": "Hello"})
    return repo.open_pull(**options)


def from_first_run_to_a_fixed_regression(repo, worsen, **inputs):
    project = repo.project
    first = repo.event("push")
    (promotion,) = repo.promotions()
    assert (first.code, first.outputs["promotion_pr"]) == (0, promotion["html_url"])
    assert f"review and merge the promotion pull request, {promotion['html_url']}" in first.summary
    assert "median of 7 qualifying runs" in promotion["body"]
    assert "is the median" in promotion["body"]
    assert repo.on_pull(promotion["number"]).code == 0

    repo.merge(promotion["number"])
    assert project.has(REFERENCE)
    assert project.has(RECORDINGS)
    assert repo.event("push").code == 0
    assert repo.promotions() == []
    assert "ACTIVE" in repo.ledger("README.md")

    repo.branch("edit")
    worsen()
    number = repo.open_pull()
    assert repo.on_pull(number, **inputs).code == 1
    assert "got worse: accuracy" in repo.report(number)
    assert "+ Anything about an order is delivery." in repo.report(number)
    assert "Blocks the merge" in repo.report(number)

    project.git("checkout", "main", "--", ".")
    repo.push()
    assert repo.on_pull(number).code == 0
    assert "✅ triage holds" in repo.report(number)
    assert len(repo.comments(number)) == 1


def from_active_through_stale_to_retired(repo, model):
    model.version = "tiny-2"
    repo.event("schedule", runs=1)
    assert "STALE" in repo.ledger("README.md")
    assert "1/7 qualifying runs" in repo.project.ok("status").text

    repo.branch("while-stale")
    repo.project.worsen()
    repo.project.ok("record")
    number = repo.open_pull()
    blocked = repo.on_pull(number)
    assert (blocked.code, "Worse than the base branch: 4 cases broke" in blocked.out) == (1, True)

    repo.event("workflow_dispatch")
    (promotion,) = repo.promotions()
    assert "`tiny-2` answers now, where `tiny-1` did" in promotion["body"]
    repo.merge(promotion["number"])
    repo.event("push")
    page = repo.ledger("README.md")
    assert "Healthy" in page
    assert "ACTIVE: openai `tiny-2`" in page
    assert "1 RETIRED" in page


def record_then_accept(repo):
    repo.branch("edit")
    repo.project.worsen()
    number = repo.open_pull()
    assert repo.on_pull(number, live="never").code == 2

    repo.say(number, "/refbot record")
    assert "Committed new recordings" in repo.comments(number)[-1]
    assert "got worse" in repo.report(number)
    assert repo.on_pull(number).code == 1

    repo.say(number, "Agreed with support.\n/refbot accept refunds move to another team")
    assert "Committed the acceptance" in repo.comments(number)[-1]
    assert repo.on_pull(number).code == 0
    assert "`refunds move to another team`" in repo.report(number)
    assert "Accepted: Worse than the base branch: 4 cases broke" in repo.report(number)


def a_forks_edit_is_judged_on_request(repo, model):
    repo.branch("fork")
    repo.project.worsen()
    repo.push()
    number, calls = repo.forge.open_from_fork(repo, "fork"), model.calls
    with repo.forge.read_only() as token:
        waiting = repo.on_pull(number, github_token=token)
    assert (waiting.code, model.calls) == (2, calls)
    repo.say(number, re.search(r"`(/refbot run \w{40})`", waiting.summary)[1])
    assert "got worse: accuracy 1.00 → 0.67" in repo.report(number)
    calls = model.calls
    with repo.forge.read_only() as token:
        assert (repo.on_pull(number, github_token=token).code, model.calls) == (1, calls)
