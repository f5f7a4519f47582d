"""Each way around the gate stays red, and the honest way through it goes green."""

import json

import pytest

from tests.support.model import always_delivery, sorts
from tests.support.project import RECORDINGS, REFERENCE
from tests.support.server import Response


@pytest.fixture(params=["strict", pytest.param("balance", marks=pytest.mark.slow)])
def project(project, request):
    """Every dodge is tried under both gates. The second round runs with the slow tests."""
    project.edit("refbot.yml", "targets:\n", f"gate: {request.param}\ntargets:\n")
    project.commit()
    return project


def delete_the_cases(project):
    project.drop_lines("cases.csv", "refund-")


def suspend_the_cases(project):
    project.edit("cases.csv", ",refund,\n", ",refund,flaky\n")


def rename_the_cases(project):
    project.edit("cases.csv", "refund-", "money-")


def edit_the_expected_answers(project):
    project.edit("cases.csv", ",refund,\n", ",delivery,\n")


def delete_the_check(project):
    project.write({"refbot.yml": project.read("refbot.yml").partition("checks:")[0]})


def redefine_the_check(project):
    project.edit("refbot.yml", 'type: equals, path: $.label, value: "{{ expected }}"', "type: exists, path: $.label")


def narrow_the_check(project):
    project.edit("cases.csv", ",suspended", ",tags")
    project.edit("cases.csv", ",delivery,\n", ",delivery,easy\n")
    project.edit("refbot.yml", "name: label,", "name: label, tags: easy,")


def lower_the_floor(project):
    project.edit("refbot.yml", "threshold: 0.3", "threshold: 0.1")


def widen_the_tolerance(project):
    project.edit("refbot.yml", "name: label,", "name: label, tolerance: 1,")


def loosen_the_contract(project):
    project.edit("refbot.yml", "type: is_json", "type: is_json, allow: 50%")


def rename_the_target(project):
    project.edit("refbot.yml", "main:", "other:")


def rename_the_suite(project):
    project.edit("refbot.yml", "name: triage", "name: sorting")


def rename_the_tenant(project):
    project.append("refbot.yml", "tenant: acme\n")


WEAKER = [
    delete_the_cases,
    suspend_the_cases,
    delete_the_check,
    narrow_the_check,
    lower_the_floor,
    widen_the_tolerance,
    loosen_the_contract,
]
RENAMED = [rename_the_target, rename_the_suite, rename_the_cases]
HIDING = [edit_the_expected_answers, redefine_the_check]


@pytest.mark.parametrize("dodge", [*WEAKER, *RENAMED, *HIDING, rename_the_tenant])
def test_a_dodge_stays_red_until_it_is_accepted_with_a_reason(guarded, dodge):
    guarded.worsen()
    dodge(guarded)
    dodged = guarded.recorded_gate()
    assert (dodged.code, dodged.json["verdict"]) == (1, "worse")
    kinds = dict.fromkeys(HIDING, "hidden") | dict.fromkeys(RENAMED, "worse")
    assert kinds.get(dodge, "weaker") in dodged.findings()

    guarded.refbot("run", "--runs", 3)
    guarded.ok("promote", "--accept", "we talked it over")
    accepted = guarded.gate()
    assert (accepted.code, accepted.findings("accepted")) == (0, dodged.findings())
    assert "`we talked it over`" in guarded.ok("check", "--base", "main").text


@pytest.mark.parametrize("edit", WEAKER)
def test_a_suite_that_only_lost_things_is_accepted_with_no_new_call(guarded, model, edit):
    edit(guarded)
    assert guarded.gate().findings() == {"weaker"}
    assert guarded.refbot("promote").code == 64
    calls = model.calls
    guarded.ok("promote", "--accept", "no longer sold")
    assert (guarded.gate().code, guarded.gate().findings("accepted"), model.calls) == (0, {"weaker"}, calls)


def test_a_worse_prompt_is_blocked_with_its_cases_and_their_confusion(guarded):
    guarded.worsen()
    assert (guarded.gate().code, guarded.gate().findings()) == (2, {"outdated"})
    result = guarded.recorded_gate()
    assert result.code == 1
    assert {status: n for status, n in result.lane["counts"].items() if n} == {"worse": 4, "unchanged": 8}
    shown = guarded.refbot("check", "--base", "main")
    assert "4 of 4 broken cases are `refund` answered as `delivery`" in shown.text
    assert "4 worse, 8 unchanged" in shown.text
    assert max(map(len, shown.out.split("\n"))) <= 80


def test_switching_to_a_worse_model_is_gated(guarded, model):
    guarded.edit("refbot.yml", "model: tiny", "model: tinier")
    model.by_model = {"tinier": always_delivery}
    assert guarded.recorded_gate().findings() == {"worse"}


def test_a_second_target_is_not_gated_by_the_first_ones_reference(guarded, model):
    guarded.edit(
        "refbot.yml", "targets:\n", 'targets:\n  cheap: {provider: openai, model: t, base_url: "${LLM_URL}"}\n'
    )
    model.answer = always_delivery
    assert guarded.recorded_gate().code == 0


def test_making_the_failing_case_error_neither_passes_nor_raises_accuracy(guarded, model):
    guarded.worsen()
    model.answer = lambda text: Response({"error": "no"}, 400) if "about a refund" in text else sorts(text)
    result = guarded.recorded_gate()
    assert (result.code, result.json["verdict"], result.lane["figures"][0]["value"]) == (2, "unjudged", None)


def test_overwriting_the_reference_with_worse_scores_and_no_reason_is_blocked(guarded):
    guarded.worsen()
    (guarded.folder / REFERENCE).unlink()
    guarded.promoted(3)
    assert guarded.ok("check").code == 0
    assert guarded.recorded_gate().findings() == {"worse"}


@pytest.mark.parametrize("content", [None, "", "{}", "edit", "accept"])
def test_editing_or_deleting_the_reference_by_hand_is_blocked(guarded, content):
    if content is None:
        (guarded.folder / REFERENCE).unlink()
    elif content == "edit":
        guarded.edit(REFERENCE, "[1,1,1,1,1,1,1]", "[0,0,0,1,1,1,1]")
    elif content == "accept":
        guarded.edit(REFERENCE, '"accepted": null', '"accepted": {"reason": "trust me"}')
    else:
        guarded.write({REFERENCE: content})
    assert (guarded.gate().code, guarded.gate().findings()) == (1, {"reference"})


def test_an_acceptance_does_not_cover_a_later_edit(guarded):
    lower_the_floor(guarded)
    guarded.ok("promote", "--accept", "the floor was too high")
    guarded.worsen()
    assert guarded.recorded_gate().findings() == {"reference", "worse", "weaker"}


def test_an_acceptance_covers_no_broken_contract(guarded, model):
    guarded.worsen()
    model.answer = lambda text: "Sorry." if "Question 1 " in text else sorts(text)
    guarded.refbot("run", "--runs", 3)
    refused = guarded.refbot("promote", "--accept", "please")
    assert refused.code == 64
    assert "it broke the contract `shape` on `delivery-1`, `refund-1`" in refused.text


def test_deleting_the_recordings_is_not_adopting(guarded):
    (guarded.folder / RECORDINGS).unlink()
    assert guarded.gate().code == 2


def test_deleting_one_of_several_suites_is_blocked(guarded):
    guarded.write({"other.yml": guarded.read("refbot.yml").replace("name: triage", "name: other")})
    guarded.ok("run", "--runs", 3, "--suite", "other.yml")
    guarded.ok("promote", "--suite", "other.yml")
    guarded.commit()
    guarded.git("branch", "-f", "main")
    guarded.git("rm", "-q", "refbot.yml")
    result = guarded.refbot("check", "--base", "main", "--suite", "*.yml", "--json")
    assert (result.code, result.findings()) == (1, {"weaker"})


def test_moving_the_suite_to_another_folder_takes_the_gate_along(guarded):
    (guarded.folder / "evals").mkdir()
    guarded.git("mv", ".refbot", "refbot.yml", "prompt.md", "cases.csv", "evals")
    flags = ("--base", "main", "--suite", "evals")
    guarded.ok("check", *flags)
    guarded.edit("evals/prompt.md", "Money back is a refund", "All is delivery")
    guarded.ok("record", *flags)
    assert guarded.refbot("check", *flags, "--json").findings() == {"worse"}


def test_the_same_reply_with_a_lower_score_is_worse_at_once(project, model):
    project.write(
        {
            "own.py": "from words import GOOD\ndef ok(reply, case):\n    return GOOD in reply\n",
            "words.py": "GOOD = 'label'",
        }
    )
    project.edit("refbot.yml", "checks:\n", "checks:\n  - {type: python, function: 'own.py:ok'}\n")
    project.promoted(3)
    project.commit()
    project.write({"words.py": "GOOD = 'delivery'"})
    result = project.gate()
    assert (result.findings(), result.lane["counts"]["worse"], model.calls) == ({"worse"}, 4, 36)


def test_a_reference_holds_no_model_output(project, model):
    model.answer = lambda text: json.dumps({"label": "a secret thought"}) if "Question 1 " in text else sorts(text)
    project.append("refbot.yml", "  - {type: f1}\n")
    project.promoted(3)
    assert "secret thought" in project.read(RECORDINGS)
    assert "secret thought" not in project.read(REFERENCE)
