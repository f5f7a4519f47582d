"""Blame names the hunk that broke a case, and hands over a patch that works."""

import os
import re
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refbot.blame.hunks import Hunk, find_spans, undo
from tests.support.actions import Repository
from tests.support.model import said, sorts
from tests.support.project import RULE, WORSE, cases

REFUNDS = [f"refund-{n}" for n in range(1, 5)]
OLD = f"Sort the message.\n\n{RULE}\n\nAnswer in JSON.\n\nMessage: {{{{ message }}}}\n"
NEW = OLD.replace("Sort", "Mind number 8. Sort").replace(RULE, WORSE).replace("JSON.", "JSON, briefly.")
APP = """
import json, os, pathlib, sys, urllib.request
text = (pathlib.Path(__file__).resolve().parent / "rules.txt").read_text() + json.load(sys.stdin)["message"]
body = json.dumps({"model": "tiny", "messages": [{"role": "user", "content": text}]}).encode()
reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
print(json.load(reply)["choices"][0]["message"]["content"])
"""


def minds(text):
    """Gets the eighth delivery wrong unless the prompt says to mind it."""
    return '{"label": "other"}' if "Question 8 about a delivery" in text and "Mind" not in text else sorts(text)


def promoted(project, model, files, answer=minds):
    model.answer = answer
    project.write(files)
    project.promoted(3)
    project.commit()
    return project


def blamed(project, *flags):
    found = project.ok("blame", "--base", "main", "--json", *flags).json
    return [(hunk["fixed"], hunk["broke"]) for hunk in found["hunks"]], found


def apply(project, patch):
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=project.folder, check=True)


@pytest.mark.slow
def test_the_comment_marks_the_hunk_and_its_patch_turns_the_pull_request_green(project, model, github):
    project.set_target("price: {input: 10, output: 10}")
    repo = Repository(promoted(project, model, {"prompt.md": OLD}), github.forge)
    repo.branch("edit")
    project.write({"prompt.md": NEW})
    number, before = repo.open_pull(), model.calls
    job = repo.on_pull(number)
    assert (job.code, "::error file=prompt.md,line=3," in job.out) == (1, True)
    assert "Next: apply the patch in the job's summary" in job.text
    comment, paid = repo.report(number), model.calls - before
    assert "@@ hunk 1: fixed 1 · broke 0 @@" in comment
    assert "@@ hunk 2: fixed 0 · broke 4 @@\n- Money back" in comment
    assert "@@ hunk 3: no effect seen @@" in comment
    assert "Without hunk 2: accuracy 1.00, 1 fixed, nothing broken" in comment
    assert f"this job made {paid} live calls at ${paid * 0.0011:.4f}".rstrip("0")[:-1] in comment

    before = model.calls
    repo.on_pull(number, live="never")
    assert ("@@ hunk 2: fixed 0 · broke 4 @@" in repo.report(number), model.calls) == (True, before)
    repo.on_pull(number)
    assert all((WORSE in said(request)) == ("Mind" in said(request)) for request in model.requests[before:])
    assert "for blame" not in repo.report(number)
    redacted = repo.on_pull(number, redact="true", live="never").summary
    assert ("broke 4" in redacted, WORSE[:20] in redacted, "git apply" in redacted) == (True, False, False)
    assert "hunk" not in repo.on_pull(number, blame="never", live="never").summary

    apply(project, re.search(r"```diff\n(diff --git.*?)```", comment, re.DOTALL)[1])
    repo.push()
    assert repo.on_pull(number, live="never").code == 0


def test_a_spending_limit_cuts_blame_and_not_the_verdict(project, model, github):
    repo = Repository(promoted(project, model, {"prompt.md": OLD}), github.forge)
    repo.branch("edit")
    project.write({"prompt.md": NEW})
    number, before = repo.open_pull(), model.calls
    assert (repo.on_pull(number, max_calls=40).code, model.calls - before) == (1, 40)
    assert "did not finish: `stopped at max_calls (40)" in repo.report(number)


@pytest.mark.parametrize(
    "kind", ["system", "chat", "one line", "windows", pytest.param("watch", marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_each_kind_of_prompt_is_split_into_hunks(project, model, kind):
    old, new = (text.partition("Message")[0] for text in (OLD, NEW))
    name, ending = "prompt.md", "Message: {{ message }}"
    if kind == "system":
        name, ending = "system.md", ""
        project.write({"prompt.md": "{{ message }}"})
        project.append("refbot.yml", "system: system.md\n")
    elif kind == "chat":
        name, ending = "prompt.yml", "- user: '{{ message }}'\n"
        old, new = ("- system: |\n" + "".join(f"    {line}" for line in text.splitlines(True)) for text in (old, new))
        project.edit("refbot.yml", "prompt.md", name)
    elif kind == "watch":
        name, ending = "rules.txt", ""
        project.write({"app.py": APP, "cases.csv": cases(4, 0) + "delivery-8,Question 8 about a delivery,delivery,\n"})
        project.edit("refbot.yml", "provider: openai", f"provider: command, run: ['{sys.executable}', -S, app.py]")
        project.edit("refbot.yml", "prompt: prompt.md", "watch: rules.txt")
        project.edit("refbot.yml", ", threshold: 0.3", "")
    else:
        old, new = (text.replace("\n\n", " " if kind == "one line" else "\r\n\r\n") for text in (old, new))
    promoted(project, model, {name: old + ending}).write({name: new + ending})
    effects, found = blamed(project)
    assert [effect for effect in effects if any(effect)] == [(["delivery-8"], []), ([], REFUNDS)]
    before = model.calls
    assert (blamed(project)[1]["patch"], model.calls) == (found["patch"], before)
    apply(project, found["patch"])
    assert (project.folder / name).read_bytes().decode() == (new + ending).replace(WORSE, RULE)


def test_a_changed_model_and_changed_params_are_one_hunk_each(project, model):
    project.set_target("params: {temperature: 0, top_p: 1}")
    promoted(
        project, model, {}, lambda text: sorts(text + " is delivery" * (model.requests[-1].body["model"] != "tiny"))
    )
    project.edit("refbot.yml", "model: tiny", "model: tinier")
    project.edit("refbot.yml", "temperature: 0, top_p: 1", "temperature: 1, top_p: 0.5")
    effects, found = blamed(project, "--concurrency", 1)
    assert effects == [([], REFUNDS), ([], [])]
    apply(project, found["patch"])
    assert "model: tiny, " in project.read("refbot.yml")
    assert "top_p: 0.5" in project.read("refbot.yml")


@pytest.mark.parametrize(
    ("harms", "sentence", "undone"),
    [
        (
            lambda text: "Mind" in text and "briefly" in text,
            "Hunks 1 and 3 break `refund-1`.* only together.",
            "hunk 1:",
        ),
        (lambda text: "Mind" in text or "briefly" in text, "Each of hunks 1 and 3 breaks `refund-1`", "hunks 1 and 3:"),
        (lambda text: RULE not in text or "Mind" in text or "briefly" in text, "could not tell which hunk broke", None),
    ],
)
def test_hunks_that_act_together_are_told_apart_from_those_that_act_alone(project, model, harms, sentence, undone):
    promoted(project, model, {"prompt.md": OLD}, lambda text: sorts(text + " is delivery" * harms(text)))
    project.write({"prompt.md": NEW.replace(WORSE, "Think.")})
    text = project.ok("blame", "--base", "main").text
    assert re.search(sentence, text)
    assert f"Without {undone}" in text if undone else "diff --git" not in text


def test_both_hunks_of_a_pair_are_tried_for_the_patch(project, model):
    def answer(text):
        """Hunk 3 always breaks a case, and hunk 1 only decides which."""
        victim = "Question 1 about" if "Mind" in text else "Question 2 about"
        return sorts(text + " is delivery" * ("briefly" in text and victim in text))

    promoted(project, model, {"prompt.md": OLD}, answer).write({"prompt.md": NEW.replace(WORSE, "Think.")})
    text = project.ok("blame", "--base", "main").text
    assert "Hunks 1 and 3 break `refund-1` only together" in text
    assert "Without hunk 3: accuracy 1.00, 0 fixed, nothing broken" in text


def test_a_patch_that_leaves_a_case_broken_says_so(project, model, github):
    def answer(text):
        return sorts(text + " is delivery" * ("Question 1 about" in text and not text.startswith(OLD[:-14])))

    repo = Repository(promoted(project, model, {"prompt.md": OLD}, answer), github.forge)
    repo.branch("edit")
    project.write({"prompt.md": NEW})
    summary = repo.on_pull(repo.open_pull()).summary
    assert "Without hunk 2: accuracy 0.92, 0 fixed, 1 broke, but still blocked" in summary
    assert "A patch that undoes part of the harm" in summary


def test_a_hunk_that_would_break_the_template_joins_its_neighbour(project, model):
    promoted(project, model, {"prompt.md": OLD}, sorts)
    wrapped = OLD.replace("Sort", "{% if true %}Sort").replace("JSON.", "JSON.{% endif %}")
    project.write({"prompt.md": f"{wrapped}\n{WORSE}\n"})
    assert blamed(project)[0] == [([], []), ([], REFUNDS)]


@pytest.mark.slow
def test_finding_one_of_four_hunks_among_a_thousand_cases_takes_few_calls(project, model):
    files = {"prompt.md": OLD, "cases.csv": cases(10, 990)}
    promoted(project, model, files, sorts).write({"prompt.md": NEW.replace("Message:", "\nText:")})
    project.ok("record", "--base", "main")
    before = model.calls
    stopped = project.refbot("blame", "--base", "main", "--json", "--max-calls", 250)
    assert [len(hunk["broke"]) for hunk in stopped.json["hunks"]] == [0, 10, 0, 0]
    assert model.calls - before == 250  # The hunk is found within the limit. Checking the fix on every case is not.


def test_a_dearer_run_is_said_near_the_top(project, model):
    project.set_target("price: {input: 1, output: 1}")
    promoted(project, model, {}, sorts).edit("prompt.md", "Sort", "File")
    project.ok("record")
    path = ".refbot/default/recordings/triage/main.jsonl"
    project.edit(path, '"input":100', '"input":276')
    assert "A run costs 2.6 times as much" in project.ok("check", "--base", "main").out.split("\n")[1]


texts = st.lists(st.sampled_from(["One. ", "Two!", "A sentence that is long enough. ", "\n", "\r\n", "。", " "])).map(
    "".join
)


@given(texts, texts)
def test_undoing_every_hunk_gives_the_old_text(old, new):
    hunks = [Hunk((span,)) for span in find_spans("file", old, new)]
    assert undo({"file": new}, hunks).get("file", new) == old


@given(texts, texts)
def test_a_hunk_knows_the_line_on_which_it_starts(old, new):
    for span in find_spans("file", old, new):
        assert span.line == new.removesuffix("\n").count("\n", 0, span.start) + 1


def test_saved_replies_expire_after_a_day_however_often_blame_is_used(project, model):
    promoted(project, model, {"prompt.md": OLD})
    project.write({"prompt.md": NEW})
    project.refbot("blame", "--base", "main")
    paid, (saved,) = model.calls, project.folder.rglob("blame*.replies")
    os.utime(saved, (time.time() - 23 * 3600,) * 2)
    project.write({"prompt.md": f"{NEW}One more line."})
    project.refbot("blame", "--base", "main")
    for file in project.folder.rglob("blame*.replies"):
        os.utime(file, (file.stat().st_mtime - 2 * 3600,) * 2)
    project.write({"prompt.md": NEW})
    before = model.calls
    project.refbot("blame", "--base", "main")
    assert 12 <= model.calls - before <= paid
