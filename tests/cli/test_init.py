import json

import pytest
import yaml

from tests.support.model import said
from tests.support.project import Project

WORKFLOW = ".github/workflows/refbot.yml"
PROMPTFOO = """\
description: Shop helper
prompts:
  - "Answer in {{language}}: {{question}}"
  - file://chat.json
  - file://make.py:prompt
providers:
  - id: openai:chat:gpt-4o-mini
    config: {temperature: 0.20, apiBaseUrl: "{{ env.LLM_URL }}", apiKey: typed-in-key, organization: x}
  - bedrock:some-model
defaultTest:
  vars: {language: French}
  assert:
    - {type: not-icontains, value: SORRY}
    - {type: javascript, value: output.length > 1}
tests:
  - description: Opening hours
    vars: {question: "When?", language: [French, German]}
    assert:
      - {type: contains-any, value: [nine, "9.00"]}
      - {type: starts-with, value: At}
      - {type: llm-rubric, value: It is polite}
      - {type: similar, value: At nine}
  - file://tests.csv
outputPath: out.json
"""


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


def test_the_starter_runs(empty, model):
    empty.git("init", "-b", "master")
    empty.ok("init", "--base-url", "${LLM_URL}", "--suite", "evals/refbot.yml", "--action", "acme/refbot@v1")
    model.answer = lambda _: "Billing"
    assert empty.ok("run", "--suite", "evals", "--json").lane["figures"][0]["counts"] == [2, 6]
    assert (step(empty)["uses"], step(empty)["with"]["suite"]) == ("acme/refbot@v1", "evals/refbot.yml")
    assert "branches: [master]" in empty.read(WORKFLOW)


def test_init_overwrites_nothing(empty):
    mine = {"prompt.md": "Mine", "cases.csv": "Mine", WORKFLOW: "Mine"}
    empty.write(mine)
    empty.ok("init")
    empty.ok("validate")
    assert {name: empty.read(name) for name in mine} == mine
    assert empty.refbot("init").code == 64


def test_a_promptfoo_configuration_is_carried_over_and_the_rest_is_named(empty, model):
    table = "question,__expected,__expected2\nWhere?,At nine,\nWhy?,icontains: NINE,is-json\n"
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{question}}"}]
    empty.write({"promptfooconfig.yaml": PROMPTFOO, "tests.csv": table, "chat.json": json.dumps(chat)})
    told = empty.ok("init", "--from", "promptfooconfig.yaml").text
    for name in (
        "make.py:prompt",
        "bedrock:some-model",
        "apiKey",
        "organization",
        "javascript",
        "similar",
        "outputPath",
    ):
        assert f"`{name}`" in told
    assert "typed-in-key" not in empty.read("refbot.yml") + empty.read("cases.yml")
    assert step(empty)["with"]["suite"] == "refbot.yml, refbot-2.yml"

    model.answer = lambda text: '{"verdict": "pass"}' if text.startswith("You grade") else "At nine"
    found = empty.ok("run", "--json").lane["cases"]
    scores = {case: list(result["scores"].values()) for case, result in found.items()}
    assert scores == {"opening-hours": [1] * 4, "opening-hours-2": [1] * 4, "test-2": [1, 1], "test-3": [1, 1, 0]}
    assert "Answer in German: When?" in map(said, model.requests)
    assert model.requests[0].body["temperature"] == 0.2
    empty.ok("validate", "--suite", "refbot-2.yml")


@pytest.mark.parametrize(
    "content", ["[]", "prompts: [file://make.js]", "prompts: [a]\ntests: [{vars: 7}]", "prompts: [file://gone.txt]"]
)
def test_a_configuration_that_cannot_be_carried_writes_nothing(empty, content):
    empty.write({"p.yaml": content})
    assert empty.refbot("init", "--from", "p.yaml").code == 64
    assert [path.name for path in empty.folder.iterdir()] == ["p.yaml"]


def test_the_gate_has_no_schedule_for_github_to_disable(empty):
    empty.ok("init")
    nightly = yaml.safe_load(empty.read(".github/workflows/refbot-nightly.yml"))
    assert ("schedule" in empty.read(WORKFLOW), list(nightly[True])) == (False, ["schedule"])
    assert nightly["jobs"]["nightly"]["steps"][-2]["env"] == step(empty)["env"]


@pytest.mark.parametrize("host", ["localhost:11434", "127.0.0.1:8080", "[::1]"])
def test_a_model_on_localhost_gets_a_workflow_without_the_container(empty, host):
    told = empty.ok("init", "--base-url", f"http://{host}/v1", "--action", "acme/refbot@v1", "--suite", "a/refbot.yml")
    assert "self-hosted" in told.text
    assert "pipx install git+https://github.com/acme/refbot@v1\n" in empty.read(WORKFLOW)
    assert (step(empty)["run"], step(empty)["env"]["INPUT_SUITE"]) == ("refbot ci", "a/refbot.yml")
