import pytest
import yaml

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
