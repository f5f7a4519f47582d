"""`/refbot run` on a fork takes its prompts and cases as data, and nothing else."""

import json

import pytest

from tests.ci.story import a_forks_edit_is_judged_on_request
from tests.support.model import FakeModel

pytestmark = pytest.mark.slow
KEY = "key-0123456789-secret"


@pytest.fixture
def elsewhere():
    """A server to which a fork would like to send the key."""
    with FakeModel() as server:
        yield server


@pytest.fixture
def run(active, tmp_path, elsewhere, model):
    """Opens the working tree's changes from a fork, gives the command, and returns the bot's reply."""
    active.branch("fork")

    def give():
        number = active.open_pull(fork="stranger")
        job = active.say(number, f"/refbot run {active.tip('fork')}", env={"OPENAI_API_KEY": KEY})
        assert not (tmp_path / "ran").exists()
        assert elsewhere.requests == []
        assert KEY not in json.dumps([job.text, active.comments(number), [one.body for one in model.requests]])
        return next(one for one in active.comments(number) if one.startswith("<!-- refbot:reply"))

    return give


def test_a_forks_prompt_edit_gets_its_comment_and_its_verdict(active, model):
    a_forks_edit_is_judged_on_request(active, model)


def test_the_commit_must_be_named_in_full_and_still_be_the_last(active, model):
    active.branch("fork")
    active.project.worsen()
    number, read, calls = active.open_pull(fork="stranger"), active.tip("fork"), model.calls
    active.say(number, f"/refbot run {read[:12]}")
    assert f"as in `/refbot run {read}`" in active.comments(number)[-1]
    job = active.prepare_comment(number, f"/refbot run {read}")
    active.project.append("prompt.md", "More.")
    active.push()
    job.run()
    assert ("is now at" in active.comments(number)[-1], model.calls) == (True, calls)


def test_a_changed_suite_file_and_its_code_are_left_out(active, run, elsewhere, tmp_path):
    active.project.worsen()
    active.project.edit("refbot.yml", "${LLM_URL}", elsewhere.url)
    active.project.edit("refbot.yml", "checks:\n", "checks:\n  - {type: python, function: 'own.py:check'}\n")
    active.project.write({"own.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    reply = run()
    assert "got worse" in reply
    assert "says nothing about its changes to `own.py`, `refbot.yml`" in reply


@pytest.mark.parametrize(
    "check",
    [
        "{type: program, run: [touch, RAN]}",
        "{type: python, function: 'own.py:check'}",
        "{type: judge, rubric: Good, target: {provider: openai, model: m, base_url: URL}}",
        "{type: meaning, value: a, target: {provider: openai, model: m, base_url: URL}}",
    ],
)
def test_a_case_may_bring_no_check_that_runs_code_or_calls_a_model(active, run, elsewhere, tmp_path, check):
    check = check.replace("RAN", str(tmp_path / "ran")).replace("URL", f"'{elsewhere.url}'")
    active.project.edit("cases.csv", "suspended", "checks")
    active.project.append("cases.csv", f'new,Also about a refund,refund,"[{check}]"\n')
    active.project.write({"own.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    assert "a fork may not add or edit a" in run()


def test_an_edit_to_the_base_branchs_python_check_does_not_run(active, run, tmp_path):
    active.back_to()
    active.project.edit("refbot.yml", "contracts:\n", "contracts:\n  - {type: python, function: 'own.py:check'}\n")
    active.project.write({"own.py": "def check(reply, case):\n    return True\n"})
    active.push()
    active.project.git("switch", "-C", "fork")
    active.project.append("own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    active.project.worsen()
    assert "says nothing about its changes to `own.py`" in run()


def test_a_link_is_not_followed(active, run, tmp_path):
    (tmp_path / "secret").write_text(KEY + " {{ message }}")
    (active.project.folder / "prompt.md").unlink()
    (active.project.folder / "prompt.md").symlink_to(tmp_path / "secret")
    assert "says nothing about its changes to `prompt.md`" in run()


@pytest.mark.parametrize("name", ["link.md", "../../../../../../../../SECRET", "SECRET"])
def test_an_include_reaches_only_the_base_branchs_files(active, run, tmp_path, model, name):
    (tmp_path / "secret").write_text(KEY)
    (active.project.folder / "link.md").symlink_to(tmp_path / "secret")
    active.project.append("prompt.md", f'{{% include "{name.replace("SECRET", str(tmp_path / "secret"))}" %}}')
    calls = model.calls
    assert ("`/refbot run` failed" in run(), model.calls) == (True, calls)


def test_an_app_is_never_given_a_forks_prompt(active, run, tmp_path):
    active.back_to()
    app = f"  app: {{provider: command, run: [touch, {tmp_path / 'ran'}]}}\n"
    active.project.edit("refbot.yml", "targets:\n", f"targets:\n{app}")
    active.push()
    active.project.git("switch", "-C", "fork")
    active.project.worsen()
    assert "never given to an app, a service or tests: `default/triage/app`" in run()
