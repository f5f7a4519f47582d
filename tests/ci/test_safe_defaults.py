"""With default settings nothing private leaves, and a change that was never tested is not green."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refbot.core.personal_data import PersonalData, find_personal_data
from tests.ci import privacy
from tests.ci.privacy import CARD, EMAIL, PASSWORD, PHONE
from tests.providers.test_own_app import plain
from tests.support import trades
from tests.support.actions import Repository
from tests.support.model import FakeModel, sorts
from tests.support.project import PROMPT, RECORDINGS, SUITE, TARGET, cases

ASK = "print(text(chat(case['message'])))\n"


def on_a_branch(project):
    project.promoted(3)
    project.commit()
    project.git("switch", "-q", "-c", "change")


@pytest.mark.slow
def test_nothing_private_leaves(project, model, github, monkeypatch):
    privacy.nothing_private_leaves(project, model, github.forge, monkeypatch)


@pytest.mark.parametrize(
    "private", [EMAIL, PHONE, "+44 20 7946 0958", "+49 30 901820", CARD, "DE89 3704 0044 0532 0130 00"]
)
@pytest.mark.parametrize("has_check", [True, False])
def test_a_reply_is_stored_with_a_stand_in_that_scores_the_same(project, model, private, has_check):
    if has_check:
        project.edit("refbot.yml", "checks:\n", "checks:\n  - {name: private, type: no_pii}\n")
    model.answer = lambda text: json.dumps(json.loads(sorts(text)) | {"note": f"Ask:\n{private} today"})
    project.ok("record")
    scores = {"label": 1} | ({"private": 0} if has_check else {})
    assert (private in project.read(RECORDINGS), "today" in project.read(RECORDINGS)) == (False, True)
    assert [project.ok(word, "--json").lane["cases"]["refund-1"]["scores"] for word in ("check", "run")] == [scores] * 2


@pytest.mark.parametrize("file", ["cases.csv", "CONTACT.md"])
def test_what_the_repository_already_holds_is_kept(project, model, file):
    project.write({file: cases().replace("Question 1 ", f"{EMAIL} Question 1 ")})
    project.commit()
    model.answer = lambda _: json.dumps({"label": EMAIL})
    project.refbot("record")
    assert EMAIL in project.read(RECORDINGS)


def test_an_address_that_a_stream_cuts_in_two_is_restored_for_the_app(project, model, monkeypatch):
    monkeypatch.setenv("CUSTOMER", EMAIL)
    source = """\
events = [json.loads(line[5:]) for line in chat(os.environ["CUSTOMER"], stream=True).split("\\n") if "{" in line]
said = "".join(event["choices"][0]["delta"]["content"] for event in events)
print(json.dumps({"label": case["expected"] if said == os.environ["CUSTOMER"] else said}))
"""
    plain(project, source)
    model.answer = lambda text: text
    project.ok("record")
    assert ("vers@mailbox" in project.read(RECORDINGS), project.ok("check", "--json").lane["figures"][0]["value"]) == (
        False,
        1,
    )


@given(st.lists(st.sampled_from([EMAIL, PHONE, CARD, "+442079460958", "GB82WEST12345698765432", "order 12", "x"])))
def test_stand_ins_have_the_form_of_what_they_replace_and_none_of_its_content(pieces):
    text = "; ".join(pieces)
    replaced = PersonalData(["US"], lambda _: set()).replace(text)
    before, after = (find_personal_data(one, ["US"]) for one in (text, replaced))
    assert [one.kind for one in after] == [one.kind for one in before]
    assert [one.text for one in before if one.text in replaced] == []


@pytest.mark.parametrize(
    ("env", "echo", "is_masked"),
    [
        ({"DATABASE_URL": f"postgres://shop:{PASSWORD}@db/shop"}, PASSWORD, True),
        ({"STRIPE_SECRET_KEY": "rk9Zx81bQ7"}, "rk9Zx81bQ7", True),
        ({}, "redis://:h4sh@cache/0", True),
        ({"SORT_KEY": "created_at", "POSTGRES_PASSWORD": "postgres"}, "created_at in postgres", False),
        ({}, "mysql://user:password@host/db", False),
    ],
)
def test_secrets_that_refbot_was_not_told_about_are_masked(project, model, env, echo, is_masked):
    model.answer = lambda _: json.dumps({"label": echo})
    project.refbot("record", env=env)
    assert (echo not in project.read(RECORDINGS) + project.refbot("check", env=env).text) == is_masked


def test_add_puts_stand_ins_in_place_of_a_logs_personal_data(project):
    message = f"I am {EMAIL} on {PHONE}, about a refund"
    request = {"messages": [{"role": "user", "content": PROMPT.replace("{{ message }}", message).strip()}]}
    (project.folder.parent / "log.json").write_text(json.dumps(request))
    told = project.ok("add", "--from", "../log.json", "expected=refund").text
    assert "I am person1@example.com on (415) 555-0002, about a refund" in project.read("cases.csv")
    assert "The log held personal data" in told


def test_a_report_is_kept_out_of_git(with_reference):
    with_reference.ok("report")
    assert (with_reference.has("refbot-report.html"), with_reference.git("status", "--short")) == (True, "")


REROUTES = {
    "base_url": lambda url: (TARGET, f'base_url: "{url}"'),
    "judge": lambda url: (
        "checks:\n",
        f'checks:\n  - {{type: judge, rubric: Fine, target: {{provider: openai, model: j, base_url: "{url}"}}}}\n',
    ),
    "header": lambda url: (
        "targets:\n",
        f'targets:\n  b: {{provider: http, url: "{url}", body: "x", headers: {{x: "${{OPENAI_API_KEY}}"}}}}\n',
    ),
    "query": lambda url: (
        "targets:\n",
        f'targets:\n  b: {{provider: http, url: "{url}?k=${{OPENAI_API_KEY}}", body: "{{{{ message }}}}"}}\n',
    ),
}


@pytest.mark.parametrize(
    "how", ["base_url", *(pytest.param(how, marks=pytest.mark.slow) for how in list(REROUTES)[1:])]
)
@pytest.mark.slow
def test_a_key_goes_to_no_other_origin_until_somebody_names_the_commit(active, monkeypatch, how):
    monkeypatch.setenv("OPENAI_API_KEY", "the-real-key-1")
    with FakeModel() as other:
        active.branch("edit")
        active.project.edit("refbot.yml", *REROUTES[how](f"{other.url}/v1"))
        number = active.open_pull()
        commit = active.tip("edit")
        assert (active.on_pull(number).code, f"`/refbot run {commit}`" in active.report(number)) == (2, True)
        for command, token in (
            ("/refbot record", None),
            ("/refbot run 0123abc", None),
            (f"/refbot run {commit}", "reader"),
        ):
            active.say(number, command, token)
            assert "🚫" in active.comments(number)[-1]
        assert other.calls == 0
        if how == "base_url":
            active.say(number, f"/refbot run {commit[:7]}")
            assert (other.calls, "triage holds" in active.report(number)) == (12, True)
            assert active.on_pull(number).code == 0


@pytest.mark.slow
def test_a_redacted_report_shows_nothing_that_a_user_wrote_but_names(project, model):
    model.answer = lambda text: trades.obeys_the_list(text).replace('": "', '": "MARK').replace("other", "delivery")
    rows = "".join(row.replace(",Question", ",MARK Question") + "\n" for row in cases(5, 12).splitlines())
    project.write({"cases.csv": re.sub(r",(refund|delivery),\n", r",MARK\1,\n", rows), "prompt.md": f"MARK {PROMPT}"})
    project.set_target("params: {stop: MARK1}")
    project.edit("refbot.yml", "checks:\n", "checks:\n  - {name: word, type: contains, value: MARK}\n")
    project.append("refbot.yml", "  - {name: f1, type: f1, of: label, per: label, threshold: 0.9}\ngate: balance\n")
    on_a_branch(project)
    project.append("prompt.md", f"MARK Get wrong: {' '.join(trades.REFUNDS[:4])}")
    project.edit("refbot.yml", "MARK1", "MARK2")
    project.edit("refbot.yml", "value: MARK}", "value: MARKdelivery}")
    project.edit("cases.csv", "12 about a delivery,MARKdelivery,", "12 about a delivery,MARKdelivery,MARK reason")
    project.edit("cases.csv", "Question 11", "MARK edit Question 11")
    project.append("cases.csv", "new,MARK Question 9 about a refund,MARKother,\n")
    project.refbot("record", "--base", "main")
    commands = ["check --base main", "run", "run --runs 2", "blame --base main", "show refund-1", "show delivery-12"]
    commands += ["status", "compare reference latest"]
    results = [project.refbot(*f"{one} {flag} --redact".split()) for one in commands for flag in ("", "--json")]
    results += [project.refbot(*f"{one} --redact".split()) for one in ("report --base main", "dashboard")]
    assert [result.text for result in results if result.code == 64] == []
    pages = [file.read_text() for file in project.folder.glob("*.html")]
    assert [
        found for text in (*(r.text for r in results), *pages) for found in re.findall(".{0,80}MARK.{0,20}", text)
    ] == []
    assert (len(pages), "with the label `label" in results[0].text) == (2, True)


PROMPT_FILES = {
    "p.prompty": f"---\nmodel:\n  id: tiny\n  options: {{temperature: 0.5}}\n---\nuser:\n{PROMPT}",
    "p.prompt": f"---\nmodel: acme/tiny\nconfig: {{temperature: 0.5}}\n---\n{PROMPT}",
    "p.prompt.yml": "model: acme/tiny\nmodelParameters: {temperature: 0.5}\n"
    f"messages: [{{role: user, content: {json.dumps(PROMPT.replace('{ message }', '{message}'))}}}]\n",
}


@pytest.mark.parametrize("name", PROMPT_FILES)
def test_the_model_in_a_prompt_file_is_used_or_its_change_is_refused(project, model, name):
    project.write({name: PROMPT_FILES[name]})
    project.edit("refbot.yml", "prompt.md", name)
    on_a_branch(project)
    assert model.requests[-1].body["temperature"] == 0.5
    project.edit(name, "tiny", "large")
    result = project.recorded_gate()
    assert (result.code, "the target sends its own, so that was not tested" in result.text) == (2, True)
    project.edit("refbot.yml", " model: tiny,", "")
    assert project.gate().findings() == {"outdated"}
    assert (project.recorded_gate().code, model.requests[-1].body["model"]) == (0, "large")


@pytest.mark.parametrize("names_its_address", [True, False])
def test_a_reply_belongs_to_its_address(guarded, model, names_its_address):
    if not names_its_address:
        guarded.write({RECORDINGS: re.sub(r',"(scope|address)":"\w*"', "", guarded.read(RECORDINGS))})
        guarded.commit()
        guarded.git("branch", "-f", "main")
    assert guarded.gate().code == 0
    guarded.edit("refbot.yml", "${LLM_URL}", "${LLM_URL}/deployments/other")
    assert guarded.gate().findings() == {"outdated"}
    guarded.commit()
    assert guarded.refbot("check").code == 2
    model.answer = lambda text: (
        "{}" if "other" in model.requests[-1].path and "a refund\n" in f"{text}\n" else sorts(text)
    )
    guarded.ok("record", "--base", "main", "--concurrency", 1)
    assert (guarded.gate().code, len(guarded.gate().lane["broke"])) == (1, 4)


def test_a_services_answers_belong_to_its_watched_files(project, model):
    service = 'provider: http, url: "${LLM_URL}/chat/completions", answer: "$.choices[0].message.content", '
    project.edit(
        "refbot.yml",
        f"provider: openai, model: tiny, {TARGET}",
        service + 'body: {messages: [{content: "{{ message }}"}]}',
    )
    project.edit("refbot.yml", "prompt: prompt.md", "watch: [prompt.md]")
    on_a_branch(project)
    project.worsen()
    assert project.gate().findings() == {"outdated"}
    model.answer = lambda _: '{"label": "delivery"}'
    assert (project.recorded_gate().code, len(project.gate().lane["broke"])) == (1, 4)


def test_every_suite_in_the_repository_runs_by_default(active):
    active.branch("second")
    project = active.project
    assert (
        "Add `evals/refbot.yml`"
        not in project.ok("init", "--suite", "evals/refbot.yml", "--base-url", "${LLM_URL}").text
    )
    project.write({".gitignore": "build\n", "build/refbot.yml": SUITE})
    job = active.on_pull(active.open_pull(), live="never")
    for report in (project.gate().json, json.loads(job.workspace.read(job.outputs["json_report"]))):
        assert [target["suite"] for target in report["targets"]] == ["triage", "support"]


@pytest.mark.slow
def test_switching_a_model_that_the_app_ignores_is_not_judged(project):
    plain(project, ASK)
    on_a_branch(project)
    project.edit("refbot.yml", "model: tiny", "model: large")
    result = project.recorded_gate()
    assert (result.code, "names the model `large`, but the app asked for `m`" in result.text) == (2, True)


def test_a_call_that_goes_round_refbot_is_refused_and_other_traffic_passes(project, model):
    with FakeModel() as search:
        direct, other = (server.url.replace("127.0.0.1", "localhost") for server in (model, search))
        env = {"LLM_URL": f"{direct}/v1", "NO_PROXY": "", "no_proxy": "", "HTTP_PROXY": "", "http_proxy": ""}
        plain(project, f"urllib.request.urlopen({other + '/embeddings'!r}, b'{{}}').read()\n{ASK}")
        project.ok("record", env=env)
        assert search.calls >= 2
        calls = model.calls
        project.append(
            "app.py",
            f"try:\n    urllib.request.urlopen({direct + '/v1/embeddings'!r}, b'{{}}')\nexcept OSError:\n    pass\n",
        )
        result = project.refbot("check", env=env)
    assert (result.code, "the app called localhost directly" in result.text, model.calls) == (2, True, calls)


@pytest.mark.slow
def test_the_bot_promotes_a_check_that_scores_0_only_with_a_reason(repo):
    repo.project.edit("refbot.yml", "checks:\n", "checks:\n  - {name: signed, type: contains, value: Acme}\n")
    repo.push()
    repo.event("schedule")
    (issue,) = repo.issues()
    assert ("Every case scores 0 on `signed`" in issue["body"], repo.promotions()) == (True, [])
    repo.say(issue["number"], "/refbot accept we sign replies next month")
    assert repo.on_pull(repo.promotions()[0]["number"]).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["calls", "tokens"])
def test_a_job_on_the_default_branch_has_a_default_limit(project, model, github, unit):
    plain(project, ASK, size=(4, 4))
    project.promoted(3)
    project.commit()
    repo = Repository(project, github.forge)
    if unit == "calls":
        project.append("app.py", "[chat(case['message'], str(n)) for n in range(59)]\n")
    else:
        project.append("app.py", "chat(case['message'], 'and a whole book')\n")
        model.input_tokens = 100_000
    project.append("refbot.yml", "watch: [app.py]\n")
    repo.push()
    before = model.calls
    job = repo.event("schedule")
    assert re.search(rf"default limit of [\d,]+ {unit}; set the input max_calls", job.text)
    assert model.calls - before <= {"calls": 29 * 8 + 300, "tokens": 20}[unit]
