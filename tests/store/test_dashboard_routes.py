"""The routes and JSON fields of the first release's dashboard still answer."""

import json
import re
import signal
from pathlib import Path

import httpx
import pytest

from tests.support.actions import Repository
from tests.support.compatibility import field_types

# The first release gave this answer for the repository that `with_every_field` builds.
RELEASED = Path(__file__).parent / "version-1/dashboard/baselines.json"


def with_every_field(project, github, model):
    """Give the project a retired reference with a reason, drift, a candidate, and a run that did not count."""
    project.promoted(3)
    project.commit()
    project.worsen()
    project.refbot("run", "--runs", 3)
    project.ok("promote", "--accept", "cheaper")
    project.commit()
    project.git("checkout", "HEAD~1", "--", "prompt.md")
    project.promoted(3)
    project.commit()
    repo = Repository(project, github.forge)
    repo.event("schedule")
    model.version = "tiny-2"
    repo.event("schedule", runs=1)
    repo.ledger()


@pytest.mark.slow
def test_the_released_routes_answer_with_every_released_field(project, github, model):
    with_every_field(project, github, model)
    process = project.start("dashboard", "--serve", "--port", 0)
    try:
        with httpx.Client(base_url=re.search(r"http://\S+", process.stdout.readline())[0], trust_env=False) as client:
            page, data = client.get("/"), client.get("/api/dashboard/baselines")
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert (page.status_code, page.headers["content-type"]) == (200, "text/html; charset=utf-8")
    assert (data.status_code, data.headers["content-type"]) == (200, "application/json")
    released = json.loads(RELEASED.read_text())
    assert field_types(released) - field_types(data.json()) == set()
    for field in ("state", "provider", "model", "answered_by", "baseline_key", "qualifying_runs", "figures"):
        assert data.json()["targets"][0]["reference"][field] == released["targets"][0]["reference"][field]
