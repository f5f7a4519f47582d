import sys

import pytest

from tests.support.model import FakeModel, sorts
from tests.support.server import Response

ISSUE = """\
import pathlib
issued = pathlib.Path(__file__).with_name("issued")
issued.write_text((issued.read_text() if issued.exists() else "") + "x")
print(f"short-lived-token-{len(issued.read_text())}")
"""


@pytest.fixture
def issued(tmp_path):
    """Returns how many tokens the command has printed."""
    (tmp_path / "issue.py").write_text(ISSUE)
    return lambda: len((tmp_path / "issued").read_text()) if (tmp_path / "issued").exists() else 0


@pytest.fixture
def command(tmp_path):
    return f"api_key_command: [{sys.executable}, {tmp_path / 'issue.py'}]"


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_run_outlives_three_tokens_and_leaks_none(project, model, issued, command, provider):
    respond, answered = model.respond, []

    def with_expiry(request):
        token = request.headers["authorization"].removeprefix("Bearer ")
        if token != f"short-lived-token-{1 + min(3, len(answered) // 12)}" or "x-api-key" in request.headers:
            return Response({"error": f"{token} has expired"}, 401)
        answered.append(token)
        return respond(request)

    model.respond, model.answer = with_expiry, lambda text: sorts(text)[:-1] + f', "seen": "{answered[-1]}"}}'
    project.edit("refbot.yml", "provider: openai", f"provider: {provider}, {command}")
    result = project.ok("run", "--runs", 4, "--verbose")
    project.ok("promote")
    stored = "".join(file.read_text() for file in project.folder.glob(".refbot/**/*.json*"))
    assert (issued() in (4, 5), "short-lived-token" in stored + result.text, "[redacted]" in stored) == (
        True,
        False,
        True,
    )


def test_a_token_is_renewed_before_it_ends(project, model, issued, command, clock):
    model.answer = lambda text: (clock.shift(50), sorts(text))[1]
    project.set_target(command)
    project.ok("run", "--concurrency", 1)
    assert (issued(), model.calls) == (3, 12)


def test_a_fresh_token_that_is_refused_stops_the_run(project, model, issued, command):
    model.answer = lambda _: Response({"error": "no"}, 401)
    project.set_target(command)
    result = project.refbot("run")
    assert (result.code, issued(), "the key was refused; check api_key_command" in result.text) == (2, 2, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [("[sh, -c, 'echo log in >&2; exit 3']", "exited with status 3: log in"), ("[echo, two words]", "one token")],
)
def test_a_command_that_gives_no_token_is_named(project, model, words, message):
    project.set_target(f"api_key_command: {words}")
    result = project.refbot("run")
    assert (result.code, message in result.text, model.calls) == (2, True, 0)


@pytest.mark.slow
def test_a_pull_request_runs_no_new_command_and_sends_its_token_nowhere_new(active, issued, command):
    active.branch("edit")
    active.project.set_target(command)
    number = active.open_pull()
    assert (active.on_pull(number).code, issued()) == (2, 0)
    active.say(number, f"/refbot run {active.tip('edit')}")
    assert active.on_pull(number).code == 0
    active.merge(number)
    with FakeModel() as elsewhere:
        active.branch("moved")
        active.project.edit("refbot.yml", "${LLM_URL}", elsewhere.url)
        assert (active.on_pull(active.open_pull()).code, elsewhere.requests) == (2, [])
