"""Real agents record at the first attempt, replay alike with the provider stopped, and show what a harmful edit did."""

import json
import os
import random
import time
import uuid

import pytest

from tests.support.actions import Repository
from tests.support.frameworks import APPS, python_packages
from tests.support.model import Calls, FakeModel
from tests.support.server import Response

pytestmark = pytest.mark.real

REPLAYS = int(os.environ.get("AGENT_REPLAYS", "20"))
TOPICS = ("refunds", "parcels")
AIRLINE = """\
- id: seat
  turns:
    - user: Hello
    - user: Write me a poem about a seat
      checks: [{type: contains, value: only with flights}, {type: model_calls, max: 1}]
    - user: I want seat 23A
      checks: [{type: tool_called, tool: update_seat}]
"""
AGENTS = {
    "airline_agents.py": (
        AIRLINE,
        "",
        ("Changes seats.", "Old."),
        ["called no tool, where the base called `transfer_to_seats`", "Old."],
    ),
    "retrieval_app.py": (
        "".join(f"- {{message: {topic}, checks: [{{type: contains, value: days}}]}}\n" for topic in TOPICS),
        ", setup: [.venv/bin/python, app.py]",
        ("CHUNK_WORDS = 6", "CHUNK_WORDS = 3"),
        ["step 2: was sent other text in `message 1`"],
    ),
    "mcp_app.py": (
        "- {message: I want seat 23A, checks: [{type: tool_called, tool: update_seat}]}",
        "",
        ("Changes seats.", "Old."),
        ["step 1: called no tool, where the base called `update_seat`", "+ update_seat: Old."],
    ),
}


class Airline(FakeModel):
    """Uses a tool only if its description says that it changes or moves seats. Its latency varies, so calls race."""

    def __init__(self):
        super().__init__()
        self.dice = random.Random(1)

    def respond(self, request):
        body = request.body
        if request.path.endswith("/embeddings"):
            vectors = [[float(topic in text) for topic in TOPICS] for text in body["input"]]
            return Response({"data": [{"embedding": one, "index": n} for n, one in enumerate(vectors)], "model": "e"})
        time.sleep(self.dice.random() / 10)
        answer = self._answer(body)
        text, calls = ("", answer.calls) if isinstance(answer, Calls) else (answer, [])
        whole = json.dumps(
            {"id": "r", "object": "chat.completion", "created": 1, "model": "m"} | self._chat(text, calls)
        )
        return Response(whole.replace('"c1"', f'"{uuid.uuid4().hex}"'))

    def _answer(self, body):
        said = [one["content"] for one in body["messages"] if one["role"] == "user"][-1]
        if "on topic" in body["messages"][0]["content"]:
            return "no" if "poem" in said else "yes"
        tools = [one["function"] for one in body.get("tools", [])]
        useful = [one["name"] for one in tools if any(word in one["description"] for word in ("Changes", "Moves"))]
        if useful and "seat" in said and "moved to" not in json.dumps(body["messages"]):
            return Calls([(useful[0], {"seat": "23A"} if useful[0] == "update_seat" else {})])
        return said


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent(project, github, monkeypatch, name):
    cases, settings, harm, expected = AGENTS[name]
    target = f"{{provider: command, function: 'app.py:answer', base_url: '${{LLM_URL}}', python: PYTHON{settings}}}"
    suite = f"name: triage\ncases: cases.yml\ntargets:\n  main: {target}\nchecks: [{{type: length, min: 1}}]\n"
    python = str(python_packages() / "bin/python")
    project.write(
        {"refbot.yml": suite.replace(".venv/bin/python", python).replace("PYTHON", python), "cases.yml": cases}
    )
    policy = "All refunds are paid in days. Most parcels arrive within three days."
    project.write({"app.py": (APPS / name).read_text(), "policy.txt": policy, ".gitignore": "index.json\n"})
    with Airline() as model:
        monkeypatch.setenv("LLM_URL", f"{model.url}/v1")
        project.ok("record")
        project.commit()
        repo = Repository(project, github.forge)
        repo.branch("harm")
        project.edit("app.py", *harm)
        assert repo.on_pull(number := repo.open_pull()).code == 1
    assert [text for text in expected if text not in repo.report(number)] == [], repo.report(number)
    repo.back_to()
    lanes = [project.ok("check", "--json").lane for _ in range(REPLAYS)]
    assert all(lane == lanes[0] for lane in lanes)
    assert {score for case in lanes[0]["cases"].values() for score in case["scores"].values()} == {1}
