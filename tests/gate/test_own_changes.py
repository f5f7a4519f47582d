"""A pull request answers for what it changed, whatever the reference holds and whatever the provider does."""

import json
import re
from collections import Counter
from random import Random

import pytest

from tests.support import trades
from tests.support.actions import Repository
from tests.support.model import sorts
from tests.support.project import RECORDINGS, REFERENCE
from tests.support.server import Response
from tests.support.trades import EASY, HARD, trade

NO_KEY = {"LLM_URL": ""}


@pytest.fixture
def sixty(project, model):
    """Sixty cases under `gate: balance`, of which the reference fails twelve, on a branch."""
    trades.set_up(project, model).git("switch", "-q", "-c", "change")
    return project


def lands(project):
    project.commit()
    project.git("branch", "-f", "main")


def case_in(text):
    number, label = re.findall(r"Question (\d+) about a (\w+)", text)[-1]
    return f"{label}-{number}"


def reword(project):
    project.append("prompt.md", "Thanks.")


def without_reference(project):
    (project.folder / REFERENCE).unlink()
    lands(project)


@pytest.mark.parametrize("broken", [EASY[:5], HARD[:5]], ids=["other cases", "the same cases"])
@pytest.mark.parametrize("has_reference", [True, False])
def test_what_the_provider_fixed_pays_for_nothing(sixty, model, broken, has_reference):
    if not has_reference:
        without_reference(sixty)
    model.answer = lambda text: trades.obeys_the_list(text.replace("Get wrong", "").replace("Spoil", "Get wrong"))
    sixty.append("prompt.md", f"Spoil: {' '.join(broken)}")
    result = sixty.recorded_gate()
    assert (result.code, result.lane["fixed"], result.lane["broke"]) == (1, [], sorted(broken))


@pytest.mark.parametrize("has_reference", [True, False])
def test_what_the_provider_broke_is_not_the_changes_doing(sixty, model, has_reference):
    if not has_reference:
        without_reference(sixty)
    model.answer = lambda text: trades.obeys_the_list(f"Get wrong: {' '.join(EASY[:7])}\n{text}")
    reword(sixty)
    result = sixty.recorded_gate()
    (finding,) = result.target["findings"]
    assert (result.code, result.lane["broke"], finding["effect"], finding["cases"]) == (0, [], "inherited", EASY[:7])
    assert "That happened without this change." in finding["message"]


@pytest.mark.slow
def test_a_loss_blocks_while_the_reference_is_stale(project, model, github):
    repo = Repository(trades.set_up(project, model), github.forge)
    model.version = "tiny-2"
    repo.event("schedule", runs=1)
    repo.branch("edit")
    trade(project, 0, EASY[:5])
    number = repo.open_pull()
    assert [repo.on_pull(number, env=env).code for env in ({}, NO_KEY)] == [1, 1]
    assert "The reference is STALE" in repo.report(number)


@pytest.mark.slow
def test_the_second_pull_request_is_gated_with_no_promotion_and_no_recordings(repo, model):
    repo.branch("readme")
    repo.project.write({"README.md": "Hello"})
    assert (repo.on_pull(repo.open_pull()).code, model.calls) == (0, 0)
    repo.branch("edit")
    repo.project.worsen()
    number = repo.open_pull()
    job = repo.on_pull(number)
    assert (job.code, job.outputs["verdict"]) == (1, "worse")
    assert "accuracy 1.00 → 0.67: 0 fixed, 4 broke" in repo.report(number)
    assert model.calls == 2 * 12 + 4 * 5  # Lane B pays for nothing again.
    repo.project.edit("prompt.md", "Sort", "File")
    repo.push()
    assert repo.on_pull(number, env=NO_KEY).code == 2


def test_a_loss_blocks_with_no_reference(sixty):
    without_reference(sixty)
    trade(sixty, 0, EASY[:5])
    result = sixty.recorded_gate()
    assert (result.code, result.lane["broke"]) == (1, EASY[:5])
    assert "Worse than the base branch: 5 cases broke" in result.target["findings"][0]["message"]


def test_new_cases_hide_nothing(sixty):
    new = [f"delivery-{number}" for number in range(60, 68)]
    sixty.append("cases.csv", "".join(f"{case},Question {case[-2:]} about a delivery,delivery,\n" for case in new))
    trade(sixty, 0, new)
    assert (sixty.recorded_gate().code, sixty.gate().lane["broke"]) == (1, new)


def gain_a_variable(project):
    project.edit("cases.csv", ",tags\n", ",channel\n")
    project.edit("cases.csv", ",\n", ",chat\n")
    project.append("prompt.md", "Channel: {{ channel }}")


def rename_a_column(project):
    project.edit("cases.csv", "id,message", "id,text")
    project.edit("prompt.md", "{{ message }}", "{{ text }}")


@pytest.mark.parametrize("edit", [gain_a_variable, rename_a_column])
@pytest.mark.parametrize("has_ids", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_new_variable_or_a_renamed_column_is_no_loss_and_hides_none(sixty, edit, has_ids):
    edit(sixty)
    if not has_ids:
        sixty.git("stash")
        sixty.edit("cases.csv", "id,", "note,")
        sixty.ok("record", "--base", "main")
        lands(sixty)
        sixty.git("checkout", "stash", "--", "cases.csv", "prompt.md")
        sixty.edit("cases.csv", "id,", "note,")
    assert (sixty.recorded_gate().code, sixty.gate().target["findings"]) == (0, [])
    sixty.append("prompt.md", f"\nGet wrong: {' '.join(EASY[:5])}")
    assert (sixty.recorded_gate().code, len(sixty.gate().lane["broke"])) == (1, 5)


def test_a_typo_can_be_fixed_in_a_case_with_no_id(project):
    project.edit("cases.csv", "id,", "note,")
    project.edit("cases.csv", "Question 2 about a refund", "Qeustion 2 about a refund")
    project.promoted(3)
    project.commit()
    project.git("switch", "-c", "change")
    project.edit("cases.csv", "Qeustion", "Question")
    result = project.recorded_gate()
    assert (result.code, result.target["findings"], result.lane["counts"]["edited"]) == (0, [], 1)
    lands(project)
    project.promoted(3)
    lands(project)
    project.edit("cases.csv", "Question 2 about a refund", "Hello, I am writing about the refund")
    assert project.recorded_gate().findings() == {"weaker"}


def test_a_change_to_samples_is_no_loss(guarded, model):
    dice = Random(1)
    model.answer = lambda text: sorts(text) if dice.random() < 0.8 else "{}"
    guarded.append("refbot.yml", "samples: 5\n")
    assert (guarded.recorded_gate().code, guarded.gate().target["findings"]) == (0, [])


@pytest.mark.slow
def test_small_losses_in_one_tag_add_up(project, model):
    trades.set_up(project, model, tags=dict.fromkeys(EASY[:6], "vip")).git("switch", "-q", "-c", "change")
    trade(project, 2, EASY[:2])
    assert project.recorded_gate().code == 0
    lands(project)
    trade(project, 4, [*EASY[:2], *EASY[10:12]])
    assert project.recorded_gate().code == 0
    trade(project, 4, EASY[:4])
    result = project.recorded_gate()
    assert (result.code, result.target["findings"][0]["cases"]) == (1, EASY[2:4])
    assert "4 broke and 0 were fixed since the reference" in result.target["findings"][0]["message"]
    project.ok("accept", "--base", "main", "these customers left")
    assert project.gate().code == 0


def test_a_graded_score_that_falls_by_a_quarter_is_broken_above_its_threshold(project, model):
    check = "checks:\n  - {name: close, type: similarity, path: note, value: aaaaaaaaaa, threshold: 0.3}\n"
    project.edit("refbot.yml", "checks:\n", f"gate: balance\n{check}")

    def answer(text):
        note = "aaaaaa----" if "Thanks" in text and case_in(text) == "refund-1" else "a" * 10
        return json.dumps(json.loads(sorts(text)) | {"note": note})

    model.answer = answer
    project.promoted(3)
    project.commit()
    reword(project)
    assert (project.recorded_gate().code, project.gate().lane["broke"]) == (1, ["refund-1"])


def test_a_breach_blocks_only_if_it_shows_again(guarded, model):
    once = ["Sorry."]
    model.answer = lambda text: once.pop() if once else sorts(text)
    reword(guarded)
    assert (guarded.recorded_gate().code, guarded.gate().findings("advisory")) == (0, {"contract"})
    assert "1 of 12 replies broke the contract" in guarded.ok("check", "--base", "main").text[:200]
    lands(guarded)
    guarded.write({"README.md": "Hello"})
    assert (guarded.gate().code, guarded.gate().findings("inherited")) == (0, {"contract"})


def test_a_breach_that_the_base_shares_does_not_block_but_a_new_cases_does(guarded, model):
    model.answer = lambda text: "Sorry." if case_in(text) in ("refund-1", "refund-9") else sorts(text)
    reword(guarded)
    assert guarded.recorded_gate().code == 0
    guarded.append("cases.csv", "refund-9,Question 9 about a refund,refund,\n")
    assert guarded.recorded_gate().findings() == {"contract"}


def test_breaches_that_move_from_case_to_case_block(sixty, model):
    asked = Counter()

    def answer(text):
        asked[text] += 1
        breaks = "Thanks" in text and int(case_in(text).split("-")[1]) % 12 == asked[text]
        return trades.obeys_the_list(text) + " Sorry." * breaks

    model.answer = answer
    reword(sixty)
    assert "contract" in sixty.recorded_gate().findings()


@pytest.mark.parametrize(("passes_in", "exit_code", "calls"), [([1], 1, 5), ([1, 2, 4, 5], 0, 5), (range(9), 0, 3)])
def test_a_must_pass_case_is_judged_by_most_of_its_looks(project, model, passes_in, exit_code, calls):
    trades.set_up(project, model, tags={EASY[0]: "must_pass"})
    looks = []

    def answer(text):
        if case_in(text) != EASY[0]:
            return trades.obeys_the_list(text)
        looks.append(text)
        return sorts(text) if len(looks) in passes_in else "{}"

    model.answer = answer
    reword(project)
    assert (project.recorded_gate().code, len(looks)) == (exit_code, calls)


def test_a_coin_toss_is_within_noise_under_strict(guarded, model):
    dice = Random(3)
    model.answer = lambda text: "{}" if case_in(text) == "refund-1" and dice.random() < 0.5 else sorts(text)
    results = []
    for _ in range(7):
        reword(guarded)
        results.append(guarded.recorded_gate())
    assert [(result.code, result.lane["broke"]) for result in results] == [(0, [])] * 7
    assert "within noise" in {result.lane["cases"]["refund-1"]["status"] for result in results}


def test_strict_blocks_many_broken_cases_against_a_short_reference(project, model):
    trades.set_up(project, model, gate="strict")
    trade(project, 8, EASY[:10])
    result = project.recorded_gate()
    assert (result.code, len(result.lane["fixed"]), len(result.lane["broke"])) == (1, 8, 10)


def test_second_looks_belong_to_one_pair_of_systems(sixty, model):
    trade(sixty, 0, EASY[:5])
    assert sixty.recorded_gate().code == 1
    calls = model.calls
    assert (sixty.recorded_gate().code, model.calls) == (1, calls)
    model.answer = lambda text: trades.obeys_the_list(f"Get wrong: {' '.join(EASY[:5])}\n{text}")
    reword(sixty)
    assert sixty.recorded_gate().code == 0


def test_a_move_whose_looks_are_missing_is_never_green(sixty):
    trade(sixty, 0, EASY[:1])
    sixty.ok("record", "--base", "main")
    lines = sixty.read(RECORDINGS).splitlines(True)
    sixty.write({RECORDINGS: "".join(line for line in lines if '"draw":0' in line or "format" in line)})
    assert (sixty.gate().code, sixty.gate().findings()) == (2, {"outdated"})


def test_a_base_whose_model_is_gone_answers_from_what_is_stored(guarded, model):
    guarded.edit("refbot.yml", "model: tiny", "model: next")
    guarded.worsen()
    model.by_model = {"tiny": lambda _: Response({"error": "no such model"}, 404)}
    assert (guarded.recorded_gate().code, len(guarded.gate().lane["broke"])) == (1, 4)


def test_a_loss_within_the_tolerance_is_not_called_even(project, model):
    project.edit("refbot.yml", "name: label,", "name: label, tolerance: 0.05,")
    trades.set_up(project, model)
    trade(project, 0, EASY[:2])
    project.ok("record", "--base", "main")
    assert (
        "does not block, because that is within the check's `tolerance`" in project.ok("check", "--base", "main").text
    )


def test_a_case_that_the_base_fixed_is_worse_than_the_base_and_not_than_the_reference(sixty):
    trade(sixty, 3)
    sixty.ok("record", "--base", "main")
    lands(sixty)
    trade(sixty, 1)
    assert sixty.recorded_gate().target["findings"][0]["message"].startswith("Worse than the base branch: 2 cases")


def test_accepting_a_redefined_check_covers_no_later_loss_on_the_old_one(project):
    project.edit("cases.csv", "8 about a delivery,delivery", "8 about a delivery,other")
    project.promoted(3)
    project.commit()
    project.git("switch", "-c", "change")
    project.edit("refbot.yml", 'type: equals, path: $.label, value: "{{ expected }}"', "type: exists, path: $.label")
    assert "loosened" in project.ok("accept", "--base", "main", "any label will do").text
    lands(project)
    project.worsen()
    assert project.recorded_gate().code == 0
    lands(project)
    project.refbot("run", "--runs", 3)
    refused = project.refbot("promote", "--base", "main")
    assert (refused.code, "On the old cases and checks, 4 cases broke" in refused.text) == (64, True)


def test_compare_applies_the_gate_that_run_applied(project, model):
    trades.set_up(project, model)
    trade(project, 10, trades.REFUNDS[:4])
    ran, compared = project.refbot("run", "--json"), project.refbot("compare", "reference", "latest", "--json")
    assert (compared.code, compared.target["findings"]) == (1, ran.target["findings"])
    assert "with the label `refund`" in compared.target["findings"][0]["message"]


def test_compare_does_not_fail_a_floor_that_run_cleared(with_reference, model):
    with_reference.edit("refbot.yml", "threshold: 0.3", "threshold: 0.95")
    once = ["{}"]
    model.answer = lambda text: once.pop() if once else sorts(text)
    assert [with_reference.refbot(*words).code for words in (["run"], ["compare", "reference", "latest"])] == [0, 0]


@pytest.mark.slow
def test_an_inherited_edit_does_not_hide_a_live_failure(active, model):
    active.project.drop_lines("cases.csv", "delivery-8")
    active.push()
    active.branch("edit")
    reword(active.project)
    active.project.ok("record", "--base", "main")
    model.answer = lambda text: "{}" if "Thanks" in text and "refund" in case_in(text) else sorts(text)
    number = active.open_pull()
    assert (active.on_pull(number).code, "passes on its recordings, but not live" in active.report(number)) == (0, True)
