"""The manual, the action and the schema say what the code does."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from refbot.checks.catalog import CHECK_TYPES
from refbot.github.settings import Inputs
from refbot.suite.spec import SuiteFile
from tests.support.project import ROOT, Project

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md", ROOT / "bench/README.md"]
BLOCKS = [
    (page.name, text)
    for page in sorted(PAGES)
    for text in re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.M | re.S)
]
WORKFLOWS = [block for block in BLOCKS if "jobs:" in block[1]]
SUITES = [block for block in BLOCKS if block not in WORKFLOWS]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
SMALLEST = {
    "name": "s",
    "prompt": "prompt.md",
    "cases": "cases.csv",
    "targets": {"main": {"provider": "openai", "model": "m"}},
    "checks": [{"type": "is_json"}],
}


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize(("name", "text"), SUITES, ids=[name for name, _ in SUITES])
def test_a_suite_in_the_manual_loads_and_fits_the_schema(tmp_path, name, text):
    project, keys = Project(tmp_path), yaml.safe_load(text)
    whole = text if "name" in keys else text + yaml.safe_dump({k: v for k, v in SMALLEST.items() if k not in keys})
    source = re.search(r"```python\n(.*?)```", page("checks.md"), re.S)[1]
    project.write(
        {
            "refbot.yml": whole,
            "prompt.md": "{{ message }}",
            "cases.csv": "message,expected,context\na,b,c",
            "checks.py": source,
            "lunch.png": b"\x89PNG",
            "brief.cjs": "",
            "system.md": "Be brief.",
            **dict.fromkeys(["src/app.py", "prompts/sort.md", "evals/test_sort.py"], ""),
        }
    )
    project.ok("validate")
    jsonschema_rs.validate(
        json.loads((ROOT / "refbot.schema.json").read_text()),
        json.loads(json.dumps(yaml.safe_load(whole), default=str)),
    )


def test_the_schema_is_current_and_refuses_an_unknown_key(tmp_path):
    schema = json.loads((ROOT / "refbot.schema.json").read_text())
    assert Project(tmp_path).ok("schema").json == schema, "run `make schema`"
    assert not jsonschema_rs.is_valid(schema, SMALLEST | {"cheks": []})


def test_every_check_type_and_suite_key_is_in_the_manual():
    assert set(re.findall(r"[{-] ?type: (\w+)", page("checks.md"))) >= CHECK_TYPES.keys()
    assert [key for key in SuiteFile.model_fields if f"`{key}`" not in page("suite.md")] == []


def test_links_between_pages_lead_somewhere():
    for source in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text()):
            target = source.parent / path if path else source
            assert target.exists(), (source.name, path)
            headings = re.findall("^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (source.name, anchor)


def test_the_action_the_settings_and_the_manual_have_the_same_inputs_and_defaults(monkeypatch):
    defaults = Inputs()
    assert ACTION["inputs"].keys() == Inputs.model_fields.keys()
    for name, spec in ACTION["inputs"].items():
        monkeypatch.setenv(f"INPUT_{name.upper()}", "" if name == "github_token" else spec["default"])
    assert Inputs() == defaults
    assert [name for name in ACTION["inputs"] | ACTION["outputs"] if f"`{name}`" not in page("action.md")] == []


def test_the_host_action_has_the_same_inputs_and_outputs_and_passes_each_on():
    host = yaml.safe_load((ROOT / "host/action.yml").read_text())
    (step,) = host["runs"]["steps"]
    assert host["inputs"] == ACTION["inputs"], "run `make schema`"
    assert step["env"] == {
        f"INPUT_{name.upper()}": "${{ inputs.NAME }}".replace("NAME", name) for name in host["inputs"]
    }
    values = {name: "${{ steps.refbot.outputs.NAME }}".replace("NAME", name) for name in ACTION["outputs"]}
    assert {name: output["value"] for name, output in host["outputs"].items()} == values


def test_the_action_declares_the_outputs_that_it_sets(repo):
    assert (repo.event("push", runs=0).outputs | repo.event("push", runs=0, shard="1/1").outputs).keys() == ACTION[
        "outputs"
    ].keys()
    assert "The input `live` is `often`" in repo.event("push", live="often").err


def test_workflows_in_the_manual_use_real_inputs_and_the_first_is_the_starters(tmp_path):
    jobs = [job for _, text in WORKFLOWS for job in yaml.safe_load(text)["jobs"].values()]
    ours = [step for job in jobs for step in job["steps"] if "refbot" in step.get("uses", "")]
    inputs = {name for step in ours for name in step.get("with", {})}
    assert inputs
    assert inputs <= ACTION["inputs"].keys()
    Project(tmp_path).ok("init")
    assert (tmp_path / ".github/workflows/refbot.yml").read_text() in page("action.md")


@pytest.mark.real
@pytest.mark.parametrize(
    "linter",
    [
        "actionlint",
        "zizmor --offline .",
        "check-jsonschema --builtin-schema vendor.github-actions action.yml host/action.yml",
        "check-jsonschema --builtin-schema vendor.github-workflows .github/workflows/*",
        "check-jsonschema --builtin-schema vendor.dependabot .github/dependabot.yml",
    ],
)
def test_the_action_and_every_workflow_pass_the_linters(tmp_path, linter):
    name, _, arguments = linter.partition(" ")
    if not (program := shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)):
        pytest.skip(f"{name} is not installed")
    project = Project(tmp_path)
    project.git("init")
    shutil.copytree(ROOT / ".github", tmp_path / ".github")
    project.write({name: (ROOT / name).read_text() for name in ("action.yml", "host/action.yml", "Dockerfile")})
    project.write({f".github/workflows/{n}-{name}.yml": text for n, (name, text) in enumerate(WORKFLOWS)})
    done = subprocess.run(f"{program} {arguments}", shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
