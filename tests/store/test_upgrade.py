"""`version-1/reasoning` was written by the first release, which scored a model's reasoning as part of its answer."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.actions import Repository
from tests.support.project import Project

SAMPLES = Path(__file__).parent / "version-1/reasoning"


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


def test_a_corrected_score_does_not_block_the_next_pull_request(upgraded):
    upgraded.branch("edit")
    upgraded.project.append("thinks.md", "Thanks.")
    assert upgraded.on_pull(upgraded.open_pull(), suite="thinks.yml").code == 0


@pytest.mark.slow
def test_a_corrected_score_reaches_a_new_reference_through_the_issue(upgraded):
    upgraded.event("schedule", suite="plain.yml")
    assert ("ACTIVE" in upgraded.ledger("README.md"), upgraded.issues(), upgraded.promotions()) == (True, [], [])

    assert upgraded.event("schedule", suite="thinks.yml").code == 0
    (issue,) = upgraded.issues()
    upgraded.say(issue["number"], "/refbot accept The old scores were wrong", suite="thinks.yml")
    (promotion,) = upgraded.promotions()
    assert upgraded.on_pull(promotion["number"], suite="thinks.yml").code == 0
