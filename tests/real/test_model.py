"""The providers and the noise rule on a real model."""

import json
import shutil

import pytest

from tests.support.project import RECORDINGS, ROOT, Project, cases

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    ("provider", "limit"),
    [("openai", "max_tokens"), ("openai-responses", "max_output_tokens"), ("anthropic", "max_tokens")],
)
def test_each_provider_gets_an_answer(tmp_path, real_model, provider, limit):
    project = Project.with_suite(tmp_path)
    project.write({"cases.csv": cases(1, 0)})
    project.edit(
        "refbot.yml", "provider: openai, model: tiny", f"provider: {provider}, model: smol, params: {{{limit}: 12}}"
    )
    project.ok("record")
    reply = json.loads(project.read(RECORDINGS).split("\n")[1])["reply"]
    assert reply["text"].strip()
    assert (reply["model"], reply["usage"]["input"] > 10, 0 < reply["usage"]["output"] <= 12) == ("smol", True, True)
    assert reply["finish"] in ("stop", "length")


def test_the_examples_worse_prompt_is_caught_live(tmp_path, real_model):
    shutil.copytree(ROOT / "examples/triage", tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "demo/worse-prompt.yml", tmp_path / "prompt.yml")
    refunds = [f"--case=refund-{number:02}" for number in range(1, 11)]  # The edit harms these.
    result = Project(tmp_path).refbot("run", "--json", *refunds)
    assert (result.code, "worse" in result.findings()) == (1, True)


def test_migrate_judges_another_name_of_the_model_and_edits_the_suite(tmp_path, real_model):
    project = Project(tmp_path)
    rows = (ROOT / "examples/triage/cases.csv").read_text().splitlines(True)
    project.write({name: (ROOT / "examples/triage" / name).read_text() for name in ("refbot.yml", "prompt.yml")})
    project.write({"cases.csv": "".join(row for row in rows if row.startswith(("id,", "refund-02", "refund-03")))})
    project.edit("refbot.yml", "temperature: 0.3", "temperature: 0")
    result = project.ok("migrate", "--to", "successor")
    assert result.err.startswith("With `successor`, triage: 2 calls at")
    assert "model: successor" in project.read("refbot.yml")
    project.ok("check", env={"LLM_URL": ""})
