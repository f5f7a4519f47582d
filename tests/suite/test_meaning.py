"""The `meaning` check, with a server that embeds a few known texts."""

import json

import pytest

from tests.support.project import RECORDINGS, Project
from tests.support.server import Response, Server

VECTORS = {"Money back": [2, 0], "A refund": [4, 3], "The weather": [0, 1], "We keep it": [-1, 0]}
SUITE = """\
name: triage
prompt: prompt.md
cases: cases.csv
targets:
  main: {provider: openai, model: tiny, base_url: "${LLM_URL}", price: {input: 0, output: 0}}
checks:
  - type: meaning
    value: "{{ expected }}"
    target: {provider: openai, model: embedder, base_url: "${EMBEDDER_URL}", price: {input: 1000, output: 0}}
"""


class Embedder(Server):
    def respond(self, request):
        assert request.path == "/v1/embeddings"
        data = [{"embedding": self.vector(text)} for text in request.body["input"]]
        return Response({"model": "embedder-1", "data": data, "usage": {"prompt_tokens": 20}})

    def vector(self, text):
        return VECTORS[text] + [0] * 1534


@pytest.fixture
def embedder(monkeypatch):
    with Embedder() as server:
        monkeypatch.setenv("EMBEDDER_URL", f"{server.url}/v1")
        yield server


@pytest.fixture
def project(tmp_path, model, embedder):
    model.answer = lambda text: text.removeprefix("Say:").replace("nothing", "")
    rows = "near,A refund,Money back\nfar,The weather,Money back\nopposite,We keep it,Money back\n"
    rows += "empty,nothing,Money back\n"
    project = Project(tmp_path)
    project.write({"refbot.yml": SUITE, "prompt.md": "Say: {{ reply }}", "cases.csv": "id,reply,expected\n" + rows})
    return project


def scores(result):
    return {name: case["scores"]["meaning"] for name, case in result.lane["cases"].items()}


def test_the_cosine_is_recorded_without_vectors_and_replayed_offline(project, embedder):
    project.ok("record")
    assert len(embedder.requests) == 3
    assert len(project.read(RECORDINGS)) < 2500
    replay = project.ok("check", "--json")
    assert scores(replay) == {"near": 0.8, "far": 0, "opposite": 0, "empty": 0}
    project.edit("cases.csv", "A refund,Money back", "A refund,The weather")
    assert "record" in project.refbot("check", "--json").lane["cases"]["near"]["error"]
    assert len(embedder.requests) == 3


def test_embeddings_count_in_the_estimate_the_cost_and_the_limits(project, embedder):
    assert project.ok("run", "--json").lane["spend"]["cost"] == 0.06
    project.ok("record")
    assert "8 calls at about $0." in project.ok("run", "--dry-run").text
    project.append("refbot.yml", "max_calls: 5\n")
    assert "stopped at max_calls" in project.refbot("run").text


def test_a_field_is_compared_and_a_reply_without_it_fails_even_when_negated(project, model, embedder):
    project.append("refbot.yml", "    path: $.answer\n    negate: true\n")
    model.answer = lambda text: json.dumps({"answer": "A refund"} if "refund" in text else {})
    assert scores(project.refbot("run", "--json")) == {"near": 0.2, "far": 0, "opposite": 0, "empty": 0}
    assert [request.body["input"] for request in embedder.requests] == [["Money back", "A refund"]]


@pytest.mark.parametrize("vector", [lambda _: [0, 0], lambda text: [1] * len(text), lambda _: "AAAA"])
def test_embeddings_that_cannot_be_compared_are_an_error(project, embedder, vector):
    embedder.vector = vector
    result = project.refbot("run", "--json")
    assert result.code == 2
    assert "two" in result.lane["cases"]["near"]["error"]
