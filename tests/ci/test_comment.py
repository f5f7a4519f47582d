import json
import re

import pytest

from tests.ci.story import worse_pull
from tests.support.github import BOT, JOB_TOKEN
from tests.support.project import REFERENCE, cases
from tests.support.server import DROP, Response


def test_the_comment_tells_this_changes_edits_from_the_base_branchs(active):
    active.project.edit("prompt.md", "Sort the message.", "File the message.")
    active.project.ok("record")
    active.push()
    active.on_pull(number := worse_pull(active))
    own, _, merged = active.report(number).partition("(already on the base branch)")
    assert ("+ Anything about" in own, "+ File the" in own, "+ File the" in merged) == (True, False, True)


def test_old_replies_come_from_the_commit_of_the_promotion(repo, model):
    repo.project.edit("refbot.yml", "type: equals, path: $.label,", "type: contains,")
    right = model.answer
    model.answer = lambda text: right(text).replace("}", ', "from": "then"}')
    repo.project.promoted()
    repo.project.commit()
    model.answer = right
    repo.project.ok("record", "--all")
    repo.push()
    repo.on_pull(number := worse_pull(repo))
    assert '| `{"label": "refund", "from": "then"}` | `{"label": "delivery"}` |' in repo.report(number)


def test_a_long_thread_in_which_somebody_copies_the_marker_keeps_one_comment_of_ours(active, github):
    number = worse_pull(active)
    for _ in range(249):
        github.add_comment(number, "Any news?", "reader")
    active.on_pull(number)
    ours = next(comment for comment in github.comments.values() if comment["user"]["login"] == BOT)
    copied = dict(github.add_comment(number, ours["body"], "reader"))
    ours["body"] = ours["body"].partition("\n")[0]
    github.requests.clear()
    active.on_pull(number)
    assert (len(github.comments), github.comments[copied["id"]], len(github.bot_requests)) == (251, copied, 5)
    assert "got worse" in ours["body"]


@pytest.mark.slow
def test_an_older_run_that_finishes_later_leaves_the_newer_comment(active):
    number = worse_pull(active)
    older = active.prepare_pull(number)
    active.project.git("checkout", "main", "--", ".")
    active.project.edit("prompt.md", "Sort", "File")
    active.project.ok("record")
    active.push()
    active.on_pull(number)
    assert older.run().code == 1
    assert "✅" in active.report(number).split("\n")[1]


@pytest.mark.parametrize("fault", [Response("Bad gateway", 502), DROP])
@pytest.mark.slow
def test_a_failure_after_the_comment_was_created_leaves_one_comment(active, github, fault):
    github.interfere = lambda request, carry_out: (carry_out(), fault)[request.method == "POST"]
    job = active.on_pull(number := worse_pull(active))
    assert (len(active.comments(number)), "::warning title" in job.out) == (1, False)


def test_a_change_to_where_a_key_goes_is_stated_first(active):
    active.branch("reroute")
    active.project.set_target("api_key_env: DEPLOY_KEY")
    active.on_pull(number := active.open_pull())
    assert active.report(number).split("\n")[1:3] == [
        "> [!CAUTION]",
        "> **This change alters where a key is sent.** Review that first.",
    ]
    assert "`api_key_env` was the default and is `DEPLOY_KEY`" in active.report(number)


@pytest.mark.slow
def test_no_secret_reaches_a_log_comment_or_file(repo, model):
    key, pasted = "plain-secret-value", "sk-" + "a1" * 20
    repo.project.set_target("api_key_env: LLM_KEY")
    repo.project.append("prompt.md", f"Use {pasted}.\n")
    repo.push()
    right = model.answer
    model.answer = lambda text: right(text).replace("}", f', "echo": "{key} {JOB_TOKEN}"}}')
    first = repo.event("push", env={"LLM_KEY": key})
    (promotion,) = repo.promotions()
    model.answer = lambda _: Response({"error": {"message": f"Incorrect API key: {key}"}}, 401)
    repo.branch("edit")
    repo.project.worsen()
    job = repo.on_pull(number := repo.open_pull(), env={"LLM_KEY": key})
    assert "Incorrect API key: [redacted]" in repo.report(number)
    files = [
        f.read_text() for one in (first, job) for f in (one.workspace.folder / ".refbot").rglob("*") if f.is_file()
    ]
    branches = [repo.project.git("show", f"origin/{name}") for name in ("refbot/runs", promotion["head"]["ref"])]
    for text in (first.text, job.text, job.summary, repo.report(number), promotion["body"], *branches, *files):
        assert not any(secret in text for secret in (key, pasted, JOB_TOKEN))


def test_redact_keeps_scores_and_drops_inputs_replies_and_prompts(active):
    active.project.append("refbot.yml", "redact: true\n")
    job = active.on_pull(number := worse_pull(active))
    active.project.ok("report", "-o", "report.html")
    reports = [job.workspace.read(job.outputs[f"{kind}_report"]) for kind in ("json", "html")]
    for text in (active.report(number), job.summary, job.out, active.project.read("report.html"), *reports):
        assert "0.67" in text
        assert not any(word in text for word in ("Question", "Anything about", "Money back", "answered as"))


@pytest.mark.slow
def test_thousands_of_broken_cases_fit_in_a_comment_that_points_to_the_full_report(repo):
    project = repo.project
    project.write({"cases.csv": cases(1, 0)})
    project.ok("record")
    project.edit(
        "refbot.yml",
        "type: equals, path: $.label,",
        "type: python, function: 'own.py:ok'}\n  - {name: l, type: contains,",
    )
    project.write(
        {"own.py": "import rule\ndef ok(reply, case):\n    return rule.OK, 'why ' * 90", "rule.py": "OK = True"}
    )
    project.write(
        {
            "cases.csv": "id,message,expected\n"
            + "".join(f"c{n},Question 1 about a refund,refund\n" for n in range(5000))
        }
    )
    reference = _reference_of_replays(project)
    repo.push()
    repo.branch("worse")
    project.write({"rule.py": "OK = False"})
    job = repo.on_pull(number := repo.open_pull())
    body = repo.report(number)
    assert (job.code, len(body.encode()) < 60_000, body.count("```") % 2, len(reference) / 5000 < 400) == (
        1,
        True,
        0,
        True,
    )
    for text in ("got worse", "5,000 cases broke", "more, in the full report", "/actions/runs/"):
        assert text in body


def _reference_of_replays(project):
    """Hands the one recorded reply to every case as a shard's file, which spares 15,000 calls."""
    recording = json.loads(project.read(".refbot/default/recordings/triage/main.jsonl").split("\n")[1])
    project.ok("run", "--shard", "1/256", "--runs", 3)
    (file,) = (project.folder / "refbot-parts").glob("*.json")
    runs = [[recording | {"case": f"c{n}"} for n in range(5000)]] * 3
    file.write_text(json.dumps(json.loads(file.read_text()) | {"shard": {"index": 1, "total": 1}, "runs": runs}))
    project.ok("merge")
    project.ok("promote")
    return project.read(REFERENCE)


def test_a_comment_explains_its_counts_and_a_green_one_says_what_happens_next(active):
    active.branch("edit")
    active.project.worsen()
    active.on_pull(number := active.open_pull())
    assert re.search(
        r"(\d+)/(\d+) → 0/(\d+) means that it passed \1 of \2 times before, and 0 of \3", active.report(number)
    )
    active.project.git("checkout", "main", "--", ".")
    active.project.edit("prompt.md", "Sort", "File")
    active.push()
    active.on_pull(number)
    assert "**Next:** merge this when you are ready. The scheduled job then" in active.report(number)
