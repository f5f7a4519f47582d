"""Nobody is blocked for what somebody else did."""

from tests.support.model import always_delivery
from tests.support.project import RECORDINGS, REFERENCE


def lands(project, branch):
    project.commit()
    project.git("switch", "main")
    project.git("merge", branch)


def test_a_prompt_edit_and_a_case_edit_that_merge_separately_both_pass(guarded):
    guarded.edit("cases.csv", "Question 1 about a refund", "A query about a refund")
    edited = guarded.recorded_gate()
    assert (edited.code, edited.lane["counts"]["edited"]) == (0, 1)
    lands(guarded, "change")
    guarded.git("switch", "-c", "prompt")
    guarded.edit("prompt.md", "Sort the", "Please sort the")
    assert guarded.recorded_gate().code == 0
    lands(guarded, "prompt")
    guarded.git("switch", "-c", "another-case")
    guarded.edit("cases.csv", "Question 2 about a refund", "A second query about a refund")
    assert guarded.recorded_gate().code == 0


def test_a_loss_that_the_base_branch_has_is_inherited_and_a_further_one_is_not(guarded):
    guarded.worsen()
    guarded.drop_lines("cases.csv", "delivery-8")
    guarded.refbot("record")
    lands(guarded, "change")
    guarded.git("switch", "-c", "unrelated")
    guarded.write({"README.md": "Hello"})
    assert (guarded.gate().code, guarded.gate().findings("inherited")) == (0, {"worse", "weaker"})
    guarded.drop_lines("cases.csv", "delivery-7")
    assert guarded.gate().findings() == {"weaker"}


def test_a_branch_is_not_blamed_for_cases_that_main_gained_since(guarded):
    guarded.git("switch", "main")
    guarded.append("cases.csv", "refund-9,More about a refund,refund,\n")
    guarded.promoted(3)
    guarded.commit()
    guarded.git("switch", "change")
    assert (guarded.gate().code, guarded.gate().findings()) == (0, set())


def test_an_open_prompt_edit_passes_after_a_promotion_merges(guarded, model):
    guarded.edit("prompt.md", "Sort the", "Please sort the")
    guarded.ok("record")
    guarded.commit()
    guarded.git("switch", "main")
    model.version = "tiny-2"
    guarded.promoted(3)
    guarded.commit()
    guarded.git("switch", "change")
    assert guarded.gate().code == 0

    guarded.git("merge", "main", check=False)
    assert "<<<<<<<" in guarded.read(RECORDINGS)
    assert "a merge left it in conflict. Run `refbot record`" in guarded.refbot("check").text
    calls = model.calls
    assert (guarded.recorded_gate().code, model.calls) == (
        0,
        calls + 12,
    )  # Two versions answered, so the base is asked.


def test_new_cases_and_checks_are_listed_and_not_compared(guarded):
    guarded.append("cases.csv", "hard,Something about a refund,delivery,\n")
    guarded.edit("refbot.yml", "checks:\n", "checks:\n  - {name: signed, type: contains, value: Acme}\n")
    result = guarded.recorded_gate()
    assert (result.code, result.lane["counts"]["new"]) == (0, 1)
    (accuracy,) = result.lane["movements"]
    assert (accuracy["after"]["value"], accuracy["after"]["cases"]) == (1, 12)
    assert {(edit["name"], edit["what"]) for edit in result.lane["edits"]} == {("hard", "new"), ("signed", "new")}


def test_a_redefined_check_is_refused_by_name_while_the_others_stay_enforced(project):
    project.edit("refbot.yml", "checks:\n", "checks:\n  - {name: short, type: length, max: 99}\n")
    project.promoted()
    project.commit()
    project.edit("refbot.yml", "max: 99", "max: 5")
    assert "check `short`: redefined" in project.ok("check", "--base", "main").text
    project.worsen()
    assert project.recorded_gate().findings() == {"worse"}


def test_a_flip_from_a_raised_threshold_reads_as_a_rule_change(project):
    project.edit(
        "refbot.yml", "checks:\n", "checks:\n  - {type: similarity, path: label, value: refunds, threshold: 0.9}\n"
    )
    project.promoted(3)
    project.commit()
    project.edit("refbot.yml", "threshold: 0.9", "threshold: 0.99")
    assert (
        "Rule change: an edited threshold changes pass or fail for `refund-1`"
        in project.ok("check", "--base", "main").text
    )


def test_an_improvement_is_announced_on_the_same_evidence(project):
    project.worsen()
    project.promoted()
    project.commit()
    project.edit("prompt.md", "Anything about an order is delivery.", "Think.")
    result = project.recorded_gate()
    assert (result.code, result.json["verdict"], result.lane["counts"]["improved"]) == (0, "improved", 4)


def test_one_bad_draw_is_within_noise_and_check_replays_its_second_looks(guarded, model):
    right, answers = model.answer, [always_delivery]
    model.answer = lambda text: (answers.pop() if answers and "1 about a refund" in text else right)(text)
    guarded.ok("record", "--all")
    calls, result = model.calls, guarded.gate()
    assert (result.code, result.lane["cases"]["refund-1"]["status"], model.calls) == (0, "within noise", calls)


def test_a_checkout_with_windows_line_ends_changes_nothing(guarded):
    for name in ("refbot.yml", "prompt.md", "cases.csv", REFERENCE, RECORDINGS):
        guarded.write({name: "\ufeff" + guarded.read(name).replace("\n", "\r\n")})
    result = guarded.gate()
    assert (result.code, result.json["verdict"], result.target["findings"]) == (0, "unchanged", [])


def test_with_no_recordings_only_adding_refbot_or_leaving_the_suite_alone_passes(project, model):
    assert "Next: run `refbot record --base main`" in project.ok("check", "--base", "main").text
    assert project.refbot("check").code == 2
    project.worsen()
    assert project.refbot("check", "--base", "main").code == 2
    project.git("rm", "-q", "--cached", "refbot.yml")
    project.git("commit", "-qm", "Take the suite out")
    assert "Next: get the suite onto `main`" in project.ok("check", "--base", "main").text
    assert model.calls == 0


def test_a_suite_with_nothing_left_to_compare_does_not_claim_to_hold(guarded):
    guarded.edit("refbot.yml", "$.label", "$.lable")
    under = guarded.refbot("check").text
    assert "fell under its floor: accuracy 0.00" in under
    assert "nothing at $.lable" in under
    guarded.edit("refbot.yml", "path: $.lable", "path: $.label, ignore_case: true")
    assert "could not be compared, as its cases or checks changed" in guarded.ok("check").text


def test_a_users_own_edit_is_never_put_down_to_an_upgrade(project):
    project.write({"prompt.prompty": "---\nname: sort\n---\nuser:\n" + project.read("prompt.md")})
    project.edit("refbot.yml", "prompt.md", "prompt.prompty")
    project.ok("record")
    project.edit("prompt.prompty", "Sort", "File")
    result = project.refbot("check")
    assert (result.code, "upgrade" in result.text) == (2, False)
