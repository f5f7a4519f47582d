import pytest

from tests.ci.retirement import a_retiring_model_gets_one_pull_request, in_days, moves, openai_list
from tests.support.actions import Repository
from tests.support.model import always_delivery, said, sorts

pytestmark = pytest.mark.slow
JUDGE = """
  - name: polite
    type: judge
    rubric: It is polite.
    target: {provider: openai, model: tiny, successors: [next], base_url: "${LLM_URL}"}
"""
APP = """\
import json, os, urllib.request
MODEL = "tiny"
def answer(case):
    body = json.dumps({"model": MODEL, "messages": [{"role": "user", "content": case["message"]}]}).encode()
    reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(reply)["choices"][0]["message"]["content"]
"""


@pytest.fixture
def retiring(active, model):
    active.project.set_target("successors: [next]")
    active.push()
    model.listing = openai_list()
    return active


def successor_calls(repo, model):
    model.requests.clear()
    repo.event("schedule")
    return sum(request.body["model"] == "next" for request in model.requests)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_retiring_model_gets_one_pull_request(project, model, github, provider):
    a_retiring_model_gets_one_pull_request(project, model, github.forge, provider)


def test_from_ninety_days_the_date_is_shown_and_nothing_is_tried(retiring, model):
    model.listing = openai_list(100)
    retiring.event("schedule")
    assert "retires" not in retiring.ledger("README.md")
    model.listing = openai_list(60)
    assert (successor_calls(retiring, model), moves(retiring)) == (0, [])
    retiring.back_to()
    retiring.project.ok("dashboard", "--output", "dashboard.html")
    assert f"retires on {in_days(60)}" in retiring.project.read("dashboard.html")
    retiring.branch("edit")
    retiring.project.edit("prompt.md", "Sort", "File")
    retiring.on_pull(number := retiring.open_pull())
    assert retiring.report(number).count(f"The model `tiny` retires on {in_days(60)}") == 1


def test_if_no_successor_passes_it_is_a_draft_that_lists_what_broke(retiring, model):
    model.by_model = {"next": always_delivery}
    retiring.event("schedule")
    (pull,) = moves(retiring)
    assert (pull["draft"], "these now fail: `refund-1`, `refund-2`" in pull["body"]) == (True, True)
    calls = model.calls
    assert (retiring.on_pull(pull["number"]).code, model.calls) == (1, calls)


def test_it_is_tried_again_when_the_system_changes_and_closed_when_the_model_is_gone(retiring, model):
    assert [successor_calls(retiring, model) for _ in range(2)] == [12, 0]
    retiring.project.edit("prompt.md", "Sort", "File")
    retiring.push()
    assert (successor_calls(retiring, model), len(moves(retiring, "all"))) == (12, 1)
    retiring.project.edit("refbot.yml", "model: tiny", "model: x")
    retiring.push()
    retiring.event("schedule")
    assert (moves(retiring), "retires" in retiring.ledger("README.md")) == ([], False)


@pytest.mark.parametrize("what", ["closes", "pushes"])
def test_what_a_person_did_to_it_stands(retiring, model, what):
    retiring.event("schedule")
    (pull,) = moves(retiring)
    if what == "closes":
        retiring.api("PATCH", f"/pulls/{pull['number']}", {"state": "closed"})
    else:
        retiring.back_to(pull["head"]["ref"])
        retiring.push()
    tip = retiring.tip(pull["head"]["ref"])
    retiring.back_to()
    retiring.project.edit("prompt.md", "Sort", "File")
    retiring.push()
    assert (successor_calls(retiring, model), len(moves(retiring, "all"))) == (0, 1)
    assert retiring.tip(pull["head"]["ref"]) == tip


def test_with_no_successor_one_issue_lists_the_current_models(active, model):
    model.listing = openai_list()
    active.event("schedule")
    active.event("schedule")
    (issue,) = active.issues()
    assert "refbot knows no successor" in issue["body"]
    assert "current models are `next`, `x`" in issue["body"]


def test_a_judge_is_a_redefined_check_and_is_measured_against_people(project, model, github):
    def grade(text):
        return '{"verdict": "pass"}' if text.startswith("You grade") else sorts(text)

    project.edit("refbot.yml", "model: tiny", "model: x")
    project.edit("refbot.yml", "checks:\n", "checks:" + JUDGE)
    project.append("refbot.yml", "calibration: verdicts.csv\n")
    project.write({"verdicts.csv": "case,reply,verdict\nrefund-1,Hello,pass\nrefund-2,Go away,fail\n"})
    model.answer = grade
    project.promoted(3)
    project.commit()
    repo, model.listing = Repository(project, github.forge), openai_list()
    model.by_model = {"next": lambda text: '{"verdict": "fail"}' if "2 about a refund" in text else grade(text)}
    model.requests.clear()
    repo.event("workflow_dispatch", runs=1)
    (pull,) = moves(repo)
    assert pull["title"] == "Move the judge of triage to next"
    assert "On the same replies its mean goes from 1.00 to 0.92: 1 now fail" in pull["body"]
    assert "with people" in pull["body"]
    assert sum(not said(request).startswith("You grade") for request in model.requests) == 12  # The run of that job.
    calls = model.calls
    assert (repo.on_pull(pull["number"]).code, model.calls) == (0, calls)


@pytest.mark.parametrize("times", [1, 2])
def test_an_apps_own_code_is_edited_if_it_names_the_model_once(project, model, github, times):
    project.edit("refbot.yml", "provider: openai", "provider: command, function: 'app.py:answer', successors: [next]")
    project.write({"app.py": APP + '# Like "tiny", but not tiny-2.\n' * (times - 1)})
    project.promoted(3)
    project.commit()
    repo, model.listing = Repository(project, github.forge), openai_list()
    repo.event("schedule")
    if times == 2:
        assert (moves(repo), "finds the name `tiny` 2 times, in `app.py`" in repo.issues()[0]["body"]) == ([], True)
        return
    (pull,) = moves(repo)
    assert 'MODEL = "next"' in project.git("show", f"{repo.tip(pull['head']['ref'])}:app.py")
    calls = model.calls
    assert (repo.on_pull(pull["number"]).code, model.calls) == (0, calls)
