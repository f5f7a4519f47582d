import json
from xml.etree import ElementTree

import pytest

from tests.ci.story import unrelated_pull, worse_pull
from tests.support.actions import Repository
from tests.support.model import always_delivery
from tests.support.project import REFERENCE, Project
from tests.support.server import Response


def test_a_regression_gets_a_comment_a_summary_annotations_outputs_and_reports(active, github):
    number = worse_pull(active)
    job = active.on_pull(number)
    assert (job.code, job.outputs["verdict"], job.outputs["live_verdict"]) == (1, "worse", "worse")
    assert len(github.bot_requests) == 3
    for text in (active.report(number), job.summary):
        assert "### ❌ triage got worse: accuracy 1.00 → 0.67" in text
        assert "- Money back is a refund.\n+ Anything about an order is delivery." in text
        assert "| `refund-1` | `Question 1 about a refund` | `refund` | `refund` | `delivery` |" in text
        assert "4 worse, 8 unchanged" in text
        assert "detect a fall" in text
    assert "::error file=prompt.md,line=1,title=refbot::triage got worse" in job.out
    assert "::error file=cases.csv,line=2,title=refbot::The case `refund-1`" in job.out
    assert json.loads(job.workspace.read(job.outputs["json_report"]))["targets"][0]["lane_a"]["counts"]["worse"] == 4
    junit = ElementTree.fromstring(job.workspace.read(job.outputs["junit_report"]))
    assert (junit.get("tests"), junit.get("failures")) == ("12", "4")
    assert "<b>4</b> broke" in job.workspace.read(job.outputs["html_report"])
    assert job.workspace.git("status", "--porcelain") + job.workspace.git("for-each-ref") == ""


def test_the_pull_request_that_adds_refbot_is_green_and_shows_live_scores(tmp_path, github, model):
    project = Project.with_suite(tmp_path / "new")
    project.git("rm", "-q", "refbot.yml")
    project.commit()
    repo = Repository(project, github.forge)
    repo.branch("adopt")
    project.git("checkout", "HEAD~1", "--", "refbot.yml")
    job = repo.on_pull(number := repo.open_pull())
    assert (job.code, job.outputs["verdict"]) == (0, "no_reference")
    for text in ("no reference yet: accuracy 1.00", "Lane A is not gating yet", "0/7 qualifying runs"):
        assert text in repo.report(number)
    assert "key is sent" not in repo.report(number)


@pytest.mark.slow
def test_an_unrelated_change_costs_no_call_and_gets_no_comment_while_a_promotion_is_pending(repo, model):
    repo.event("push")
    calls, number = model.calls, unrelated_pull(repo)
    assert (repo.on_pull(number).code, repo.comments(number), model.calls) == (0, [], calls)
    assert repo.on_pull(number, live="always").outputs["live_verdict"] == "no_reference"


def test_lane_b_only_advises(active, model):
    number = unrelated_pull(active)
    model.answer = always_delivery
    assert active.on_pull(number, live="always").code == 0
    assert "passes on its recordings, but not live" in active.report(number)
    model.answer = lambda _: Response({"error": "bad key"}, 401)
    job = active.on_pull(number, live="always")
    assert (job.code, job.outputs["live_verdict"]) == (0, "unjudged")


@pytest.mark.parametrize("checkout", ["merge", "head"])
def test_what_the_base_branch_did_since_is_not_blamed_on_the_change(active, checkout):
    active.branch("release")
    active.push()
    active.branch("unrelated", "release")
    active.project.write({"README.md": "Hello"})
    number = active.open_pull(base="release")
    active.back_to("release")
    active.project.worsen()
    active.project.refbot("run", "--runs", 3)
    active.project.ok("promote", "--accept", "on the release branch")
    active.project.drop_lines("cases.csv", "delivery-1")
    active.push()
    assert (active.on_pull(number, checkout=checkout).code, active.comments(number)) == (0, [])


def test_a_base_reference_of_over_a_megabyte_is_read_whole(active):
    active.project.write({REFERENCE: " " * 1_500_000 + active.project.read(REFERENCE)})
    active.push()
    assert active.on_pull(worse_pull(active)).code == 1


@pytest.mark.slow
def test_a_base_that_cannot_be_fetched_or_read_is_an_error_and_never_no_reference(active):
    number = worse_pull(active)
    job = active.on_pull(number, env={"GITHUB_SERVER_URL": active.forge.server_url + "/gone"})
    assert (job.code, job.outputs["verdict"]) == (2, "unjudged")
    assert "could not be fetched" in active.report(number)
    active.back_to()
    active.project.write({REFERENCE: "{"})
    active.push()
    assert active.on_pull(number).code == 2


def test_a_suite_that_does_not_load_is_red_with_its_cause(active):
    active.branch("typo")
    active.project.edit("refbot.yml", "checks:", "cheks:")
    job = active.on_pull(number := active.open_pull())
    assert job.code == 64
    assert "Did you mean `checks`?" in active.report(number)
    assert "::error file=refbot.yml,line=8," in job.out


def test_a_fork_is_gated_with_no_call_and_no_request(active, github, model):
    number = worse_pull(active, fork="stranger")
    calls, job = model.calls, active.on_pull(number)
    assert (job.code, model.calls, github.bot_requests) == (1, calls, [])
    assert "skipped: a fork gets no secrets" in job.summary
    assert "/refbot" not in job.summary
    refused = active.on_pull(number, name="pull_request_target", checkout="head")
    assert refused.code == 64
    assert "does not run a fork's suite" in refused.summary


def test_dependabots_job_calls_only_if_it_was_given_a_key(active):
    number, actor = worse_pull(active), {"GITHUB_ACTOR": "dependabot[bot]"}
    jobs = [active.on_pull(number, env=env) for env in (actor | {"LLM_URL": ""}, actor)]
    assert [(job.code, job.outputs["live_verdict"]) for job in jobs] == [(1, "skipped"), (1, "worse")]


def test_pull_request_target_judges_the_pull_request_and_not_the_checked_out_base(active):
    assert active.on_pull(worse_pull(active), name="pull_request_target", checkout="base").code == 1


@pytest.mark.parametrize("name", ["merge_group", "push", "release"])
def test_other_events_run_lane_a_alone(active, github, model, name):
    worse_pull(active)
    calls, payload = model.calls, {"merge_group": {"base_sha": active.tip("main")}} if name == "merge_group" else {}
    job = active.event(name, payload, branch="worse")
    assert (job.code, model.calls, github.bot_requests) == (1, calls, [])
    assert "Lane B, the comment and promotion are skipped" in job.err


def test_several_suites_share_a_comment_and_separate_steps_keep_their_own(active):
    active.branch("two")
    active.project.write({"other.yml": active.project.read("refbot.yml").replace("name: triage", "name: other")})
    active.project.worsen()
    number = active.open_pull()
    active.on_pull(number, suite="*.yml")
    assert [line.split()[2] for line in active.report(number).split("\n") if line.startswith("###")] == [
        "triage",
        "other",
    ]
    active.on_pull(number, suite="other.yml")
    assert len(active.comments(number)) == 2


@pytest.mark.slow
def test_shards_and_their_merge_give_one_comment(active, model):
    number = worse_pull(active)
    merge = active.prepare_pull(number, merge="refbot-parts")
    for index in (1, 2):
        job = active.on_pull(number, shard=f"{index}/2")
        assert (job.code, active.comments(number)) == (0, [])
        (file,) = (job.workspace.folder / job.outputs["parts"]).glob("*.json")
        merge.workspace.write({f"refbot-parts/{index}/{file.name}": file.read_bytes()})
    calls, job = model.calls, merge.run()
    assert (job.code, job.outputs["live_verdict"], model.calls - calls) == (1, "worse", 4 * 5)


def test_a_head_that_moved_on_to_a_merge_commit_is_not_taken_for_the_test_merge(active):
    number = worse_pull(active)
    payload = {"pull_request": active.pull(number)}
    active.back_to()
    active.push("Something else")
    active.back_to("worse")
    active.project.git("merge", "main")
    active.project.git("push", "origin", "HEAD")
    assert active.event("pull_request", payload, branch="worse", live="never").code == 1
