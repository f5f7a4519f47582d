"""New, edited, redefined and renamed tests are shown and guarded at once, and hide nothing."""

import json
import sys

import pytest

from tests.support import trades
from tests.support.actions import Repository
from tests.support.model import sorts
from tests.support.project import RECORDINGS, REFERENCE, RULE, WORSE, cases
from tests.support.trades import EASY, trade

LABEL = 'type: equals, path: $.label, value: "{{ expected }}"'
OWN = "from words import good\n\ndef ok(reply, case):\n    return good(reply, case)\n"
WORDS = "def good(reply, case):\n    return case['expected'] in reply\n"
APP = """
import json, os, sys, urllib.request
from words import PROMPT
body = {"model": "tiny", "messages": [{"role": "user", "content": f"<{PROMPT}> {json.load(sys.stdin)['message']}"}]}
reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode())
print(json.load(reply)["choices"][0]["message"]["content"])
"""
INCIDENT = "".join(f"refund-{n},Question {n} about a refund,refund,\n" for n in (7, 8, 9))


def lands(project):
    project.refbot("record", "--base", "main")
    project.commit()
    project.git("branch", "-f", "main")


def branch(project):
    project.promoted(3)
    project.commit()
    project.git("switch", "-q", "-c", "change")
    return project


def shown(project):
    project.refbot("record", "--base", "main")
    return project.refbot("check", "--base", "main")


@pytest.fixture
def coded(project):
    project.write({"checks.py": OWN, "words.py": WORDS})
    project.edit("refbot.yml", LABEL, "type: python, function: 'checks.py:ok'")
    return branch(project)


def test_a_redefined_check_guards_once_it_is_merged_and_the_promotion_needs_a_reason(coded):
    coded.append("checks.py", "# A comment\n")
    assert coded.gate().code == 0
    lands(coded)
    coded.worsen()
    assert (coded.recorded_gate().code, len(coded.gate().lane["broke"])) == (1, 4)
    lands(coded)
    coded.refbot("run", "--runs", 3)
    refused = coded.refbot("promote", "--base", "main")
    assert (refused.code, "Worse than the reference: 4 cases broke" in refused.text) == (64, True)


def test_a_harmless_edit_after_a_redefinition_is_promoted_with_no_reason(guarded):
    guarded.edit("refbot.yml", "path: $.label,", "path: $.label, ignore_case: true,")
    lands(guarded)
    guarded.edit("prompt.md", "Sort", "File")
    lands(guarded)
    guarded.ok("run", "--runs", 3)
    guarded.ok("promote", "--base", "main")


def test_a_module_that_a_check_imports_is_part_of_its_rule(coded):
    coded.worsen()
    coded.edit("words.py", "case['expected'] in reply", "True")
    assert (coded.recorded_gate().code, coded.gate().findings()) == (1, {"hidden", "weaker"})


@pytest.mark.slow
def test_widening_ignore_is_a_loosened_rule_and_lane_b_sees_an_edit_inside_it(project, github):
    project.write({"app.py": APP, "words.py": f"PROMPT = '{RULE}'", "cases.csv": cases(1, 1)})
    project.edit("refbot.yml", "provider: openai", f"provider: command, run: ['{sys.executable}', -S, app.py]")
    project.drop_lines("refbot.yml", "prompt:")
    branch(project)
    project.set_target("ignore: '<.*>'")
    assert "target `main`: ignores more (`<.*>`)" in shown(project).text
    assert project.gate().findings() == {"weaker"}
    lands(project)
    project.git("switch", "-q", "main")
    repo = Repository(project, github.forge)
    repo.branch("inside")
    project.write({"README.md": "Hello"})
    number = repo.open_pull()
    assert repo.on_pull(number).outputs["live_verdict"] == "skipped"
    project.edit("words.py", RULE, WORSE)
    repo.push()
    assert repo.on_pull(number).outputs["live_verdict"] == "worse"


@pytest.mark.parametrize(
    ("schema", "code"),
    [
        ({}, 1),
        ({"type": "object", "required": ["label"], "properties": {"label": {"enum": ["refund", "delivery", "x"]}}}, 1),
        (
            {
                "type": "object",
                "required": ["label"],
                "properties": {"label": {"enum": ["delivery", "refund"], "type": "string"}},
                "title": "T",
                "additionalProperties": False,
            },
            0,
        ),
    ],
)
def test_a_redefined_contract_needs_a_reason_unless_it_is_plainly_no_weaker(project, schema, code):
    old = {"type": "object", "required": ["label"], "properties": {"label": {"enum": ["refund", "delivery"]}}}
    project.write({"shape.json": json.dumps(old)})
    project.edit("refbot.yml", "type: is_json", "type: json_schema, schema: shape.json")
    branch(project).write({"shape.json": json.dumps(schema)})
    assert project.gate().code == code


@pytest.mark.parametrize("gate", ["strict", "balance"])
@pytest.mark.slow
def test_an_incident_is_shown_then_fixed_then_guarded(project, model, gate):
    trades.set_up(project, model, gate).git("switch", "-q", "-c", "change")
    incident = ["refund-7", "refund-8", "refund-9"]
    trade(project, 0, incident)
    lands(project)
    project.append("cases.csv", INCIDENT)
    added = shown(project)
    assert (added.code, "but 3 new cases fail" in added.text) == (0, True)
    lands(project)
    trade(project)
    assert "improved: accuracy 0.76 → 0.81: 3 fixed, 0 broke" in shown(project).text
    lands(project)
    trade(project, 0, incident)
    undone = shown(project)
    assert (undone.code, "got worse: accuracy 0.81 → 0.76: 0 fixed, 3 broke" in undone.text) == (1, True)


def test_new_cases_under_the_floor_get_both_figures_and_known_failure_as_the_way_in(project, model):
    project.edit("refbot.yml", "threshold: 0.3", "threshold: 0.78")
    trades.set_up(project, model).git("switch", "-q", "-c", "change")
    rows = [f"new-{n},Question {n} about a refund,{'delivery' if n < 77 else 'refund'}," for n in range(70, 80)]
    project.append("cases.csv", "\n".join(rows) + "\n")
    under = shown(project)
    assert (under.code, "3 of 10 new cases pass" in under.text) == (1, True)
    assert "Accuracy is 0.73 over all 70 cases, and 0.80 → 0.80 over the 60 that can be compared." in under.text
    assert ("new-76 Question" in under.text, "delivery-1 Question" in under.text) == (True, False)
    assert "give them the tag `known_failure`" in under.text
    project.edit("cases.csv", "refund,delivery,\n", "refund,delivery,known_failure\n")
    assert project.gate().code == 0
    lands(project)
    project.edit("cases.csv", "70 about a refund,delivery", "70 about a refund,refund")
    assert "Remove the tag `known_failure` from `new-70`, which now passes." in shown(project).text


def test_tags_cannot_take_a_guard_off_a_case_without_a_reason(project, model):
    trades.set_up(project, model, tags={EASY[0]: "must_pass"}).git("switch", "-q", "-c", "change")
    project.edit("cases.csv", "must_pass", "known_failure")
    text = shown(project).text
    assert ("no longer tagged must_pass" in text, "tagged known_failure although passing" in text) == (True, True)
    assert project.gate().findings() == {"weaker"}


@pytest.mark.parametrize(("expected", "said"), [("delivery", "fails"), ("REFUND", "fails"), ("refund ", None)])
def test_a_corrected_case_says_what_changed_and_whether_it_passes(guarded, expected, said):
    guarded.edit("cases.csv", "1 about a refund,refund", f"1 about a refund,{expected}")
    text = shown(guarded).text
    assert ("holds" in text) == (said is None)
    assert (f"The edited case `refund-1` fails: `expected` `refund` → `{expected}`." in text) == bool(said)


def test_an_edited_rubric_is_shown_by_what_it_does_and_record_says_what_it_spends(project, model):
    def judge(text):
        verdict = "fail" if "rhymes" in text else "pass"
        return json.dumps({"reason": "No rhyme here.", "verdict": verdict}) if "The reply is" in text else sorts(text)

    model.answer = judge
    target = '{provider: openai, model: big, base_url: "${LLM_URL}"}'
    project.edit(
        "refbot.yml",
        "checks:\n",
        f"checks:\n  - {{name: tone, type: judge, rubric: The reply is polite, target: {target}}}\n",
    )
    branch(project)
    for old, new in (("polite", "one that rhymes"), ("one that rhymes", "polite")):
        project.edit("refbot.yml", old, new)
        before = model.calls
        announced = project.ok("record", "--base", "main").text
        assert ("triage: 12 live calls." in announced, model.calls - before) == (True, 12)
        if "rhymes" in new:
            text = shown(project).text
            assert "has a redefined check: tone 1.00 → 0.00 on the same replies" in text
            assert ("+ rubric: The reply is one that" in text, "why: No rhyme here." in text) == (True, True)


def test_a_typo_fix_beside_a_harmless_rewording_passes_and_relabelling_does_not(guarded):
    guarded.edit("cases.csv", "Question 1 about a refund", "Question one about a refund")
    guarded.edit("prompt.md", "Sort", "File")
    assert guarded.recorded_gate().code == 0
    guarded.worsen()
    guarded.edit("cases.csv", ",refund,\n", ",delivery,\n")
    assert "On the old cases and checks, 4 cases broke" in shown(guarded).text


RENAMES = {
    "case": ("cases.csv", "refund-", "money-"),
    "check": ("refbot.yml", " label,", " sorted,"),
    "target": ("refbot.yml", "main:", "other:"),
    "suite": ("refbot.yml", "name: triage", "name: sorting"),
}


@pytest.mark.parametrize("what", RENAMES)
@pytest.mark.slow
def test_a_rename_is_free_and_the_gate_and_the_history_follow_it(guarded, model, what):
    guarded.edit(*RENAMES[what])
    calls = model.calls
    assert (guarded.gate().code, guarded.gate().lane["counts"]["unchanged"]) == (0, 12)
    assert guarded.refbot("promote", "--base", "main", "--accept", "renamed").code == 64
    assert (guarded.has(REFERENCE), guarded.has(RECORDINGS), model.calls) == (True, True, calls)
    guarded.commit()
    guarded.git("branch", "-f", "main")
    assert guarded.ok("status", "--json").target["candidate"] is None
    guarded.worsen()
    assert guarded.recorded_gate().findings() == {"worse"}
    guarded.edit("prompt.md", WORSE, "Think.")
    guarded.promoted(3)
    assert (guarded.gate().code, guarded.has(REFERENCE)) == (0, what in ("case", "check"))
    guarded.commit()
    assert len(guarded.ok("history", "--json").target["promotions"]) == 2


def test_swapping_ids_or_renaming_a_case_while_changing_it_hides_no_loss(project, model):
    trades.set_up(project, model, "strict").git("switch", "-q", "-c", "change")
    trade(project, 1, ["delivery-20"])
    rows = project.read("cases.csv")
    project.write(
        {
            "cases.csv": rows.replace("delivery-1,", "x,")
            .replace("delivery-20,", "delivery-1,")
            .replace("x,Q", "delivery-20,Q")
        }
    )
    assert project.recorded_gate().findings() == {"hidden"}
    project.write(
        {
            "cases.csv": rows.replace(
                "delivery-20,Question 20 about a delivery,delivery", "new,Question 20 about a delivery,other"
            )
        }
    )
    assert project.recorded_gate().findings() == {"weaker"}


def test_a_promotion_that_would_leave_a_renamed_tenant_unguarded_changes_no_file(guarded):
    guarded.append("refbot.yml", "tenant: acme\n")
    assert guarded.refbot("promote", "--accept", "renamed").code == 64
    assert guarded.git("status", "--short") == "M refbot.yml"


def test_a_moved_suite_keeps_its_history_or_is_told_to_move_its_folder(guarded):
    (guarded.folder / "evals").mkdir()
    guarded.git("mv", "refbot.yml", "prompt.md", "cases.csv", "evals")
    assert "Move that folder to `evals/.refbot`." in guarded.refbot("check", "--base", "main", "--suite", "evals").text
    promoted = guarded.git("rev-parse", "HEAD")
    guarded.git("mv", ".refbot", "evals")
    guarded.commit()
    (only,) = guarded.ok("history", "--suite", "evals", "--json").target["promotions"]
    assert only["commit"] == promoted


@pytest.mark.parametrize("base", [(), ("--base", "main")])
def test_checking_some_cases_removes_none(guarded, base):
    result = guarded.ok("check", "--case", "refund-1", "--json", *base)
    assert list(result.lane["cases"]) == ["refund-1"]
