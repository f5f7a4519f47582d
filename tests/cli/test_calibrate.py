"""`refbot calibrate`, and the judge's agreement in the comment."""

import csv
import io
import json
import re
from itertools import cycle

import pytest

from tests.ci.one_push import NO_KEY
from tests.support.model import sorts

JUDGE = """\
  - {name: polite, type: judge, rubric: Be kind., target: {provider: openai, model: big, base_url: "${LLM_URL}"}}
aggregates:"""
# The judge passes a reply with "please" in it. These are 4 true passes, 3 true fails, 2 false passes and 1 false fail.
ROWS = [("please", "pass")] * 4 + [("go", "FAIL")] * 3 + [("please go", "no")] * 2 + [("thanks", "Yes")]
VERDICTS = "Case;Reply;Verdict\r\n" + "".join(f"refund-1;{text} {n};{said}\r\n" for n, (text, said) in enumerate(ROWS))


def ruling(passes):
    return json.dumps({"reason": "So it reads.", "verdict": "pass" if passes else "fail"})


def answer(text):
    reply = re.search(r"<reply-\w+>\n(.*)\n</reply", text, re.S)
    if not reply:
        return sorts(text)
    if "mumble" in reply[1]:
        return "Hard to say."
    return ruling("Anything goes" in text or "please" in reply[1] or "label" in reply[1])


@pytest.fixture
def project(project, model):
    model.answer = answer
    project.edit("refbot.yml", "aggregates:", JUDGE)
    project.append("refbot.yml", "calibration: verdicts.csv\n")
    project.write({"verdicts.csv": VERDICTS})
    project.commit()
    return project


def test_it_reports_the_figures_and_the_rows_that_differ(project, model):
    (check,) = project.ok("calibrate", "--json").json["checks"]
    assert model.calls == 10
    assert (check["agreement"], check["false_passes"], check["false_fails"]) == (0.7, 2, 1)
    assert [check["kappa"], *check["interval"]] == pytest.approx([0.4, -0.206, 0.784], abs=0.001)
    assert [row["row"] for row in check["disagreements"]] == ["verdicts.csv:9", "verdicts.csv:10", "verdicts.csv:11"]
    assert "polite 7 of 10 (70%) 0.40 (-0.21 to 0.78) 2 of 5 1 of 5 0" in project.ok("calibrate", "verdicts.csv").text


def test_an_unreadable_answer_never_agrees(project):
    project.write({"own.csv": "message,reply,verdict\nHi,mumble,fail\nHi,mumble on,pass\nHi,please,pass\nHi,later,\n"})
    result = project.ok("calibrate", "own.csv", "--json")
    (check,) = result.json["checks"]
    assert (check["rows"], check["agreed"], check["unjudged"], check["false_fails"]) == (3, 1, 2, 0)
    assert check["kappa"] == pytest.approx(1 / 7)
    assert "Left out 1 row" in result.err


def test_it_reads_replies_as_a_run_does_and_leaves_other_checks_alone(project, model):
    meaning = '{type: meaning, value: a, target: {provider: openai, model: e, base_url: "${LLM_URL}"}}'
    project.edit("refbot.yml", "aggregates:", f"  - {meaning}\naggregates:")
    project.write({"verdicts.csv": "message,reply,verdict\nHi,<think>please</think>go,fail\nHi,<think>please,fail\n"})
    (check,) = project.ok("calibrate", "--json").json["checks"]
    assert (check["agreed"], check["kappa"], model.calls) == (2, None, 1)


def test_a_limit_stops_it_and_the_next_attempt_pays_only_for_the_rest(project, model):
    stopped = project.refbot("calibrate", "--max-calls", 4)
    assert (stopped.code, model.calls) == (2, 4)
    assert "not fully measured" in stopped.text
    assert "7 of 10" in project.ok("calibrate").text
    assert model.calls == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,reply,verdict\nrefund-1,a,pass\nrefund-1,b,maybe", "verdicts.csv:3: the verdict is `maybe`"),
        ("case,reply,verdict\nrefund-1,a,pass\ngone,b,pass", "verdicts.csv:3: the row does not say what was asked"),
        ("case,check,reply,verdict\nrefund-1,polit,a,pass", "Did you mean `polite`?"),
        ("case,answer,verdict\nrefund-1,a,pass", "no column `reply`"),
        ("case,reply,verdict\nrefund-1,a,", "no row has a verdict"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_call(project, model, text, message):
    project.write({"verdicts.csv": text})
    result = project.refbot("calibrate")
    assert (result.code, model.calls) == (64, 0)
    assert message in result.text


def test_the_written_file_starts_with_split_replies_holds_no_formula_and_reads_back(project, model):
    votes = cycle([True, True, False])

    def split_on_one(text):
        if "<reply-" in text:
            return ruling("3 about a delivery" not in text or next(votes))
        if "2 about a refund" in text:
            return "Write to ann.lee@mail.com"
        return '=SUM(1,"2")\nmore'

    model.answer = split_on_one
    project.edit("refbot.yml", "Be kind.,", "Be kind., samples: 3,")
    project.edit("refbot.yml", "aggregates:", "  - {type: no_pii}\naggregates:")
    project.refbot("record")
    before = model.calls
    project.ok("calibrate", "new.csv", "--write", "--rows", 5)
    rows = list(csv.DictReader(io.StringIO(project.read("new.csv").removeprefix("\ufeff"))))
    assert (len(rows), rows[0]["case"], rows[0]["reply"]) == (5, "delivery-3", ' =SUM(1,"2")\nmore')
    assert project.ok("calibrate", "all.csv", "--write", "--json").json["rows"] == 11
    assert "ann.lee" not in project.read("all.csv")
    project.edit("new.csv", ',""\n', ",pass\n")
    assert project.refbot("calibrate", "new.csv", "--write").code == 64
    assert project.ok("calibrate", "new.csv", "--json").json["checks"][0]["agreed"] == 5
    assert model.calls == before


@pytest.mark.slow
def test_a_pull_request_that_edits_the_rubric_shows_agreement_before_and_after(active, model):
    active.branch("edit")
    active.project.edit("refbot.yml", "Be kind.", "Anything goes.")
    number, before = active.open_pull(), model.calls
    active.on_pull(number, env=NO_KEY)
    assert model.calls == before
    assert "was not measured" in active.report(number)

    code = active.on_pull(number).code
    assert "agrees with people on 70% → 50%" in active.report(number)
    assert "false passes 2 → 5, false fails 1 → 0" in active.report(number)
    before = model.calls
    active.on_pull(number, env=NO_KEY)
    assert "70% → 50%" in active.report(number)
    assert model.calls == before

    active.project.write({"verdicts.csv": "nonsense\nhere"})
    active.push()
    assert active.on_pull(number).code == code
    assert "no column `reply`" in active.report(number)
