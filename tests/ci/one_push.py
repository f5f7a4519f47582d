"""The stories of a prompt edit, which run both on a fake GitHub and on a real forge."""

import json

from tests.support import trades
from tests.support.actions import Repository
from tests.support.project import REFERENCE
from tests.support.server import Response
from tests.support.trades import EASY, HARD, REFUNDS, trade

NO_KEY = {"LLM_URL": ""}


def open_trade(repo, fixed=0, broke=(), branch="edit"):
    repo.branch(branch)
    trade(repo.project, fixed, broke)
    return repo.open_pull()


def headline(repo, number):
    return repo.report(number).split("\n")[1]


def lane_a(job):
    return json.loads(job.workspace.read(job.outputs["json_report"]))["targets"][0]["lane_a"]


def one_push_gets_its_verdict_and_the_merge_stays_green(project, model, forge):
    repo = Repository(trades.set_up(project, model), forge)
    number, before = open_trade(repo, 10, EASY[:2]), model.calls
    head = repo.tip("edit")
    first = repo.on_pull(number)
    assert (first.code, first.outputs["verdict"], first.outputs["live_verdict"]) == (0, "improved", "improved")
    assert headline(repo, number) == "### ✅ triage improved: accuracy 0.80 → 0.93: 10 fixed, 2 broke"
    assert repo.report(number).index("<summary>2 cases broke") < repo.report(number).index("<summary>10 cases fixed")
    # One call for each case, and four to six more for each case that moved, on the two sides together.
    assert (repo.tip("edit"), model.calls - before) == (head, 60 + 10 * 4 + 2 * 6)

    before, right = model.calls, model.answer
    keyless = repo.on_pull(number, env=NO_KEY)
    assert (keyless.code, lane_a(keyless), model.calls) == (0, lane_a(first), before)
    model.answer = lambda _: Response({"error": "down"}, 401)
    down = repo.on_pull(number)
    assert (down.code, lane_a(down)) == (0, lane_a(first))
    model.answer = right

    repo.merge(number, "squash")
    assert repo.event("push", env=NO_KEY).code == 0
    repo.branch("unrelated")
    project.write({"README.md": "Hello"})
    unrelated = repo.open_pull()
    assert (repo.on_pull(unrelated, env=NO_KEY).code, repo.comments(unrelated)) == (0, [])
    assert repo.on_pull(forge.open_from_fork(repo, "unrelated"), env=NO_KEY).code == 0
    repo.back_to()
    assert "0.80 → 0.93" in project.ok("check", env=NO_KEY).text

    repo.event("workflow_dispatch")
    (promotion,) = repo.promotions()
    assert "accuracy 0.80 → 0.93: 10 fixed, 2 broke" in promotion["body"]
    assert (repo.on_pull(promotion["number"], env=NO_KEY).code, repo.issues()) == (0, [])


def two_open_pull_requests_merge_without_a_conflict(project, model, forge):
    repo = Repository(trades.set_up(project, model), forge)
    prompt = open_trade(repo, 3)
    repo.branch("cases")
    project.append("cases.csv", "refund-8,Question 8 about a refund,refund,\n")
    more = repo.open_pull()
    assert [repo.on_pull(number).code for number in (prompt, more)] == [0, 0]
    repo.merge(prompt)
    repo.merge(more)
    assert repo.event("push", env=NO_KEY).code == 2
    before = model.calls
    assert repo.event("push", runs=1).code == 0
    asked = [request for request in model.requests[before:] if "Question 8 about a refund" in str(request.body)]
    assert (repo.event("push", env=NO_KEY).code, len(asked)) == (0, 1)


def a_missing_recording_is_exit_2_where_it_cannot_be_made_or_kept(project, model, forge):
    repo = Repository(trades.set_up(project, model), forge)
    number, before = open_trade(repo, 10), model.calls
    assert [repo.on_pull(number, **how).code for how in ({"live": "never"}, {"env": NO_KEY})] == [2, 2]
    assert model.calls == before
    with forge.read_only() as token:
        advised = repo.on_pull(number, github_token=token)
    assert advised.code == 2
    assert "needs new recordings: live accuracy 0.80 → 0.97: 10 fixed, 0 broke" in advised.summary
    assert "only advice" in advised.summary
    assert "`contents: write`" in advised.summary


def the_balance_gate_blocks_what_does_not_add_up(project, model, forge):
    tags = {EASY[-1]: "must_pass"} | dict.fromkeys(EASY[10:15], "vip")
    repo = Repository(trades.set_up(project, model, tags=tags), forge)
    number = open_trade(repo, 1)
    for fixed, broke, said in [
        (2, EASY[:3], "got worse: accuracy 0.80 → 0.78: 2 fixed, 3 broke"),
        (12, REFUNDS[:4], "got worse on the label `refund`: accuracy 0.80 → 0.93: 12 fixed, 4 broke"),
        (12, EASY[10:14], "got worse on the tag `vip`: accuracy 0.80 → 0.93: 12 fixed, 4 broke"),
        (10, EASY[-1:], "broke a `must_pass` case: accuracy 0.80 → 0.95: 10 fixed, 1 broke"),
    ]:
        trade(project, fixed, broke)
        repo.push()
        assert (repo.on_pull(number).code, headline(repo, number)) == (1, f"### ❌ triage {said}")

    trade(project, 10)
    repo.push()
    assert repo.on_pull(number).code == 0
    repo.merge(number)
    later = open_trade(repo, 10, [HARD[0], *EASY[:2]], "later")
    assert repo.on_pull(later).code == 1
    assert headline(repo, later) == "### ❌ triage got worse: accuracy 0.97 → 0.92: 0 fixed, 3 broke"


def the_strict_gate_blocks_a_good_trade_and_loosening_it_needs_a_reason(project, model, forge):
    repo = Repository(trades.set_up(project, model, gate=None), forge)
    number = open_trade(repo, 10, EASY[:2])
    assert repo.on_pull(number).code == 1
    said = "broke cases, which `gate: strict` blocks: accuracy 0.80 → 0.93: 10 fixed, 2 broke"
    assert headline(repo, number) == f"### ❌ triage {said}"
    assert "With `gate: balance` in the suite file" in repo.report(number)

    project.append("refbot.yml", "gate: balance\n")
    repo.push()
    assert repo.on_pull(number).code == 1
    assert "The suite is weaker: gate `strict`: loosened to balance." in repo.report(number)
    repo.say(number, "/refbot accept we weigh our edits")
    repo.merge(number)
    assert repo.event("workflow_dispatch").code == 0
    (promotion,) = repo.promotions()
    repo.merge(promotion["number"])
    assert json.loads(project.read(REFERENCE))["setup"]["gate"] == "balance"


def an_acceptance_covers_its_losses_and_reaches_the_reference(project, model, forge):
    repo = Repository(trades.set_up(project, model), forge)
    number = open_trade(repo, 2, EASY[:3])
    assert repo.on_pull(number).code == 1
    before = model.calls
    repo.say(number, "/refbot accept these move to another team")
    assert (model.calls, "has an accepted loss" in headline(repo, number)) == (before, True)
    repo.back_to("edit")
    (added,) = project.git("show", "--format=", "--name-only").split()
    assert (added.startswith(".refbot/default/accepted/"), len(project.read(added)) < 300) == (True, True)

    project.write({"README.md": "Hello"})
    repo.push()
    assert repo.on_pull(number).code == 0
    trade(project, 2, EASY[:4])
    repo.push()
    deeper = repo.on_pull(number)
    blocking = [finding["cases"] for finding in lane_a(deeper)["findings"] if finding["effect"] == "blocks"]
    assert (deeper.code, blocking) == (1, [[EASY[3]]])

    trade(project, 2, EASY[:3])
    repo.push()
    repo.merge(number)
    assert repo.event("workflow_dispatch").code == 0
    (promotion,) = repo.promotions()
    assert "accuracy 0.80 → 0.78: 2 fixed, 3 broke" in promotion["body"]
    assert "`these move to another team`" in promotion["body"]
    assert (repo.on_pull(promotion["number"], env=NO_KEY).code, repo.issues()) == (0, [])
    repo.merge(promotion["number"])
    assert json.loads(project.read(REFERENCE))["accepted"]["reason"] == "these move to another team"
    assert not project.has(added)


def an_incident_is_shown_then_fixed_then_guarded(project, model, forge):
    incident = ["refund-7", "refund-8", "refund-9"]
    trades.set_up(project, model, "strict")
    trade(project, 0, incident)
    project.promoted(3)
    project.commit()
    repo = Repository(project, forge)
    repo.branch("incident")
    project.append("cases.csv", "".join(f"refund-{n},Question {n} about a refund,refund,\n" for n in (7, 8, 9)))
    number = repo.open_pull()
    assert repo.on_pull(number).code == 0
    assert headline(repo, number) == "### ⚠️ triage has no new loss, but 3 new cases fail"
    repo.merge(number)
    number = open_trade(repo, branch="fix")
    assert (repo.on_pull(number).code, "0.76 → 0.81: 3 fixed, 0 broke" in headline(repo, number)) == (0, True)
    repo.merge(number)
    number = open_trade(repo, 0, incident, "undo")
    assert (repo.on_pull(number).code, "0.81 → 0.76: 0 fixed, 3 broke" in headline(repo, number)) == (1, True)


STORIES = [
    an_incident_is_shown_then_fixed_then_guarded,
    one_push_gets_its_verdict_and_the_merge_stays_green,
    two_open_pull_requests_merge_without_a_conflict,
    a_missing_recording_is_exit_2_where_it_cannot_be_made_or_kept,
    the_balance_gate_blocks_what_does_not_add_up,
    the_strict_gate_blocks_a_good_trade_and_loosening_it_needs_a_reason,
    an_acceptance_covers_its_losses_and_reaches_the_reference,
]
