import json
import os
import re

import pytest
import yaml

from tests.support.model import said
from tests.support.project import Project

WORKFLOW = ".github/workflows/refbot.yml"


@pytest.fixture
def empty(tmp_path):
    return Project(tmp_path)


def step(project):
    return yaml.safe_load(project.read(WORKFLOW))["jobs"]["refbot"]["steps"][-2]


@pytest.mark.parametrize(("provider", "key"), [("openai", "OPENAI_API_KEY"), ("anthropic", "ANTHROPIC_API_KEY")])
def test_the_starter_is_valid_and_its_workflow_passes_the_key(empty, provider, key):
    assert "Next: `refbot run`" in empty.ok("init", "--provider", provider).text
    empty.ok("validate")
    assert step(empty)["env"] == {key: f"${{{{ secrets.{key} }}}}"}


@pytest.mark.parametrize(
    ("provider", "params"),
    [("openai", {"reasoning_effort": "none"}), ("openai-responses", {"reasoning": {"effort": "none"}})],
)
def test_the_default_model_is_asked_without_reasoning(empty, model, provider, params):
    model.answer = lambda _: "billing"
    empty.ok("init", "--provider", provider, "--base-url", "${LLM_URL}")
    empty.ok("run")
    assert model.requests[0].body.items() >= ({"model": "gpt-6-luna"} | params).items()


def test_the_starter_runs(empty, model):
    empty.git("init", "-b", "master")
    empty.ok("init", "--base-url", "${LLM_URL}", "--suite", "evals/refbot.yml", "--action", "acme/refbot@v1")
    model.answer = lambda _: "Billing"
    assert empty.ok("run", "--suite", "evals", "--json").lane["figures"][0]["counts"] == [2, 6]
    assert (step(empty)["uses"], "suite" in step(empty)["with"]) == ("acme/refbot@v1", False)
    assert "branches: [master]" in empty.read(WORKFLOW)


def test_init_overwrites_nothing(empty):
    mine = {"prompt.md": "Mine", "cases.csv": "Mine", WORKFLOW: "Mine"}
    empty.write(mine)
    empty.ok("init")
    empty.ok("validate")
    assert {name: empty.read(name) for name in mine} == mine
    assert empty.refbot("init").code == 64


def test_the_gate_has_no_schedule_for_github_to_disable(empty):
    empty.ok("init")
    nightly = yaml.safe_load(empty.read(".github/workflows/refbot-nightly.yml"))
    assert ("schedule" in empty.read(WORKFLOW), list(nightly[True])) == (False, ["schedule"])
    assert nightly["jobs"]["nightly"]["steps"][-2]["env"] == step(empty)["env"]


@pytest.mark.parametrize("host", ["localhost:11434", "127.0.0.1:8080", "[::1]"])
@pytest.mark.slow
def test_a_model_on_localhost_gets_a_workflow_without_the_container(empty, host):
    told = empty.ok("init", "--base-url", f"http://{host}/v1", "--action", "acme/refbot@v1", "--suite", "a/refbot.yml")
    assert "self-hosted" in told.text
    assert "- uses: acme/refbot/host@v1\n" in empty.read(WORKFLOW)


OWN_FILES = {
    "app/prompts.py": """TRIAGE_PROMPT = 'Sort {ticket} as {{"label": 1}}'\nSYSTEM_PROMPT = "Be kind."\n""",
    "evals/tickets.csv": "Our tickets\nTicket;Label\nA refund;Billing\nA parcel;Shipping\n",
    "evals/questions.jsonl": '{"question": "When?"}\n',
    "data/prices.csv": "item,price\nTea,2\n",
    "node_modules/other/prompt.md": "{{ ticket }}",
}


def at_a_terminal(project, typed, *flags):
    keyboard, terminal = os.openpty()
    os.write(keyboard, typed.encode())
    process = project.start("init", *flags, stdin=terminal, stdout=terminal, stderr=terminal, env={"CI": ""})
    assert process.wait(timeout=30) == 0
    shown = os.read(keyboard, 100_000).decode()
    os.close(terminal)
    os.close(keyboard)
    return shown


def test_init_offers_the_repositorys_own_files_before_its_sample(empty, model):
    empty.git("init")
    empty.write(OWN_FILES)
    shown = at_a_terminal(empty, "\n\n", "--base-url", "${LLM_URL}", "--action", "acme/refbot@v1")
    assert [line.strip() for line in shown.splitlines() if line.startswith("  ")][:3] == [
        "1. app/prompts.py:TRIAGE_PROMPT, with the cases in evals/tickets.csv",
        "2. app/prompts.py:SYSTEM_PROMPT, with the cases in evals/questions.jsonl",
        "3. a sample prompt, to replace later",
    ]
    model.answer = lambda _: "billing"
    assert empty.ok("run", "--json").lane["figures"][0]["value"] == 0.5
    assert 'Sort A refund as {"label": 1}' in map(said, model.requests)


@pytest.mark.parametrize(
    ("name", "prompt", "path"),
    [
        ("prompt.md", 'Answer like {"why": "a card", "team": "billing"}. {{ ticket }}', "$.team"),
        ("prompt.json", json.dumps([{"assistant": '{"team": "Billing"}'}, {"user": "{{ ticket }}"}]), "$.team"),
        ("prompt.json", json.dumps([{"role": "assistant", "content": "Billing"}, {"user": "{{ ticket }}"}]), None),
    ],
)
def test_the_first_check_reads_the_field_that_the_prompts_examples_answer_in(empty, model, name, prompt, path):
    empty.write({name: prompt, "tickets.csv": OWN_FILES["evals/tickets.csv"]})
    empty.ok("init", "--prompt", name, "--cases", "tickets.csv", "--base-url", "${LLM_URL}", "--model", "tiny")
    assert yaml.safe_load(empty.read("refbot.yml"))["checks"][0].get("path") == path
    empty.edit("refbot.yml", "# params", "params")
    model.answer = lambda _: '{"team": "billing"}'
    told = empty.ok("run").text
    assert ("answer 0.50" in told, "Next: every case fails `answer`" in told) == (bool(path), not path)
    assert model.requests[0].body["temperature"] == 0


def test_a_script_gets_the_sample_and_commands_that_work(empty, model):
    conversation = {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}
    others = {"chats.jsonl": json.dumps(conversation), "promptfooconfig.yaml": "prompts: [Hi]"}
    empty.write(OWN_FILES | others)
    model.answer = lambda _: "Hello"
    commands = [line.split()[1:] for line in empty.ok("init").out.splitlines() if line.startswith("  refbot init")]
    assert yaml.safe_load(empty.read("refbot.yml"))["name"] == "support"
    for number, command in enumerate(commands):
        empty.ok(*command, "--suite", f"{number}/refbot.yml", "--base-url", "${LLM_URL}")
        empty.ok("run", "--suite", number)
    sent = {" + ".join(message["content"] for message in request.body["messages"]) for request in model.requests}
    assert (len(commands), sent - {"Hi", "Be kind. + Hi", "Be kind. + When?"}) == (
        5,
        {f'Sort A {thing} as {{"label": 1}}' for thing in ("refund", "parcel")},
    )
    assert {"Be kind. + Hi", "Be kind. + When?"} <= sent


def test_files_that_do_not_fit_together_write_nothing(empty):
    empty.write(OWN_FILES)
    result = empty.refbot("init", "--prompt", "app/prompts.py:TRIAGE_PROMPT", "--cases", "data/prices.csv")
    assert (result.code, empty.has("refbot.yml")) == (64, False)
    assert "the prompt reads `ticket`" in result.text


def install_from(folder, monkeypatch, source):
    """Leave the record that pip keeps of where a package came from."""
    record = {"METADATA": "Name: refbot\nVersion: 1\n", "direct_url.json": json.dumps(source)}
    Project(folder / "refbot-1.dist-info").write(record)
    monkeypatch.syspath_prepend(folder)


@pytest.mark.parametrize(
    ("url", "commit", "uses"),
    [
        ("https://github.com/acme/refbot.git", "abc", "acme/refbot@abc"),
        ("ssh://git@github.com/acme/refbot", "abc", "acme/refbot@abc"),
        ("https://github.com/acme/refbot/releases/download/v0.2.0/refbot.whl", "", "acme/refbot@v0.2.0"),
        ("https://github.com/acme/refbot/archive/refs/tags/v1.tar.gz", "", "acme/refbot@v1"),
        ("https://git.example.test/tools/refbot", "abc", "tools/refbot@abc"),
        ("https://elsewhere.example.test/tools/refbot", "abc", "your-org/refbot@v0"),
    ],
)
def test_the_actions_address_is_where_refbot_came_from(empty, monkeypatch, url, commit, uses):
    empty.git("init")
    empty.git("remote", "add", "origin", "git@git.example.test:shop/app.git")
    install_from(empty.folder / "packages", monkeypatch, {"url": url, "vcs_info": {"commit_id": commit}})
    empty.ok("init")
    assert step(empty)["uses"] == uses


def test_an_install_from_a_clone_names_its_last_pushed_commit(empty, monkeypatch):
    upstream, clone = Project.with_suite(empty.folder / "upstream"), Project(empty.folder / "clone")
    clone.git("clone", upstream.folder, ".")
    clone.git("remote", "set-url", "origin", "https://name:password@github.com/acme/refbot.git")
    clone.commit("Not pushed")
    install_from(empty.folder / "packages", monkeypatch, {"url": clone.folder.as_uri(), "dir_info": {}})
    empty.ok("init", "--sample")
    assert step(empty)["uses"] == f"acme/refbot@{upstream.git('rev-parse', 'HEAD')}"


def test_init_asks_for_an_address_that_it_cannot_tell(empty, monkeypatch):
    install_from(empty.folder / "packages", monkeypatch, {"url": "file:///refbot.whl"})
    monkeypatch.setenv("PYTHONPATH", str(empty.folder / "packages"), prepend=os.pathsep)
    assert "Which repository holds refbot" in at_a_terminal(empty, "acme/refbot@v2\n", "--live", "auto")
    assert step(empty)["uses"] == "acme/refbot@v2"


def test_init_adds_a_missing_nightly_workflow_and_changes_nothing_else(empty):
    empty.ok("init")
    empty.append(WORKFLOW, "# ours\n")
    nightly = ".github/workflows/refbot-nightly.yml"
    written = empty.read(nightly)
    (empty.folder / nightly).unlink()
    assert empty.ok("init").out.count("Wrote ") == 1
    assert (empty.read(nightly), empty.read(WORKFLOW).endswith("# ours\n")) == (written, True)


def test_init_asks_when_to_pay_and_gives_the_size_of_a_run(empty):
    shown = at_a_terminal(empty, "2\n", "--action", "acme/refbot@v1")
    assert re.search(r"One run makes \d+ calls.* When should a pull request pay", shown)
    assert step(empty)["with"]["live"] == "on_request"


@pytest.mark.parametrize(
    ("lock_file", "command"),
    [
        ("uv.lock", "uv sync --locked"),
        ("requirements-dev.txt", "-r requirements-dev.txt"),
        ("package-lock.json", "npm ci"),
    ],
)
def test_own_tests_get_the_host_action_and_the_projects_install_steps(empty, lock_file, command):
    empty.git("init", "-q")
    files = {"evals/test_sort.py": "import openai", "tests/test_money.py": "", "src/app.py": "", "README.md": ""}
    empty.write(files | {lock_file: ""})
    empty.ok("init", "--tests", "pytest evals --junitxml={results}", "--action", "acme/refbot@v1")
    workflow = empty.read(WORKFLOW)
    assert workflow.index(command) < workflow.index("acme/refbot/host@v1") < workflow.index("secrets.OPENAI_API_KEY")
    assert ("src/**" in empty.read("refbot.yml"), "README" in empty.read("refbot.yml")) == (True, False)


APPS = {
    "shop/bot.py": """import json, os, urllib.request
def answer(message):
    body = json.dumps({"messages": [{"role": "user", "content": message}]}).encode()
    return json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))["model"]
""",
    "bot.mjs": """export async function reply(content) {
  const body = JSON.stringify({ messages: [{ role: "user", content }] });
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
  return (await response.json()).model;
}
""",
}


@pytest.mark.parametrize("file", ["shop/bot.py", pytest.param("bot.mjs", marks=pytest.mark.real)])
@pytest.mark.slow
def test_init_writes_an_adapter_for_an_app_and_proves_it(empty, model, file):
    model.answer = lambda _: "Hello"
    empty.write({file: APPS[file]})
    assert "the app answered: tiny-1" in empty.ok("init", "--app", file, "--base-url", f"{model.url}/v1").text
    assert "/host@" in empty.read(WORKFLOW)
    assert "its model call reaches refbot" in empty.ok("init", "--app", file, "--suite", "second.yml").text
