"""Real frameworks and clients, recorded from a provider and then replayed with that provider stopped."""

import shutil

import pytest

from tests.support.frameworks import APPS, TOOLS, AgentModel, node_packages, python_packages
from tests.support.project import Project, cases

pytestmark = pytest.mark.real

SUITE = """\
name: agent
cases: cases.csv
targets:
  main: {provider: command, base_url: "${LLM_URL}", concurrency: 2, SETTINGS}
contracts:
  - {name: tools, type: tools_called, tools: TOOLS, order: strict, only: true}
  - {name: calls, type: model_calls, min: 3, max: 3}
checks:
  - {name: label, type: equals, path: $.label, value: "{{ expected }}"}
"""
TARGETS = {
    "langgraph_app.py": "model: tiny, function: 'langgraph_app.py:answer'",
    "pydantic_ai_app.py": "model: tiny, function: 'pydantic_ai_app.py:answer'",
    "openai_worker.mjs": "model: tiny, run: [node, openai_worker.mjs], worker: true",
    "vercel_anthropic.mjs": "model: claude-tiny, run: [node, vercel_anthropic.mjs]",
}


@pytest.mark.parametrize("app", TARGETS)
def test_a_real_app_is_replayed_without_its_provider_and_a_bug_in_it_blocks(tmp_path, app):
    if app.endswith(".mjs") and not shutil.which("npm"):
        pytest.skip("npm is not installed")
    packages = node_packages() if app.endswith(".mjs") else python_packages()
    project = Project(tmp_path)
    (tmp_path / packages.name).symlink_to(packages)
    project.write(
        {
            "refbot.yml": SUITE.replace("SETTINGS", TARGETS[app]).replace("TOOLS", str(TOOLS)),
            "prompt.md": "Sort the message.",
            "cases.csv": cases(2, 1),
            ".gitignore": packages.name,
            app: (APPS / app).read_text(),
        }
    )
    project.git("init", "-q", "-b", "main")
    project.commit()
    with AgentModel() as provider:
        env = {"LLM_URL": f"{provider.url}/v1"}
        project.ok("run", "--runs", 3, env=env)
        project.ok("promote", env=env)
    assert provider.calls == 3 * 3 * 3
    project.commit()

    replayed = project.ok("check", "--json", env=env)
    assert (replayed.json["verdict"], replayed.lane["figures"][0]["value"]) == ("unchanged", 1)
    assert replayed.lane["spend"]["calls"] == 9

    project.git("switch", "-q", "-c", "bug")
    project.edit(app, '["label"]', '["label"][0]')
    broken = project.refbot("check", "--base", "main", "--json", env=env)
    assert (broken.code, broken.findings(), len(broken.lane["broke"])) == (1, {"worse"}, 3)
    assert (project.git("status", "--short"), provider.calls) == (f"M {app}", 27)
