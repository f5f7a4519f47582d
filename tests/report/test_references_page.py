"""What `refbot status`, the dashboard and the ledger's README say about each state."""

import json
from datetime import timedelta
from xml.etree import ElementTree

import pytest

from tests.support.actions import Repository
from tests.support.model import always_delivery, sorts
from tests.support.project import SUITE, WORSE, Project
from tests.support.server import Response

pytestmark = pytest.mark.slow
STATE = "targets/default/triage/main/state.json"


def status(project, *flags):
    return project.ok("status", "--json", *flags).json


def dashboard(project, *flags):
    project.ok("dashboard", "-o", "page.html", *flags)
    return project.read("page.html")


def bot_runs(repo, name="schedule", **inputs):
    """Run a job on the default branch, and fetch what it wrote."""
    repo.event(name, env=repo.as_web_server(), **inputs)
    return repo.ledger("README.md")


@pytest.fixture
def merged(project):
    """The project with a reference of three runs on `main`, and a candidate that needs no more than three."""
    project.append("refbot.yml", "promotion: {min_runs: 3}\n")
    project.promoted(3)
    project.commit()
    return project


@pytest.fixture
def hosted(merged, github):
    return Repository(merged, github.forge)


def test_each_state_of_a_local_project_names_a_command_that_leads_to_the_next(project):
    def state():
        page = status(project)
        (target,) = page["targets"]
        return page["posture"], target["reference"] and target["reference"]["state"], target["next_step"]["command"]

    project.append("refbot.yml", "promotion: {min_runs: 3}\n")
    project.commit()
    project.git("switch", "-c", "adopt")
    assert state() == ("Building confidence", None, "refbot run --runs 3")
    project.ok("run", "--runs", 3)
    assert state() == ("Action needed", None, "refbot promote")
    project.ok("promote")
    assert state() == ("Action needed", None, "git add .refbot")
    assert ("UNMERGED" in dashboard(project), "ACTIVE" in dashboard(project)) == (True, False)
    project.commit()
    assert state() == ("Action needed", None, "git push origin HEAD")
    project.git("branch", "-f", "main")
    assert state() == ("Healthy", "ACTIVE", "refbot check")


def test_the_default_branch_decides_which_reference_is_active(hosted, model):
    project, first = hosted.project, hosted.tip("main")
    model.version = "tiny-2"
    project.promoted(3)
    project.commit()
    (target,) = status(project)["targets"]
    assert (target["reference"]["answered_by"], target["unmerged"]["answered_by"]) == (["tiny-1"], ["tiny-2"])
    hosted.push()
    project.git("switch", "-c", "behind", first)
    (target,) = status(project)["targets"]
    assert (target["reference"]["answered_by"], target["unmerged"]) == (["tiny-2"], None)


def test_a_second_suite_is_found_and_its_lack_of_a_reference_is_not_healthy(merged):
    second = {"refbot.yml": SUITE.replace("name: triage", "name: billing")}
    second |= {name: merged.read(name) for name in ("prompt.md", "cases.csv")}
    merged.write({f"more/{name}": text for name, text in second.items()} | {"other.yml": "name: x\ncases: y\n"})
    page = status(merged)
    assert (page["posture"], page["advice"]) == ("Partially degraded", "No reference is enforced for billing.")
    assert page["targets"][0]["next_step"]["command"] == "refbot run --runs 7 --suite more/refbot.yml"
    assert status(merged, "--suite", "refbot.yml, more/refbot.yml")["targets"] == page["targets"]
    assert status(merged, "--suite", "refbot.yml")["posture"] == "Healthy"

    merged.append("more/refbot.yml", "cheks: []\n")
    page = status(merged)
    assert (page["posture"], len(page["targets"]), "cheks" in page["errors"][0]) == ("Action needed", 1, True)


def test_a_next_step_pays_only_for_its_own_target(merged):
    merged.edit("refbot.yml", "contracts:", "  cheap: {provider: openai, model: small}\ncontracts:")
    commands = [target["next_step"]["command"] for target in status(merged)["targets"]]
    assert commands == ["refbot run --runs 3 --target cheap", "refbot check --target main"]


def test_a_suite_that_only_the_ledger_has_is_shown(hosted):
    project = hosted.project
    project.write({"second.yml": SUITE.replace("name: triage", "name: billing")})
    hosted.push()
    assert "Partially degraded" in bot_runs(hosted, suite="refbot.yml, second.yml", runs=1)
    project.git("switch", "-c", "behind", "HEAD~1")
    assert [target["slot"]["suite"] for target in status(project)["targets"]] == ["billing", "triage"]


def test_a_fall_in_the_bots_runs_needs_action_and_links_to_the_issue(hosted, model):
    model.answer = always_delivery
    readme = bot_runs(hosted)
    page, (issue,) = status(hosted.project), hosted.issues()
    assert (page["posture"], page["advice"]) == ("Action needed", "Live scores fell in triage.")
    assert page["targets"][0]["next_step"]["url"] == issue["html_url"]
    assert ("❌ Action needed" in readme, f"]({issue['html_url']})" in readme) == (True, True)
    model.answer = sorts
    assert "✅ Healthy" in bot_runs(hosted)


def test_without_the_bot_a_local_fall_counts_but_an_experiment_does_not(merged, model):
    merged.worsen()
    merged.refbot("run")
    assert status(merged)["posture"] == "Healthy"
    assert "It tested another prompt, model or suite" in dashboard(merged)
    merged.git("commit", "-qam", "The experiment is now on the default branch")
    assert status(merged)["posture"] == "Action needed"
    merged.git("reset", "--hard", "HEAD~1")
    model.answer = always_delivery
    merged.refbot("run")
    page = status(merged)
    assert (page["posture"], "4 cases broke" in page["targets"][0]["trouble"]) == ("Action needed", True)


def test_local_runs_are_kept_apart_from_the_bots(repo):
    bot_runs(repo, runs=1)
    repo.project.ok("run", "--runs", 2)
    (target,) = status(repo.project)["targets"]
    assert (target["candidate"]["qualifying_runs"], target["local_candidate"]["qualifying_runs"]) == (1, 2)
    assert [point["source"] for point in target["trend"]] == ["bot", "local", "local"]
    assert target["latest_run"]["at"] == target["trend"][0]["at"]
    assert target["next_step"]["url"].endswith("/actions")


def test_old_data_keeps_its_own_date(hosted, clock):
    readme = bot_runs(hosted)
    ran = status(hosted.project)["latest_run_at"][:10]
    assert ("today" in readme, f"Latest live run, on {ran}" in readme) == (False, True)
    clock.shift(timedelta(days=40))
    assert f"The newest live run is from {ran}" in dashboard(hosted.project)
    text = hosted.project.ok("status").text
    assert ("Latest live run, 40 days ago" in text, "There is no recent live run of triage" in text) == (True, True)


def test_an_accepted_loss_stays_on_the_page_through_its_promotion(hosted, tmp_path):
    project = hosted.project
    hosted.branch("edit")
    project.worsen()
    project.ok("record")
    project.ok("accept", "--base", "main", "Refunds move to another team")
    hosted.merge(hosted.open_pull())
    edited = hosted.tip("main")
    assert "4 cases broke (`refund-1`" in project.ok("status").text
    assert "Refunds move to another team" in bot_runs(hosted, "workflow_dispatch")

    (promotion,) = hosted.promotions()
    assert status(project)["targets"][0]["next_step"]["url"] == promotion["html_url"]
    hosted.merge(promotion["number"])
    promoted = project.git("rev-parse", "HEAD^2")
    assert status(project)["targets"][0]["next_step"]["command"] == "refbot check"
    for page in (bot_runs(hosted, "push"), dashboard(project)):
        for fact in ("Refunds move to another team", "accuracy 1.00 → 0.67", "4 cases broke", f"+ {WORSE}"):
            assert fact in page
        assert (f"/commit/{promoted}" in page, edited[:7] in page) == (True, False)

    hosted.push("A later commit")
    project.git("clone", "--depth=1", "--no-single-branch", "-b", "main", hosted.forge.git_url, tmp_path / "shallow")
    assert status(Project(tmp_path / "shallow"))["targets"][0]["reference"]["promotion"]["commit"] == promoted


def test_the_trend_keeps_a_change_of_version_after_its_runs_are_deleted(hosted, model, clock):
    model.version = "tiny-2"
    hosted.project.edit("prompt.md", "Sort", "File")
    hosted.project.edit("refbot.yml", "min_runs: 3", "min_runs: 9")
    hosted.push()
    bot_runs(hosted, runs=1)
    clock.shift(timedelta(days=20))
    readme = bot_runs(hosted, runs=3)
    (target,) = status(hosted.project)["targets"]
    (switch,) = target["versions"]
    assert (hosted.ledger().count("/runs/"), [point["source"] for point in target["trend"]].count("bot")) == (3, 4)
    assert (switch["before"], switch["now"], "+ File the message." in switch["diff"]) == (["tiny-1"], ["tiny-2"], True)
    assert "Another model version: `tiny-1` → `tiny-2`" in readme
    flags = ElementTree.fromstring(hosted.ledger("trend.svg")).findall(".//*[@class='flag version']/{*}title")
    assert [flag.text for flag in flags] == ["Another model version: tiny-1 → tiny-2"]


def test_the_noise_band_is_two_deviations_around_the_mean_of_the_references_runs(project, model):
    for answer in (sorts, always_delivery, always_delivery):
        model.answer = answer
        project.ok("run")
    project.ok("promote")
    project.commit()
    # The scores are 1, 2/3 and 2/3. Their mean is 0.7778, and their standard deviation is 0.1925.
    assert status(project)["targets"][0]["reference"]["noise"] == {"figure": "accuracy", "low": 0.3929, "high": 1}


@pytest.mark.parametrize("asked_by", ["suite", "flag", "action"])
def test_redaction_keeps_errors_and_prompts_off_the_page(hosted, model, asked_by):
    project = hosted.project
    project.edit("prompt.md", "Sort", "File")
    project.ok("record")
    hosted.push()
    model.answer = lambda _: Response({"error": {"message": "Rejected the customer's words"}}, 400)
    project.refbot("run")
    if asked_by != "action":
        bot_runs(hosted, runs=1)
        shown = dashboard(project)
        assert ("Rejected" in shown, "Money back" in shown) == (True, True)
    if asked_by == "suite":
        project.append("refbot.yml", "redact: true\n")
    readme = bot_runs(hosted, runs=1, redact=True) if asked_by == "action" else ""
    flags = ["--redact"] if asked_by == "flag" else []
    hidden = readme + dashboard(project, *flags) + project.ok("dashboard", "--json", *flags).out
    assert ("Rejected" in hidden, "Money back" in hidden) == (False, False)
    assert ("Partially degraded" in hidden, "12 cases could not be judged" in hidden) == (True, True)


def test_only_a_web_address_in_the_ledger_becomes_a_link(hosted):
    project = hosted.project
    bot_runs(hosted)
    project.git("switch", "--detach", "origin/refbot/runs")
    state = json.loads(project.read(STATE))
    state["standing"]["links"] = dict.fromkeys(("repository", "promotion", "issue"), "javascript:alert(1)")
    project.write({STATE: json.dumps(state)})
    project.git("commit", "-qm", "Edit the ledger", STATE)
    project.git("update-ref", "refs/remotes/origin/refbot/runs", "HEAD")
    project.git("switch", "main")
    assert "javascript" in project.ok("status", "--json").out
    assert "javascript" not in dashboard(project)


def test_a_candidate_that_is_worse_is_not_advised_for_promotion(merged):
    merged.git("switch", "-c", "edit")
    merged.worsen()
    merged.refbot("run", "--runs", 3)
    assert status(merged)["targets"][0]["next_step"]["command"] == "refbot compare reference latest"
    assert ("refbot promote" in dashboard(merged), merged.refbot("compare", "reference", "latest").code) == (False, 1)


def test_a_broken_suite_at_the_root_leaves_the_others_on_the_page(merged):
    merged.write(
        {
            "other/refbot.yml": SUITE.replace("triage", "other")
            .replace(": prompt", ": ../prompt")
            .replace(": cases", ": ../cases")
        }
    )
    merged.append("refbot.yml", "colour: red\n")
    merged.refbot("dashboard", "-o", "page.html")
    assert "<h2>other</h2>" in merged.read("page.html")
    assert "colour" in merged.read("page.html")


def test_the_history_counts_the_cases_that_an_accepted_promotion_broke(merged, model):
    model.answer = lambda text: (always_delivery if "1 about a refund" in text else sorts)(text)
    merged.append("refbot.yml", "environment: {index: 2}\n")
    merged.refbot("run", "--runs", 3)
    merged.ok("promote", "--accept", "a small loss")
    merged.commit()
    assert "1 case broke: <code>refund-1</code>" in dashboard(merged)


def test_a_shallow_clone_says_that_old_replies_are_missing(merged, tmp_path):
    merged.worsen()
    merged.refbot("record")
    merged.commit()
    merged.git("clone", "--depth=1", merged.folder.as_uri(), str(tmp_path / "shallow"))
    for clone in (merged, Project(tmp_path / "shallow")):
        clone.ok("report")
        assert ("git fetch --unshallow" in clone.read("refbot-report.html")) == (clone is not merged)
