"""`gate: balance`, floors and `refbot accept`, on a laptop."""

from tests.support import trades
from tests.support.model import always_delivery, sorts
from tests.support.project import RECORDINGS
from tests.support.trades import EASY, trade


def lands(project):
    project.commit()
    project.git("branch", "-f", "main")


def on_a_branch(project, model, **options):
    trades.set_up(project, model, **options).git("switch", "-q", "-c", "change")
    return project


def test_a_tolerance_counts_from_the_reference_and_not_per_merge(project, model):
    project.edit("refbot.yml", "name: label,", "name: label, tolerance: 0.05,")
    on_a_branch(project, model)
    trade(project, 0, EASY[:2])
    assert project.recorded_gate().code == 0
    lands(project)
    trade(project, 0, EASY[:4])
    assert project.recorded_gate().findings() == {"worse"}


def test_gains_on_one_check_do_not_pay_for_a_loss_on_another(project, model):
    project.edit("refbot.yml", "checks:\n", "checks:\n  - {name: short, type: length, max: 40}\n")
    on_a_branch(project, model)
    trade(project, 10)
    project.append("prompt.md", "Be wordy.")
    padding = {False: "", True: " " * 40}
    model.answer = lambda text: trades.obeys_the_list(text).replace(
        " ", padding["20 about" in text and "wordy" in text]
    )
    result = project.recorded_gate()
    assert (result.code, result.lane["broke"], len(result.lane["fixed"])) == (1, ["delivery-20"], 10)


def test_a_fix_whose_second_looks_are_missing_pays_for_nothing(project, model):
    on_a_branch(project, model)
    trade(project, 2, EASY[:1])
    assert project.recorded_gate().code == 0
    lines = project.read(RECORDINGS).splitlines(True)
    project.write({RECORDINGS: "".join(line for line in lines if '"draw":2' not in line or EASY[0] in line)})
    assert (project.gate().code, project.gate().findings()) == (2, {"outdated"})


def test_a_floor_blocks_only_if_two_more_runs_are_under_it(project, model):
    project.edit("refbot.yml", "threshold: 0.3", "threshold: 0.95")
    unlucky = [always_delivery]
    model.answer = lambda text: (unlucky.pop() if unlucky and "1 about a refund" in text else sorts)(text)
    project.ok("record")
    assert "under its floor in this run but not when asked again" in project.ok("check").text
    lines = project.read(RECORDINGS).splitlines(True)
    project.write({RECORDINGS: "".join(line for line in lines if '"draw":1' not in line)})
    assert project.refbot("check", "--json").findings() == {"floor"}
    model.answer, before = always_delivery, model.calls
    project.ok("record", "--all")
    assert (project.refbot("check", "--json").findings(), model.calls - before) == ({"floor"}, 36)


def test_accepting_makes_no_call_and_covers_only_the_change_that_adds_it(guarded, model):
    guarded.worsen()
    assert guarded.refbot("accept", "--base", "main", "too early").code == 2
    guarded.drop_lines("cases.csv", "delivery-8")
    guarded.ok("record")
    assert guarded.refbot("accept", "--base", "main").code == 64
    before = model.calls
    guarded.ok("accept", "--base", "main", "refunds", "moved")
    result = guarded.gate()
    assert (result.code, result.findings("accepted"), model.calls) == (0, {"worse", "weaker"}, before)
    assert result.target["accepted"]["reason"] == "refunds moved"
    lands(guarded)
    guarded.edit("prompt.md", "is delivery", "is fine")
    guarded.ok("record", "--base", "main")
    lands(guarded)
    guarded.edit("prompt.md", "is fine", "is delivery")
    assert guarded.recorded_gate().findings() == {"worse"}


def test_a_contract_cannot_be_accepted(guarded, model):
    guarded.edit("prompt.md", "Sort", "File")
    model.answer = lambda text: "Sorry." if "Question 1 " in text else sorts(text)
    guarded.ok("record")
    result = guarded.refbot("accept", "--base", "main", "please")
    assert (result.code, "cannot be accepted" in result.text, guarded.gate().findings()) == (1, True, {"contract"})
