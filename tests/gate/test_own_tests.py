"""`provider: tests`: a team's own test command as one more side."""

import os
import random
import re
import sys
import time

import pytest

from tests.support.actions import Repository
from tests.support.evals import with_evals, worsen
from tests.support.model import sorts
from tests.support.project import RECORDINGS
from tests.support.server import Response

REFUNDS = [f"evals::refund-{number}" for number in range(1, 5)]


@pytest.fixture
def evals(project):
    """The project with the results of `main` recorded, on a branch of its own."""
    with_evals(project).ok("record")
    project.commit()
    project.git("switch", "-c", "change")
    return project


@pytest.fixture
def hosted(project, github):
    repo = Repository(with_evals(project), github.forge)
    repo.branch("change")
    return repo


def writes(project, content):
    """Make the command write this as its results."""
    project.write({"evals/given": content})
    project.edit("refbot.yml", f"{sys.executable}, -S, evals/run.py", "cp, evals/given")


def test_a_regression_is_red_and_only_the_moved_tests_run_again(evals, model):
    worsen(evals)
    model.requests.clear()
    assert evals.gate().code == 2
    assert model.calls == 0
    result = evals.recorded_gate()
    assert (result.code, result.lane["broke"]) == (1, REFUNDS)
    assert sum("about a delivery" in str(request.body) for request in model.requests) == 8
    text = evals.refbot("check", "--base", "main").text
    assert ("4 tests broke" in text, "got delivery" in text, "case" in text) == (True, True, False)


def test_the_projects_own_virtual_environment_comes_first_on_the_path(project):
    project.write({".venv/bin/own-python": f'#!/bin/sh\nexec {sys.executable} "$@"\n'})
    (project.folder / ".venv/bin/own-python").chmod(0o755)
    with_evals(project).edit("refbot.yml", sys.executable, "own-python")
    assert project.ok("run", "--json").lane["figures"][0]["value"] == 1


def test_a_change_outside_depends_runs_no_test_even_with_nothing_stored(hosted, model):
    hosted.project.write({"README.md": "Hello"})
    assert (hosted.on_pull(hosted.open_pull()).code, model.calls) == (0, 0)


def test_the_comment_names_the_tests_their_messages_the_flaky_ones_and_the_hunk(hosted, model):
    asked = []

    def flaky_once(text):
        asked.extend([text] if "Question 1 about a delivery" in text and "is delivery" in text else [])
        return '{"label": "other"}' if asked[-1:] == [text] and len(asked) == 1 else sorts(text)

    model.answer = flaky_once
    worsen(hosted.project)
    hosted.project.edit("src/prompt.md", "Be brief.", "Be short.")
    job = hosted.on_pull(number := hosted.open_pull())
    report = hosted.report(number)
    assert job.code == 1
    assert re.search(
        r"4 tests broke.*`evals::refund-1` \| `got delivery`.*1 test flaked.*delivery-1", report, re.DOTALL
    )
    assert "Hunk 1 of 2 broke" in report
    assert "-Anything about an order is delivery.\n+Money back is a refund." in report
    assert "ran 12" in job.err
    calls = model.calls
    assert (hosted.on_pull(number, live="never").code, model.calls) == (1, calls)


def test_blame_names_a_hunk_in_code(evals):
    evals.edit("src/app.py", "import http.client, json, os", "import http.client, json, os  # tidied")
    evals.edit("src/app.py", '["label"]', '["label"].replace("refund", "return")')
    result = evals.refbot("blame", "--base", "main")
    assert "Hunk 2 of 2 broke" in result.text
    assert "src/app.py" in result.text


def test_weakening_an_assert_beside_a_regression_is_red_and_alone_it_is_not(evals):
    evals.edit("evals/run.py", "got == expected", "got")
    assert evals.recorded_gate().code == 0
    worsen(evals)
    result = evals.recorded_gate()
    assert (result.code, result.findings()) == (1, {"hidden"})
    assert "On the old tests, 4 tests broke" in evals.refbot("check", "--base", "main").text


def test_old_tests_that_cannot_load_are_a_loss_that_can_be_accepted(evals):
    evals.edit("src/app.py", "def label(", "def classify(")
    evals.edit("evals/run.py", "import label", "import classify as label")
    assert evals.refbot("record", "--base", "main").code == 0
    assert evals.gate().findings() == {"hidden"}
    evals.ok("accept", "--base", "main", "renamed the function")
    assert evals.gate().code == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("evals/run.py", "('refund', 4)", "('refund', 3)", "`evals::refund-4`: removed"),
        (
            "evals/run.py",
            'name, inside = f"{expected}-{number}", ""',
            'name, inside = f"{expected}-{number}", "<skipped/>" * (number == 8)',
            "skipped",
        ),
        ("refbot.yml", "src/**", "src/app.py", "`depends` narrowed to leave out `src/prompt.md`"),
    ],
)
def test_testing_less_is_a_loss(evals, file, old, new, said):
    evals.edit(file, old, new)
    result = evals.recorded_gate()
    assert (result.code, result.findings(), said in result.text) == (1, {"weaker"}, True)


@pytest.mark.parametrize("down", ["Question 1 about a refund", "about a refund", "about"])
@pytest.mark.slow
def test_an_outage_is_not_judged_and_nothing_is_stored(evals, model, down):
    model.answer = lambda text: Response({"error": "down"}, 500) if down in text else sorts(text)
    evals.edit("src/prompt.md", "Be brief.", "Be short.")
    before = evals.read(RECORDINGS)
    result = evals.refbot("record", "--base", "main")
    assert (result.code, "looks like an outage" in result.text, evals.read(RECORDINGS)) == (2, True, before)


def test_a_job_stores_nothing_of_an_outage_so_the_next_one_is_green(hosted, model):
    hosted.project.edit("src/prompt.md", "Be brief.", "Be short.")
    number = hosted.open_pull()
    model.answer = lambda _: Response({"error": "down"}, 500)
    assert hosted.on_pull(number).code == 2
    model.answer = sorts
    assert hosted.on_pull(number).code == 0


@pytest.mark.parametrize(("has_setup", "code"), [(True, 1), (False, 2)])
def test_a_regression_in_a_compiled_project_is_never_green(project, has_setup, code):
    with_evals(project).edit("src/app.py", "src/prompt.md", "build/prompt.md")
    project.write({"src/build.sh": "mkdir -p build; cp src/prompt.md build/"})
    if has_setup:
        project.edit("refbot.yml", "provider: tests", "provider: tests, setup: [sh, src/build.sh]")
    project.write({"build/prompt.md": project.read("src/prompt.md")})
    project.ok("record")
    project.commit()
    project.git("switch", "-c", "change")
    worsen(project)
    project.write({} if has_setup else {"build/prompt.md": project.read("src/prompt.md")})
    assert project.recorded_gate().code == code


def test_after_a_lock_file_changes_the_base_is_not_run_and_its_stored_results_stand_in(evals, model):
    evals.write({"uv.lock": "new"})
    worsen(evals)
    model.requests.clear()
    assert evals.recorded_gate().code == 1
    assert all("is delivery" in str(request.body) for request in model.requests)


@pytest.mark.slow
def test_the_whole_life_of_a_reference(hosted, model):
    hosted.back_to()
    hosted.event("workflow_dispatch")
    (promotion,) = hosted.promotions()
    calls = model.calls
    assert (calls, hosted.on_pull(promotion["number"]).code, model.calls) == (7 * 12, 0, calls)
    hosted.merge(promotion["number"])
    project = hosted.project
    assert "ACTIVE" in project.ok("status").text
    project.ok("dashboard")
    worsen(project)
    assert project.refbot("run").code == 1
    assert "got delivery" in project.refbot("show", REFUNDS[0]).text
    calls = model.calls
    project.refbot("run", "--case", "evals::delivery-1")
    assert model.calls == calls + 1
    project.refbot("record")
    project.refbot("report", "--output", "report.html")
    assert "got delivery" in project.read("report.html")


def test_the_command_gets_the_real_key_and_no_github_token_and_needs_its_key(hosted, model):
    project = hosted.project
    project.edit("refbot.yml", "provider: tests", "provider: tests, api_key_env: OUR_KEY")
    project.append(
        "evals/run.py", "print(os.environ['OUR_KEY'][:4], os.environ['OUR_KEY'], 'INPUT_GITHUB_TOKEN' in os.environ)"
    )
    assert "OUR_KEY is not set" in project.refbot("run").text
    assert "real [redacted] False" in hosted.on_pull(hosted.open_pull(), env={"OUR_KEY": "real-key-123"}).err


def test_a_command_that_hangs_is_ended_with_its_children(project):
    with_evals(project).edit("refbot.yml", "provider: tests", "provider: tests, timeout: 0.5")
    project.edit("refbot.yml", f"{sys.executable}, -S, evals/run.py", "sh, -c, 'sleep 60 & echo $! > child; wait'")
    result = project.refbot("run")
    assert (result.code, "timeout of 0.5 s" in result.text) == (2, True)
    time.sleep(0.1)
    assert not os.popen(f"ps -o stat= -p {int(project.read('child'))}").read().strip().strip("Z")


ONE = '<testcase classname="a" name="b"/>'
SCORE = '<properties><property name="score" value="87"/></properties>'
BAD = {
    "cut off": (f"<testsuite>{ONE}<testc", "cut off"),
    "empty": ("", "cut off"),
    "no test": ("<testsuites/>", "no test was reported"),
    "entities": (f'<!DOCTYPE a [<!ENTITY b "c">]><testsuite>{ONE}</testsuite>', "DOCTYPE"),
    "one name twice": (f"<testsuite>{ONE}{ONE}</testsuite>", "two tests are called a::b"),
    "other JSON": ('{"results": []}', "not promptfoo's JSON"),
    "score": (f'<testsuite><testcase name="b">{SCORE}</testcase></testsuite>', "from 0 to 1"),
    "not loaded": (
        f'<testsuite>{ONE}<testcase name="c"><error message="collection failure"/></testcase></testsuite>',
        "could not be loaded",
    ),
}


@pytest.mark.parametrize("kind", BAD)
def test_bad_results_are_not_judged(project, kind):
    writes(with_evals(project), BAD[kind][0])
    result = project.refbot("run")
    assert (result.code, BAD[kind][1] in result.text) == (2, True), result.text


def test_results_over_the_limit_or_left_from_an_earlier_run_are_not_read(evals):
    evals.edit("refbot.yml", f"{sys.executable}, -S, evals/run.py", "truncate, -s, 101MB")
    assert "limit of 100 MB" in evals.refbot("run").text
    evals.write({"results.xml": f"<testsuite>{ONE}</testsuite>"})
    evals.edit("refbot.yml", "truncate, -s, 101MB", "echo")
    assert evals.refbot("run").code == 2


def test_scores_tags_and_a_test_that_was_tried_again(project):
    properties = SCORE.replace(
        '"score" value="87"/>', '"score.tone" value="0.25"/><property name="tags" value="A, b"/>'
    )
    failed = f'<testcase classname="a" name="b">{properties}<failure message="mail ann.lee@shop.test"/></testcase>'
    with_evals(project)
    writes(project, f'<testsuite name="pytest">{ONE}{failed}</testsuite>'.replace("ann.lee@", "ann.lee&#64;"))
    project.append("refbot.yml", "aggregates: [{type: mean_score, of: score.tone, per: tag}]\n")
    result = project.ok("run", "--json")
    assert result.lane["cases"]["a::b"]["scores"] == {"passed": 0, "score.tone": 0.25}
    assert [figure["name"] for figure in result.lane["figures"]][:2] == ["mean_score [a]", "mean_score [b]"]
    assert "ann.lee" not in result.out


def test_a_suite_of_tests_refuses_what_it_would_ignore(project):
    with_evals(project).append("refbot.yml", "checks: [{type: is_json}]\n")
    project.edit("refbot.yml", "src/**", "source/**")
    text = project.refbot("validate").text
    assert ("`checks` is not used" in text, "`source/**` matches no file" in text) == (True, True)


@pytest.mark.slow
def test_flaky_tests_seldom_make_a_harmless_change_red_and_cost_few_runs(project, model):
    dice, red, trials = random.Random(1), 0, int(os.environ.get("FLAKY_TRIALS", "20"))
    model.answer = lambda t: '{"label": "x"}' if "about a refund" in t and dice.random() < 0.5 else sorts(t)
    with_evals(project, refunds=6, deliveries=54)
    calls = 0
    for trial in range(trials):
        project.write({"src/trial": str(trial)})
        project.git("rm", "-qf", "--ignore-unmatch", RECORDINGS)
        project.ok("record")
        project.commit()
        project.append("src/prompt.md", "\n")
        before = model.calls
        red += project.recorded_gate().code != 0
        calls += model.calls - before
        project.git("checkout", ".")
    print(f"{red} of {trials} red, {calls / trials / 60:.2f} tests run for each test")
    assert red <= 0.05 * trials
    assert calls <= 1.8 * 60 * trials
