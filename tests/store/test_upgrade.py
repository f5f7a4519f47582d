"""`version-1/reasoning` was written by the first release, which scored a model's reasoning as part of its answer."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.actions import Repository
from tests.support.project import Project

SAMPLES = Path(__file__).parent / "version-1/reasoning"
CAUSE = "An upgrade of refbot changed the scores"


def answer(text):
    label = "refund" if "money" in text and "please" in text else "delivery"
    return label if text.startswith("Plain") else f"<think>Could be a refund.</think>{label}"


@pytest.fixture
def upgraded(tmp_path, github, model, clock):
    clock.move_to(datetime(2026, 12, 27, tzinfo=UTC))
    model.answer, model.headers = answer, {"x-ms-served-model": "tiny-may"}
    project = Project(shutil.copytree(SAMPLES, tmp_path / "project"))
    project.git("init", "-b", "main")
    project.commit()
    return Repository(project, github.forge)


def test_a_corrected_score_is_inherited_and_the_upgrade_is_named(upgraded):
    upgraded.branch("edit")
    upgraded.project.append("thinks.md", "Thanks.")
    number = upgraded.open_pull()
    assert upgraded.on_pull(number, suite="thinks.yml").code == 0
    assert CAUSE in upgraded.report(number)


def test_only_the_suite_whose_scores_changed_gets_a_new_candidate(upgraded, model):
    job = upgraded.event("push", suite="plain.yml")
    assert (job.code, model.calls, CAUSE in job.summary) == (0, 0, False)
    upgraded.event("schedule", suite="plain.yml")
    assert ("ACTIVE" in upgraded.ledger("README.md"), upgraded.issues(), upgraded.promotions()) == (True, [], [])

    assert upgraded.event("push", suite="thinks.yml").code == 0
    (issue,) = upgraded.issues()
    assert CAUSE in issue["body"]
    upgraded.say(issue["number"], "/refbot accept The old scores were wrong", suite="thinks.yml")
    (promotion,) = upgraded.promotions()
    assert upgraded.on_pull(promotion["number"], suite="thinks.yml").code == 0
    upgraded.merge(promotion["number"])
    assert CAUSE not in upgraded.event("push", suite="thinks.yml").summary


def test_a_judge_that_saw_reasoning_names_the_upgrade(upgraded):
    result = upgraded.project.refbot("check", "--suite", "judged.yml")
    assert (result.code, "the cause is an upgrade of refbot" in " ".join(result.text.split())) == (2, True)
