"""The `program` check."""

import json
import sys

import pytest

PROGRAM = """\
import json, os, sys, time
from limits import HALF

given = json.load(sys.stdin)
print("This line is not the result.")
match given["case"]["does"]:
    case "reads":
        seen = [given["reply"], given["settings"], given["tool_calls"], os.environ.get("OPENAI_API_KEY")]
        print(json.dumps({"score": HALF, "reason": json.dumps(seen)}))
    case "crashes":
        print("true")
        sys.exit("It broke.")
    case "hangs":
        time.sleep(60)
    case "floods":
        print("1\\n" * 600_000)
    case other:
        print(other)
"""


@pytest.fixture
def scored(project, model):
    """Return a function that gives the project a `program` check, with one case for each thing that it does."""
    model.answer = lambda _: " Yes "

    def write(*does, **keys):
        check = {"type": "program", "run": [sys.executable, "-S", "score.py"], "settings": {"of": "{{ does }}"}}
        suite = {
            "name": "triage",
            "prompt": "prompt.md",
            "cases": [{"id": f"case-{number}", "message": "Hi", "does": one} for number, one in enumerate(does)],
            "targets": {"main": {"provider": "openai", "model": "tiny", "base_url": "${LLM_URL}"}},
            "checks": [check | keys],
        }
        project.write({"refbot.yml": json.dumps(suite), "score.py": PROGRAM, "limits.py": "HALF = 0.5\n"})
        return project

    return write


def test_a_program_scores_the_reply_and_any_other_outcome_is_an_error(scored):
    project = scored("reads", "true", "0", "crashes", "1.5", '{"good": true}', "floods")
    result = project.refbot("run", "--json", env={"OPENAI_API_KEY": "a-long-secret"})
    cases = list(result.lane["cases"].values())
    assert [case["scores"] for case in cases[:3]] == [{"program": 0.5}, {"program": 1}, {"program": 0}]
    assert json.dumps(json.dumps(["Yes", {"of": "reads"}, [], None])) in json.dumps(cases[0])
    causes = ["status 1: It broke.", "last line is 1.5", 'last line is {"good": true}', "over 1 MB"]
    assert [cause in case["error"] for cause, case in zip(causes, cases[3:], strict=True)] == [True] * 4
    assert result.code != 0
    assert not project.has("__pycache__")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"timeout": 0.1}, "ran for over 0.1 s"), ({"run": ["no-such-program"]}, "container has only Python")],
)
def test_a_program_that_hangs_or_cannot_start_is_an_error_even_when_negated(scored, keys, cause):
    result = scored("hangs", negate=True, **keys).refbot("run", "--json", env={"REFBOT_CONTAINER": "1"})
    assert cause in result.lane["cases"]["case-0"]["error"]


def test_a_missing_script_is_a_mistake_in_the_suite(scored):
    assert "Did you mean `score.py`?" in scored("true", run=["python3", "scor.py"]).refbot("validate").text


def test_editing_any_of_its_files_redefines_the_check(scored):
    project = scored("true", files=["*.txt", "lib.cjs"])
    project.write({"words.txt": "a\n", "lib.cjs": 'require("./deep/more")\n', "deep/more.js": "1\n"})
    project.promoted()
    project.commit()
    project.git("switch", "-c", "change")
    assert "redefined" not in project.ok("check", "--base", "main").text
    for name in ("score.py", "limits.py", "words.txt", "deep/more.js"):
        project.append(name, "edited = 1\n")
        assert "redefined" in project.refbot("check", "--base", "main").text, name
        project.git("checkout", name)


def test_the_base_branch_s_program_finds_the_installed_packages(scored):
    project = scored("true", run=["sh", "node_modules/tool/score.sh"])
    project.write(
        {"node_modules/tool/score.sh": "echo true; pwd >> node_modules/ran-in", ".gitignore": "node_modules\n"}
    )
    project.promoted()
    project.commit()
    project.git("switch", "-c", "change")
    project.write({"node_modules/tool/score.sh": "echo false; pwd >> node_modules/ran-in"})
    project.gate()
    assert len(set(project.read("node_modules/ran-in").split())) == 2
