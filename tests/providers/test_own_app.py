import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.model import Calls, sorts
from tests.support.project import RECORDINGS, cases
from tests.support.server import Response

ANTHROPIC = """\
import json, sys
import anthropic

message = json.load(sys.stdin)["message"]
ask = {"model": "claude-x", "max_tokens": 9, "system": "Money back is a refund."}
with anthropic.Anthropic().messages.stream(**ask, messages=[{"role": "user", "content": message}]) as stream:
    print("".join(stream.text_stream))
"""
SHELL = """\
message=$(sed 's/.*"message":"\\([^"]*\\)".*/\\1/')
curl -sS "$OPENAI_BASE_URL/chat/completions" -H "authorization: Bearer $OPENAI_API_KEY" -d '{"model": "m", "messages": [
  {"role": "system", "content": "Money back is a refund."}, {"role": "user", "content": "'"$message"'"}]}' |
  sed 's/.*"content": "\\({[^}]*}\\)".*/\\1/; s/\\\\//g'
"""
PLAIN = """\
import json, os, sys, time, urllib.request
case = json.load(sys.stdin)
def post(path, **body):
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), {"x-own": "h"})
    return urllib.request.urlopen(request).read().decode()
def chat(*texts, **more):
    return post("/chat/completions", model="m", messages=[{"role": "user", "content": t} for t in texts], **more)
def text(body):
    return json.loads(body)["choices"][0]["message"]["content"]
"""


def app(project, name, source, run, settings="", size=(1, 1)):
    project.write({name: source, "cases.csv": cases(*size)})
    project.drop_lines("refbot.yml", "prompt:")
    project.edit("refbot.yml", "provider: openai", f"provider: command, run: {json.dumps(run)}{settings}")


def plain(project, source, settings="", size=(1, 1)):
    app(project, "app.py", PLAIN + source, [sys.executable, "-S", "app.py"], settings, size)


@pytest.mark.parametrize(
    ("name", "source", "program", "bug"),
    [
        pytest.param(
            "app.py",
            ANTHROPIC,
            sys.executable,
            ("text_stream))", "text_stream).replace('refund', 'x'))"),
            marks=pytest.mark.real,
            id="anthropic",
        ),
        pytest.param("app.sh", SHELL, "sh", ("//g'", "//g; s/refund/x/'"), id="shell"),
    ],
)
def test_the_apps_own_code_runs_in_lane_a_and_only_the_model_is_replayed(project, model, name, source, program, bug):
    if program == "sh" and not shutil.which("curl"):
        pytest.skip("curl is not installed")
    app(project, name, source, [program, name], ", upstream: anthropic" * (program != "sh"))
    project.promoted(3)
    project.commit()
    calls, offline = model.calls, {"LLM_URL": ""}
    assert project.ok("check", "--json", env=offline).json["verdict"] == "unchanged"

    project.edit(name, *bug)
    broken = project.refbot("check", "--base", "main", env=offline)
    assert (broken.code, "1 case broke (`refund-1`)" in broken.text) == (1, True)

    project.write({name: source.replace("Money back is a refund.", "All is delivery.")})
    edited = project.refbot("check", "--base", "main", env=offline)
    assert (edited.code, "- Money back is a refund." in edited.out, "+ All is delivery." in edited.out) == (
        2,
        True,
        True,
    )
    assert model.calls == calls


def test_tool_loops_embeddings_and_streams_are_recorded_with_the_real_key_added_and_no_header_kept(project, model):
    source = 'post("/embeddings", input="x")\nchat("plan")\n'
    source += 'chat("about a x", stream=True)\nprint(text(chat(case["message"])))'
    plain(project, source, ", api_key_env: LLM_KEY, price: {input: 1, output: 0}")
    project.edit("refbot.yml", "contracts:\n", "contracts:\n  - {type: tool_called, tool: track}\n")
    model.answer = lambda text: Calls([("track", {})]) if text == "plan" else sorts(text)
    project.ok("record", env={"LLM_KEY": "the-real-key"})
    assert {(r.headers["authorization"], r.headers.get("x-own")) for r in model.requests} == {
        ("Bearer the-real-key", None)
    }
    assert not any(word in project.read(RECORDINGS).lower() for word in ("x-own", "authorization", "real-key"))
    lane = project.ok("check", "--json").lane
    assert (lane["spend"]["calls"], lane["spend"]["usage"]["input"], lane["answered_by"]) == (
        8,
        406,
        ["embedder", "tiny-1"],
    )


@pytest.mark.parametrize(
    ("changing", "setting"),
    [
        ("time.time_ns()", r"ignore: ['\d{9,}(?:\.\d+)?']"),
        ("time.strftime('%Y-%m-%d')", r"ignore: ['\d{4}-\d\d-\d\d']"),
        ("__import__('datetime').datetime.now()", r"ignore: ['\d{4}-\d\d-\d\d[T ][\d:.]+']"),
        ("os.urandom(6).hex().translate(str.maketrans('0123456789', 'ghijklmnop')) + 'z'", "replay: false"),
    ],
    ids=["time", "date", "date and time", "random"],
)
@pytest.mark.slow
def test_an_app_that_cannot_be_replayed_is_told_so_before_any_call(project, model, changing, setting):
    plain(project, f"print(text(chat('at ' + str({changing}), case['message'])))", size=(3, 3))
    for command in ("check", "record"):
        result = project.refbot(command)
        assert (result.code, setting in result.text, model.calls) == (2, True, 0)
    project.set_target(setting)
    project.ok("record")
    project.ok("check")


@pytest.mark.slow
def test_a_later_request_that_changes_stops_seven_runs_after_three_cases_and_the_bot_goes_on_once_it_is_fixed(
    repo, model
):
    project, setting = repo.project, r"ignore: ['\d\d?:\d\d(?::[\d.]+)?']"
    plain(project, "chat(case['message'])\nprint(text(chat(time.strftime('%H:%M:%S'), case['message'])))", size=(5, 5))
    assert setting in project.refbot("run", "--runs", 7).text
    assert model.calls == 3 * 2
    assert [setting in project.refbot(command).text for command in ("status", "promote", "record")] == [True] * 3
    repo.push()
    assert (repo.event("workflow_dispatch").code, repo.promotions()) == (2, [])
    project.set_target(setting)
    repo.push()
    repo.event("workflow_dispatch")
    assert repo.on_pull(repo.promotions()[0]["number"]).code == 0


def test_a_miss_is_outdated_even_if_the_app_swallows_the_error(project):
    plain(project, 'try:\n    chat("x")\nexcept OSError:\n    print(json.dumps({"label": case["expected"]}))')
    assert project.refbot("check", "--json").findings() == {"outdated"}


@pytest.mark.slow
def test_a_worse_app_cannot_hide_behind_edited_expectations(project):
    plain(project, 'print(text(chat("Sort this", case["message"])))')
    project.promoted(3)
    project.commit()
    project.edit("app.py", "Sort this", "All is delivery")
    project.edit("cases.csv", ",refund,\n", ",delivery,\n")
    assert project.recorded_gate().findings() == {"hidden"}


def test_watched_files_are_frozen_and_diffed(project):
    plain(project, 'print(text(chat(case["message"])))')
    project.write({"notes/a.txt": "Open at nine."})
    project.append("refbot.yml", "watch: notes/*.txt\n")
    project.promoted(3)
    project.write({"notes/a.txt": "Open at ten."})
    assert "+ Open at ten." in project.ok("check").out


def test_the_command_inherits_no_token_and_no_key(project):
    plain(
        project,
        'open("seen", "w").write(json.dumps(dict(os.environ)))\nprint(text(chat(case["message"])))',
        size=(1, 0),
    )
    secrets = {
        "GITHUB_TOKEN": "token-one",
        "INPUT_GITHUB_TOKEN": "token-two",
        "COPY": "x token-two",
        "OPENAI_API_KEY": "the-real-key",
    }
    project.ok("run", env=secrets | {"OWN_SETTING": "kept"})
    assert [word for word in ("token-one", "token-two", "the-real-key", "kept") if word in project.read("seen")] == [
        "kept"
    ]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("time.sleep(99)", "did not finish within its timeout of 2 s"),
        ("sys.exit('no database')", "exited with status 1. Its standard error ends: no database"),
        ("while True: print('x' * 9999)", "wrote more than the limit of 1 MB"),
    ],
)
@pytest.mark.slow
def test_a_command_that_misbehaves_costs_its_own_case_and_leaves_no_process(project, fault, message):
    child = 'import subprocess\n    open("child", "w").write(str(subprocess.Popen(["sleep", "99"]).pid))'
    plain(
        project,
        f'if case["expected"] == "refund":\n    {child}\n    {fault}\nprint(text(chat(case["message"])))',
        ", timeout: 2",
    )
    found = project.refbot("run", "--json").lane["cases"]
    assert (message in found["refund-1"]["error"], found["delivery-1"]["scores"]) == (True, {"label": 1})
    assert _state(project.read("child")) in ("", "Z")


def _state(pid):
    if not Path("/proc/self/stat").exists():
        pytest.skip("this system has no /proc to look for the process in")
    file = Path("/proc", pid, "stat")
    return file.read_text().split()[2] if file.exists() else ""


def test_in_the_container_a_missing_program_or_module_points_to_the_host_action(project):
    plain(project, "import no_such_module")
    assert "use the host action" in project.refbot("check", env={"REFBOT_CONTAINER": "1"}).text
    project.edit("refbot.yml", sys.executable, "no-such-program")
    assert "use the host action" in project.refbot("check", env={"REFBOT_CONTAINER": "1"}).text


def test_an_http_target_is_recorded_at_its_own_boundary(project, model):
    project.drop_lines("refbot.yml", "prompt:")
    settings = 'provider: http, url: "${LLM_URL}/sort", body: {q: "{{ message }}"}, answer: $.result'
    settings += ', headers: {x-key: "${KEY}"}'
    project.edit("refbot.yml", 'provider: openai, model: tiny, base_url: "${LLM_URL}"', settings)
    model.answer = lambda text: Response({"result": json.loads(sorts(text))})
    project.ok("record", "--concurrency", 1, env={"KEY": "service-key"})
    first = model.requests[0]
    assert (first.path, first.body, first.headers["x-key"]) == (
        "/v1/sort",
        {"q": "Question 1 about a refund"},
        "service-key",
    )
    assert (project.ok("check", "--json").lane["figures"][0]["value"], model.calls) == (1, 12)


@pytest.mark.slow
def test_without_replay_an_apps_answers_are_stored_under_its_files(project, model):
    source = "print(text(chat(str(time.time()), open('rule.txt').read(), case['message'])))"
    project.write({"rule.txt": "Sort it."})
    plain(project, source, ", replay: false", size=(4, 4))
    project.ok("record")
    project.commit()
    project.git("switch", "-c", "change")
    assert (project.gate().code, model.calls, '"raw"' in project.read(RECORDINGS)) == (0, 8, False)
    project.write({"rule.txt": "All is delivery."})
    assert (project.gate().code, model.calls) == (2, 8)
    assert project.recorded_gate().lane["broke"] == [f"refund-{number}" for number in range(1, 5)]
