"""Real test runners against a local model: a regression is red, a flaky test is not, and only moved tests run again."""

import os
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.support.frameworks import APPS, deepeval_packages, javascript_runners, promptfoo_packages
from tests.support.model import said, sorts
from tests.support.project import RULE, WORSE

pytestmark = pytest.mark.real

CASES = [(f"Question {n} about a {label}", label) for label in ("refund", "delivery") for n in range(1, 5)]
PYTHON_APP = """\
import json, os, urllib.request
def label(message):
    body = {"model": "m", "messages": [{"role": "user", "content": open("prompt.md").read() + message}]}
    url, headers = os.environ["LLM_URL"] + "/chat/completions", {"content-type": "application/json"}
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)))
    return json.loads(reply["choices"][0]["message"]["content"])["label"]
"""
PYTEST = f"""\
import pytest
from app import label
class TestTriage:
    @pytest.mark.parametrize("message, expected", {CASES})
    def test_label(self, message, expected, record_property):
        got = label(message)
        record_property("score", float(got == expected))
        assert got == expected
"""
DEEPEVAL = f"""\
import pytest
from app import label
from deepeval import assert_test
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase
@pytest.mark.parametrize("message, expected", {CASES})
def test_label(message, expected):
    case = LLMTestCase(input=message, actual_output=label(message), expected_output=expected)
    assert_test(case, [ExactMatchMetric()])
"""
JAVASCRIPT = f"""\
const label = async (message) => {{
  const content = require("node:fs").readFileSync("prompt.md", "utf8") + message;
  const body = JSON.stringify({{ model: "m", messages: [{{ role: "user", content }}] }});
  const reply = await fetch(process.env.LLM_URL + "/chat/completions", {{ method: "POST", body }});
  return JSON.parse((await reply.json()).choices[0].message.content).label;
}};
describe("triage (labels)", () => {{
  for (const [message, expected] of {[list(one) for one in CASES]})
    test(`sorts ${{message}}?`, async () => expect(await label(message)).toBe(expected));
}});
"""
GO = """\
package evals

import ("bytes"; "encoding/json"; "fmt"; "io"; "net/http"; "os"; "strings"; "testing")

func TestLabel(t *testing.T) {
	prompt, _ := os.ReadFile("../prompt.md")
	for _, label := range []string{"refund", "delivery"} {
		for n := 1; n <= 4; n++ {
			message := fmt.Sprintf("Question %d about a %s", n, label)
			t.Run(message, func(t *testing.T) {
				asked := map[string]string{"role": "user", "content": string(prompt) + message}
				body, _ := json.Marshal(map[string]any{"model": "m", "messages": []any{asked}})
				url := os.Getenv("LLM_URL") + "/chat/completions"
				reply, _ := http.Post(url, "application/json", bytes.NewReader(body))
				if text, _ := io.ReadAll(reply.Body); !strings.Contains(string(text), label) {
					t.Errorf("the label is not %s", label)
				}
			})
		}
	}
}
"""


def promptfoo_files():
    config = {
        "prompts": ["file://prompt.md"],
        "providers": [{"id": "openai:chat:m", "config": {"apiBaseUrl": os.environ["LLM_URL"], "apiKey": "none"}}],
        "tests": [
            {"description": text, "vars": {"message": text}, "assert": [{"type": "contains", "value": label}]}
            for text, label in CASES
        ],
    }
    return {"promptfooconfig.yaml": yaml.safe_dump(config)}


def as_pytest(_project):
    return {"app.py": PYTHON_APP, "evals/test_triage.py": PYTEST, "conftest.py": ""}


def as_deepeval(project):
    (project.folder / ".venv").symlink_to(deepeval_packages())
    return {"app.py": PYTHON_APP, "evals/test_triage.py": DEEPEVAL, "conftest.py": ""}


def as_javascript(project, runner, start=""):
    (project.folder / "node_modules").symlink_to(javascript_runners())
    package = f'{{"devDependencies": {{"{runner}": "*", "jest-junit": "*"}}}}'
    return {"package.json": package, "evals/triage.test.js": start + JAVASCRIPT}


def as_promptfoo(project):
    (project.folder / "node_modules").symlink_to(promptfoo_packages())
    return promptfoo_files()


VITEST = 'import { describe, expect, test } from "vitest";\n'
RUNNERS = {
    "pytest": (as_pytest, "evals.test_triage.TestTriage::test_label[Question 1 about a refund-refund]", "'delivery'"),
    "deepeval": (as_deepeval, "evals.test_triage::test_label[Question 1 about a refund-refund]", "Exact Match"),
    "vitest": (
        lambda project: as_javascript(project, "vitest", VITEST),
        "evals/triage.test.js::triage (labels) > sorts Question 1 about a refund?",
        "expected 'delivery' to be 'refund'",
    ),
    "jest": (
        lambda project: as_javascript(project, "jest"),
        "evals/triage.test.js::triage (labels) sorts Question 1 about a refund?",
        'Received: "delivery"',
    ),
    "go": (
        lambda _: {"go.mod": "module shop\n\ngo 1.19\n", "evals/triage_test.go": GO},
        "shop/evals::TestLabel/Question_1_about_a_refund",
        "the label is not refund",
    ),
    "promptfoo": (as_promptfoo, "Question 1 about a refund", "Expected output to contain"),
}
SYNTAX_ERRORS = {"evals/test_triage.py": "(", "evals/triage.test.js": "(", "evals/triage_test.go": "("}


def offline(folder):
    """Return the variables that keep the runners from calling home."""
    env = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "PROMPTFOO_CONFIG_DIR": str(folder / "promptfoo"), "GOPROXY": "off"}
    env |= {f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}
    env |= {"NODE_OPTIONS": f"--require {APPS / 'promptfoo/loopback-only.cjs'}", "npm_config_offline": "true"}
    return env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "OPENAI_API_KEY": "none"}


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_runner(project, model, runner):
    if not shutil.which({"go": "gotestsum", "pytest": "git", "deepeval": "git"}.get(runner, "npm")):
        pytest.skip("the runner is not installed")
    make_files, first_test, message = RUNNERS[runner]
    project.git("rm", "-q", "refbot.yml", "cases.csv")
    prompt = f"{RULE} " + "{{message}}" * (runner == "promptfoo")
    ignored = ".venv\nnode_modules\n__pycache__\n.pytest_cache\n.deepeval\n"
    project.write(make_files(project) | {"prompt.md": prompt, ".gitignore": ignored})
    offers = re.findall(r"refbot init --tests '(.*)'", project.ok("init", "--suite", "refbot.yml").out)
    project.git("clean", "-fdq", "--", "refbot.yml", "cases.csv", "refbot-*", ".github")
    command = offers[0].replace("pytest", ".venv/bin/deepeval test run") if runner == "deepeval" else offers[0]
    project.ok("init", "--tests", command)
    env = offline(project.folder.parent)
    project.ok("record", env=env)
    project.commit()
    project.git("switch", "-c", "change")

    asked = Counter()

    def flaky(text):
        asked[question := text.rpartition("Question")[2]] += 1
        return '{"label": "other"}' if question == " 2 about a delivery" and asked[question] == 1 else sorts(text)

    model.answer = flaky
    project.edit("prompt.md", "Money", "Please: money")
    project.ok("record", "--base", "main", env=env)
    assert (project.gate().code, sorted(asked.values())) == (0, [1] * 7 + [2])

    model.requests.clear()
    project.write({"prompt.md": prompt.replace(RULE, WORSE)})
    project.ok("record", "--base", "main", env=env)
    result = project.gate()
    assert (result.code, len(result.lane["broke"]), result.lane["broke"][0]) == (1, 4, first_test)
    assert sum("about a delivery" in said(request) for request in model.requests) == 4
    assert message in project.refbot("show", first_test).text

    for name in filter(project.has, SYNTAX_ERRORS):
        project.write({name: SYNTAX_ERRORS[name]})
        assert project.refbot("run", env=env).code == 2
