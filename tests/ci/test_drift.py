import pytest

from tests.support.actions import Repository
from tests.support.model import said, sorts

JUDGE = """
  - name: polite
    type: judge
    rubric: It is polite.
    target: {provider: openai, model: critic, base_url: "${LLM_URL}"}
"""
SERVED = "x-ms-served-model"


def after_a_night(repo):
    """Return the reference's state and drift after one more run on the default branch."""
    repo.event("schedule", runs=1)
    repo.back_to()
    reference = repo.project.ok("status", "--json").target["reference"]
    return reference["state"], reference["drift"] and reference["drift"]["detail"]


def on_forge(project, github):
    project.promoted(3)
    project.commit()
    return Repository(project, github.forge)


def test_a_few_replies_from_another_version_are_not_drift(active, model):
    model.version = lambda request: "canary" if "refund" in said(request).rpartition("\n")[2].lower() else "tiny-1"
    assert after_a_night(active) == ("ACTIVE", None)
    assert '"canary":4' in active.ledger(active.ledger().split("\n")[1])


@pytest.mark.slow
def test_drift_ends_when_the_old_version_returns(active, model):
    model.version = "tiny-2"
    assert after_a_night(active) == ("STALE", "`tiny-2` answers now, where `tiny-1` did")
    model.version = "tiny-1"
    assert after_a_night(active) == ("ACTIVE", None)


def test_a_trial_version_in_the_reference_is_drift_once_it_takes_over(project, github, model):
    model.version = lambda _: "tiny-2" if model.calls % 12 == 0 else "tiny-1"
    project.set_target("concurrency: 1")
    repo = on_forge(project, github)
    model.version = "tiny-2"
    assert after_a_night(repo)[0] == "STALE"


def test_the_served_model_moves_behind_a_deployment(project, github, model):
    model.headers = {SERVED: "tiny-may"}
    repo = on_forge(project, github)
    model.headers = {SERVED: "tiny-june"}
    assert after_a_night(repo) == ("STALE", "`tiny-june` answers now, where `tiny-may` did")


def test_a_reference_without_the_header_stays_active(active, model):
    model.headers = {SERVED: "tiny-june"}
    assert after_a_night(active) == ("ACTIVE", None)


def test_the_judges_model_moves(project, github, model):
    project.edit("refbot.yml", "checks:\n", "checks:" + JUDGE)
    model.answer = lambda text: '{"verdict": "pass"}' if text.startswith("You grade") else sorts(text)
    repo = on_forge(project, github)
    model.version = lambda request: "tiny-2" if request.body["model"] == "critic" else "tiny-1"
    assert after_a_night(repo) == ("STALE", "`tiny-2` judges now, where `tiny-1` did")
