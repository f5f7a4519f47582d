import json
import time
from datetime import timedelta

import pytest

from tests.support.github import FORBIDDEN
from tests.support.model import always_delivery, sorts
from tests.support.project import REFERENCE
from tests.support.server import Response

pytestmark = pytest.mark.slow


@pytest.fixture
def quick(repo):
    """Three runs make a promotion."""
    repo.project.append("refbot.yml", "promotion: {min_runs: 3}\n")
    repo.push()
    return repo


def candidate(repo):
    return json.loads(repo.ledger("targets/default/triage/main/state.json"))["standing"]["candidate"]


def prose(_):
    return "Sorry."


def outage(_):
    return Response({"error": "no"}, 400)


def test_pass_pass_fail_then_five_passes_is_promoted_on_the_eighth_run(repo, model):
    repo.event("workflow_dispatch", runs=2)
    model.answer = prose
    repo.event("workflow_dispatch", runs=1)
    model.answer = sorts
    repo.event("workflow_dispatch", runs=4)
    assert (candidate(repo)["qualifying_runs"], repo.promotions()) == (6, [])
    repo.event("workflow_dispatch", runs=1)
    (promotion,) = repo.promotions()
    assert "1 run did not count" in promotion["body"]
    assert "+ Money back is a refund." in promotion["body"]


def test_an_outage_neither_counts_nor_resets_and_an_eleven_day_old_run_drops_out(repo, model, clock):
    repo.event("schedule", runs=1)
    clock.shift(timedelta(days=6))
    model.answer = outage
    repo.event("schedule", runs=1)
    model.answer = sorts
    repo.event("schedule", runs=1)
    assert candidate(repo)["qualifying_runs"] == 2
    clock.shift(timedelta(days=5))
    repo.event("schedule", runs=0)
    assert candidate(repo)["qualifying_runs"] == 1


def test_a_job_gives_up_after_two_runs_that_do_not_qualify_and_says_why(repo, model):
    model.answer = lambda text: prose(text) if "2 about a refund" in text else sorts(text)
    job = repo.event("push")
    assert (job.code, model.calls) == (0, 24)
    assert "it broke the contract `shape` on `refund-2`" in job.summary


def test_runs_from_a_changed_checkout_do_not_count(repo):
    job = repo.prepare_event("push")
    job.workspace.worsen()
    assert "not made from a clean commit" in job.run().summary
    assert candidate(repo)["qualifying_runs"] == 0


def test_with_a_reference_a_push_is_free_and_a_schedule_makes_one_run(active, model):
    calls = model.calls
    assert (active.event("push").code, model.calls - calls) == (0, 0)
    assert (active.event("schedule").code, model.calls - calls) == (0, 12)
    assert (active.event("schedule", live="never").code, model.calls - calls) == (0, 12)


def test_a_push_that_brings_a_loss_is_red_and_gets_an_issue_in_place_of_a_promotion(active):
    before = active.tip("main")
    active.project.worsen()
    active.project.ok("record")
    active.push()
    assert active.event("push", {"before": before}).code == 1
    active.event("schedule")
    assert "latest live run is worse" in active.issues()[0]["body"]
    active.event("schedule")
    (issue,) = active.issues()
    assert ("cannot be promoted without a reason" in issue["body"], active.promotions()) == (True, [])


def test_worse_scores_alone_keep_one_issue_until_recovery_and_never_make_it_stale(active, model):
    model.answer = always_delivery
    active.event("schedule")
    active.event("schedule")
    model.answer = outage
    active.event("schedule")
    (issue,) = active.issues()
    assert "4 cases broke" in issue["body"]
    assert ("ACTIVE" in active.ledger("README.md"), active.promotions()) == (True, [])
    assert "Warning: The latest live run is worse" in active.project.ok("status").text
    model.answer = sorts
    active.event("schedule")
    assert (active.issues(), len(active.issues("closed"))) == ([], 1)


def test_accepting_on_the_issue_opens_the_promotion_which_later_jobs_leave_open(active, model):
    model.answer = always_delivery
    active.event("schedule")
    active.say(active.issues()[0]["number"], "/refbot accept the provider changed")
    active.event("schedule")
    (promotion,) = active.promotions()
    assert "Accepted by `maintainer`: `the provider changed`" in promotion["body"]
    assert active.on_pull(promotion["number"]).code == 0
    active.merge(promotion["number"])
    active.event("push")
    assert active.issues() == []


def test_the_promotion_shows_the_sum_of_small_losses_since_the_first_reference(active, model):
    model.answer = lambda text: (always_delivery if "1 about a refund" in text else sorts)(text)
    active.project.refbot("run", "--runs", 10)
    active.project.ok("promote", "--accept", "a small loss")
    active.project.append("refbot.yml", "promotion: {min_runs: 3}\nenvironment: {index: 2}\n")
    active.push()
    active.event("workflow_dispatch")
    body = active.promotions()[0]["body"]
    assert "accuracy 0.92 → 0.92" in body
    assert "): accuracy 1.00 → 0.92." in body


def test_a_pull_requests_run_changes_no_state(active, model):
    model.version = "tiny-2"
    active.branch("edit")
    active.on_pull(active.open_pull(), live="always")
    assert "refbot/runs" not in active.project.git("ls-remote", "origin")


def test_only_a_latency_shift_that_lasts_on_the_runner_is_drift(quick, model, clock):
    def slow(text):
        time.sleep(0.6)
        return sorts(text)

    quick.event("push")
    quick.merge(quick.promotions()[0]["number"])
    model.answer = slow
    for night in range(3):
        assert night == 0 or "STALE" not in quick.ledger("README.md")
        clock.shift(timedelta(days=1))
        quick.event("schedule", runs=1, concurrency=12)
    assert "the median reply takes" in quick.ledger("README.md")


def test_the_promotion_is_left_alone_then_updated_then_closed_as_things_move(quick, clock):
    quick.event("push")
    (first,) = quick.promotions()
    quick.event("schedule")
    assert quick.promotions() == [first]
    clock.shift(timedelta(days=11))
    quick.event("schedule")
    (updated,) = quick.promotions()
    assert (updated["number"], updated["head"]["sha"] != first["head"]["sha"]) == (first["number"], True)
    quick.project.edit("prompt.md", "Sort", "File")
    quick.push()
    quick.event("push")
    assert [pull["number"] for pull in quick.promotions()] == [first["number"] + 1]
    assert "has moved on" in quick.pull(first["number"])["body"]
    assert first["head"]["ref"] not in quick.project.git("ls-remote", "origin")


def test_a_promotion_that_a_person_closed_waits_for_a_whole_new_set_of_runs(quick, clock):
    quick.event("push")
    clock.shift(timedelta(minutes=1))
    quick.api("PATCH", "/pulls/1", {"state": "closed"})
    quick.event("schedule", runs=2)
    assert quick.promotions() == []
    quick.event("schedule")
    assert len(quick.promotions()) == 1


@pytest.mark.parametrize("how", [("-m", "Notes"), ("--amend", "--no-edit")])
def test_a_persons_commit_on_the_bots_branch_is_never_overwritten(quick, clock, how):
    quick.event("push")
    branch = quick.promotions()[0]["head"]["ref"]
    quick.back_to(branch)
    quick.project.write({"NOTES.md": "Reviewed"})
    quick.project.git("add", "-A")
    quick.project.git("commit", *how)
    quick.project.git("push", "-f", "origin", "HEAD")
    clock.shift(timedelta(days=11))
    assert "A person pushed" in quick.event("schedule").err
    assert quick.tip(branch) == quick.project.git("rev-parse", "HEAD")


def test_a_job_that_the_branch_has_left_behind_proposes_nothing(quick):
    late = quick.prepare_event("push")
    quick.project.edit("prompt.md", "Sort", "File")
    quick.push()
    late.run()
    assert quick.promotions() == []


def test_where_it_may_not_open_pull_requests_it_leaves_the_branch_and_a_link(quick, github):
    denied = Response({"message": "GitHub Actions is not permitted to create or approve pull requests."}, 403)
    github.interfere = lambda request, carry_out: denied if request.method == "POST" else carry_out()
    job = quick.event("push")
    branch = job.summary.partition("/compare/main...")[2].partition("?")[0]
    assert job.code == 0
    assert "Allow GitHub Actions to create and approve pull requests" in job.summary
    assert quick.project.git("show", f"{quick.tip(branch)}:{REFERENCE}")


def test_auto_merge_is_asked_for_and_its_refusal_is_explained(quick, github):
    github.interfere = lambda request, carry_out: FORBIDDEN if request.path == "/graphql" else carry_out()
    job = quick.event("push", auto_merge="true")
    assert github.bot_requests[-1].body["variables"]["input"] == {"pullRequestId": "N1", "mergeMethod": "SQUASH"}
    assert (job.code, "Allow auto-merge" in job.summary) == (0, True)


def test_each_target_and_tenant_gets_its_own_promotion_and_one_drift_is_partial(quick, model):
    quick.project.write({"acme.yml": quick.project.read("refbot.yml") + "tenant: acme\n"})
    quick.push()
    quick.event("push", suite="*.yml")
    for pull in quick.promotions():
        quick.merge(pull["number"])
    assert quick.project.has(REFERENCE.replace("default", "acme"))
    quick.event("push", suite="*.yml")
    model.version = "tiny-2"
    quick.event("schedule", suite="acme.yml", runs=1)
    assert "Partially degraded" in quick.ledger("README.md")


def test_a_renamed_targets_promotion_is_closed(quick):
    quick.event("push")
    assert len(quick.promotions()) == 1
    quick.project.edit("refbot.yml", "main:", "next:")
    quick.push()
    quick.event("push", runs=0)
    assert quick.promotions() == []


def test_an_issue_that_a_person_closed_is_not_opened_again_for_the_same_trouble(active, model):
    model.answer = always_delivery
    active.event("schedule")
    active.api("PATCH", "/issues/1", {"state": "closed"})
    active.event("schedule")
    assert (active.issues(), len(active.issues("closed"))) == ([], 1)


def test_a_push_that_holds_a_promotion_and_a_later_edit_is_green(repo):
    before = repo.tip("main")
    repo.project.promoted(3)
    repo.project.append("cases.csv", "new,Also about a refund,refund,\n")
    repo.project.ok("record")
    repo.push()
    assert repo.event("push", {"before": before}, runs=0).code == 0


def test_a_promotion_that_guards_nothing_says_so_and_the_size_of_the_suite_is_not_blamed(quick, model):
    quick.project.edit("refbot.yml", ", threshold: 0.3", "")
    quick.push()
    model.answer = lambda _: '{"label": "other"}'
    quick.event("push")
    quick.say(quick.issues()[0]["number"], "/refbot accept the prompt comes later")
    (promotion,) = quick.promotions()
    assert "`the prompt comes later`\n>\n> Every case scores 0 on `label`" in promotion["body"]
    quick.merge(promotion["number"])
    assert "in its overall score, and no fall can be detected in `label`" in quick.project.ok("check").text
