import json

import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from tests.support.model import Calls
from tests.support.project import RECORDINGS, cases
from tests.support.sdk import conforms
from tests.support.server import Response

SDK_TYPES = {
    "openai": CompletionCreateParamsNonStreaming,
    "openai-responses": ResponseCreateParamsNonStreaming,
    "anthropic": MessageCreateParamsNonStreaming,
}
AGENT = """\
- message: Where is it?
  expected: x
  history:
    - user: Look up order 7
    - {role: assistant, tool_calls: [{id: c1, name: track, arguments: {order: 7}}]}
    - {role: tool, tool_call_id: c1, content: shipped}
"""


def recorded(project):
    return json.loads(project.read(RECORDINGS).split("\n")[1])


@pytest.mark.parametrize("provider", SDK_TYPES)
def test_one_suite_makes_requests_that_fit_each_sdk_and_replies_of_one_shape(project, model, provider):
    project.write({"cases.yml": AGENT, "system.md": "Be brief."})
    project.edit(
        "refbot.yml", "cases.csv", "cases.yml\nsystem: system.md\ntools: [{name: track, description: Finds it}]"
    )
    project.edit("refbot.yml", "provider: openai", f"provider: {provider}")
    model.answer = lambda _: Calls([("track", {"order": 7})])
    project.ok("record")
    body = model.requests[0].body
    assert conforms(body, SDK_TYPES[provider])
    assert not conforms(body | {"tools": [{"nam": "track"}]}, SDK_TYPES[provider])
    assert ("temperature" in body, body.get("store")) == (False, False if provider == "openai-responses" else None)
    assert recorded(project)["reply"] == {
        "tool_calls": [{"name": "track", "arguments": '{"order": 7}'}],
        "finish": "tool_calls",
        "model": "tiny-1",
        "usage": {"input": 100, "output": 10},
    }


def test_keys_headers_and_queries_come_from_the_environment(project, model):
    project.set_target('api_key_env: LLM_KEY, headers: {api-key: "${AZURE}"}, query: {api-version: 2024-10-21}')
    project.ok("run", env={"LLM_KEY": "first-secret\n", "AZURE": "second-secret"})
    request = model.requests[0]
    assert (request.headers["authorization"], request.headers["api-key"]) == ("Bearer first-secret", "second-secret")
    assert request.query == {"api-version": "2024-10-21"}


def test_a_login_in_the_address_is_sent_and_a_proxy_in_the_environment_is_used(project, model):
    unresolvable = "http://user:pass@provider.invalid/v1"
    project.ok("run", env={"LLM_URL": unresolvable, "http_proxy": model.url, "no_proxy": ""})
    assert (model.requests[0].headers["host"], model.requests[0].headers["authorization"]) == (
        "provider.invalid",
        "Basic dXNlcjpwYXNz",
    )


def test_a_suite_may_not_read_the_actions_token(project, model):
    project.set_target("api_key_env: INPUT_GITHUB_TOKEN")
    assert "belongs to GitHub's runner" in project.refbot("run", env={"INPUT_GITHUB_TOKEN": "x" * 20}).text
    assert model.calls == 0


def test_cost_comes_from_the_price_list_or_the_suite_and_is_otherwise_unknown(project, model):
    def cost():
        return project.ok("run", "--json").lane["spend"]["cost"]

    assert cost() is None
    assert "cost unknown" in project.ok("run").text
    model.version = "gpt-4o-mini-2024-07-18"
    assert cost() == pytest.approx(12 * (100 * 0.15 + 10 * 0.6) / 1e6)
    project.set_target("price: {input: 1, output: 2}")
    assert cost() == pytest.approx(12 * 120 / 1e6)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "<html>",
        [],
        {"choices": []},
        {"choices": [{"message": {"content": 7}}]},
        {"error": {"message": "x"}},
        {"choices": [{"message": {"content": None}, "finish_reason": "length"}]},
    ],
    ids=str,
)
def test_a_200_with_no_answer_is_an_error_and_no_score(project, model, body):
    model.answer = lambda _: Response(body)
    assert project.refbot("run", "--json").lane["counts"]["could not judge"] == 12


@pytest.mark.real
def test_real_reply_bodies_read_as_they_say(project, model, shared):
    project.write({"cases.csv": cases(1, 0)})
    suite = project.read("refbot.yml")
    for line in (shared / "data/provider-replies.jsonl").read_text().splitlines():
        row = json.loads(line)
        project.write({"refbot.yml": suite.replace("provider: openai", f"retry_for: 0, provider: {row['provider']}")})
        model.answer = lambda _, row=row: Response(row["body"], row["status"])
        result = project.refbot("record", "--all")
        assert result.code == (0 if row["says"] else 2), (row["host"], result.text)
        if row["says"]:
            reply = recorded(project)["reply"]
            items = row["body"].get("output", [])
            asides = [part["text"] for item in items if item.get("phase") == "commentary" for part in item["content"]]
            answer = [text for text in row["says"]["text_parts"] if text not in asides]
            assert reply.get("text", "") == "".join(answer), row["host"]
            calls = [call["name"] for call in reply.get("tool_calls", [])]
            assert calls == row["says"]["tools"], row["host"]
