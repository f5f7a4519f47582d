"""Streams, redirects and errors as the providers really send them."""

import json
import socket

import pytest

from tests.support.model import FakeModel, sorts
from tests.support.project import RECORDINGS, cases
from tests.support.server import Response

APP = """\
import json, os, urllib.request
def answer(case):
    body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}).encode()
    return urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "PATH", body).read().decode()
"""


@pytest.fixture
def streaming(project, model):
    """Makes the target an app that answers with the stream that it got, and has the provider send these streams."""

    def set_up(path, *streams, check="{type: regex, pattern: .}"):
        target = '{provider: command, function: "app.py:answer", base_url: "${LLM_URL}", price: {input: 1, output: 1}}'
        suite = f"name: triage\ncases: [{{id: a, text: a}}]\ntargets: {{main: {target}}}\nchecks: [{check}]\n"
        project.write({"refbot.yml": suite, "app.py": APP.replace("PATH", path)})
        bodies = ["".join(f"data: {json.dumps(event)}\n\n" for event in events) for events in streams]
        model.answer = lambda _: Response(
            bodies[min(model.calls, len(bodies)) - 1], 200, {"content-type": "text/event-stream"}
        )
        return project

    return set_up


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


ANTHROPIC = [
    {"type": "message_start", "message": {}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Your refund is"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
]


@pytest.mark.parametrize(
    ("path", "events"),
    [
        ("/chat/completions", [delta(content="Your refund is")]),
        ("/messages", ANTHROPIC[:2]),
        ("/responses", [{"type": "response.created", "response": {"output": []}}]),
    ],
)
def test_a_stream_that_breaks_off_is_not_judged(streaming, path, events):
    result = streaming(path, events).refbot("run")
    assert (result.code, "the stream ended before the reply was finished" in result.text) == (2, True)


def test_two_calls_at_one_index_stay_two(streaming):
    def call(name):
        return delta(tool_calls=[{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}}])

    check = "{type: tools_called, tools: [find_order, refund_order], only: true}"
    project = streaming(
        "/chat/completions", [call("find_order"), call("refund_order"), delta("tool_calls")], check=check
    )
    assert project.ok("run", "--json").lane["figures"][0]["value"] == 1


def test_an_overload_inside_a_stream_is_tried_again(streaming, model):
    overloaded = [ANTHROPIC[0], {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]
    streaming("/messages", overloaded, ANTHROPIC).ok("run")
    assert model.calls == 2


def test_a_chat_streams_tokens_are_counted_without_the_app_seeing_them(streaming, model):
    events = [delta("stop", content="Hi"), {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}]
    project = streaming("/chat/completions", events, check="{type: contains, value: usage, negate: true}")
    lane = project.ok("run", "--json", "--max-cost", 1).lane
    assert (lane["figures"][0]["value"], lane["spend"]["cost"]) == (1, 0.00001)
    assert model.requests[0].body["stream_options"] == {"include_usage": True}


def test_a_server_that_refuses_stream_options_is_asked_without_them(streaming, model):
    project, answer = streaming("/chat/completions", [delta("stop", content="Hi")]), model.answer
    refusal = Response({"error": "stream_options is not permitted"}, 422)
    model.answer = lambda text: refusal if "stream_options" in model.requests[-1].body else answer(text)
    project.ok("run")


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("anthropic", {"content": [], "usage": {"cache_creation_input_tokens": 10**5}}),
        ("openai", {"choices": [{"message": {}}], "usage": {"prompt_tokens": 10**5, "prompt_tokens_details": {}}}),
    ],
)
def test_a_write_to_the_cache_has_its_own_price(project, model, provider, body):
    name = {"openai": "gpt-6-luna", "anthropic": "claude-haiku-4-5"}[provider]
    project.edit("refbot.yml", "openai, model: tiny", f"{provider}, model: {name}")
    project.write({"cases.csv": cases(1, 0)})
    costs = []
    for is_written in (False, True):
        usage = {"input_tokens": 10**5} if provider == "anthropic" and not is_written else body["usage"]
        details = {"prompt_tokens_details": {"cache_write_tokens": 10**5 * is_written}}
        model.answer = lambda _, usage=usage | details: Response(body | {"usage": usage})
        costs.append(project.refbot("run", "--json").lane["spend"]["cost"])
    assert costs[1] == pytest.approx(1.25 * costs[0])


def test_geminis_400_for_a_wrong_key_stops_the_run(project, model):
    model.answer = lambda _: Response([{"error": {"message": "No", "details": [{"reason": "API_KEY_INVALID"}]}}], 400)
    result = project.refbot("record", "--concurrency", 1)
    assert ("the key was refused" in result.text, model.calls, project.has(RECORDINGS)) == (True, 1, False)


@pytest.mark.parametrize(("status", "header", "calls", "code"), [(400, "true", 2, 0), (500, "false", 1, 2)])
def test_the_providers_advice_on_retries_is_taken(project, model, status, header, calls, code):
    project.write({"cases.csv": cases(1, 0)})
    model.answer = lambda text: Response({}, status, {"x-should-retry": header}) if model.calls == 1 else sorts(text)
    assert (project.refbot("run").code, model.calls) == (code, calls)


def test_a_redirect_is_followed_only_within_the_origin(project, model):
    respond, to = model.respond, "/v2/chat/completions"
    model.respond = lambda request: respond(request) if "v2" in request.path else Response("", 308, {"location": to})
    project.ok("run")
    with FakeModel() as elsewhere:
        to = elsewhere.url + to
        assert ("redirects to another host" in project.refbot("run").text, elsewhere.requests) == (True, [])


def test_a_silent_connection_is_kept_alive(project, monkeypatch):
    options, set_option = [], socket.socket.setsockopt
    monkeypatch.setattr(
        socket.socket, "setsockopt", lambda own, *given: (options.append(given), set_option(own, *given))
    )
    project.ok("run")
    assert (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1) in options


def test_no_proxy_may_name_a_range(project, model, monkeypatch):
    connect = socket.create_connection
    with FakeModel() as proxy:  # The private address is only a name here, and stands for the fake model.
        monkeypatch.setattr(socket, "create_connection", lambda to, *a, **k: connect(("127.0.0.1", to[1]), *a, **k))
        url = model.url.replace("127.0.0.1", "10.1.2.3")
        names = {"http_proxy": proxy.url, "no_proxy": "10.0.0.0/8", "NO_PROXY": "10.0.0.0/8"}
        project.ok("run", env=names | {"LLM_URL": f"{url}/v1"})
    assert (proxy.calls, model.calls) == (0, 12)
