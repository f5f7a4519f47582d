"""What real applications do: installs, parallel calls, refusals, chains, binary data, workers and several providers."""

import itertools
import re
import sys

import pytest

from tests.providers.test_own_app import PLAIN, plain
from tests.support.actions import Repository
from tests.support.model import FakeModel, sorts
from tests.support.project import RECORDINGS, cases
from tests.support.server import Response

pytestmark = pytest.mark.slow
ASK = "print(text(chat(case['message'])))\n"
HELPERS = PLAIN.replace("case = json.load(sys.stdin)\n", "")


def branch(project):
    project.promoted(3)
    project.commit()
    project.git("switch", "-q", "-c", "change")


def replies(project, *flags):
    project.edit("refbot.yml", "checks:\n", "checks:\n  - {name: never, type: equals, value: x}\n")
    return {case: found["reply"] for case, found in project.refbot("check", "--json", *flags).lane["cases"].items()}


def function(project, source, settings="", size=(2, 2)):
    project.write({"app.py": HELPERS + source, "cases.csv": cases(*size)})
    project.drop_lines("refbot.yml", "prompt:")
    target = f"provider: command, function: 'app.py:answer', python: '{sys.executable}'{settings}"
    project.edit("refbot.yml", "provider: openai", target)


@pytest.mark.parametrize("is_python_project", [True, False])
def test_a_loss_is_not_inherited_from_a_base_that_ran_the_changes_code(project, is_python_project):
    # The last line of sys.path stands for an editable install, which always leads to the checkout.
    plain(
        project,
        f"sys.path.append({str(project.folder / 'src')!r})\nimport parse\nprint(parse.it(text(chat(case['message']))))",
    )
    project.write(
        {"src/parse.py": "def it(reply):\n    return reply\n", "pyproject.toml" if is_python_project else "x": ""}
    )
    branch(project)
    project.edit("src/parse.py", "return reply", "return reply.replace('refund', 'x')")
    result = project.refbot("check", "--base", "main")
    assert (result.code, "could not confirm" in result.text) == (1, not is_python_project)
    assert project.git("status", "--short") == "M src/parse.py"


def installed_parser(project):
    """An app whose copy at the merge base imports the checkout's code, as an editable install makes it."""
    imports = f"sys.path.append({str(project.folder / 'src')!r})\nimport parse\n"
    plain(project, imports + "print(parse.it(text(chat(case['message']))))")
    project.write({"src/parse.py": "def it(reply):\n    return reply\n"})
    branch(project)
    project.append("cases.csv", "new,Question 1 about a voucher,voucher,\n")


def test_a_base_that_ran_the_changes_code_does_not_excuse_an_unpromoted_case(project):
    installed_parser(project)
    project.ok("record")
    project.commit()
    project.git("branch", "-f", "main")
    assert project.gate().code == 0
    project.edit("src/parse.py", "return reply", "return reply.replace('voucher', 'x')")
    assert (project.gate().code, project.gate().lane["broke"]) == (1, ["new"])


def test_ci_keeps_the_scores_that_stand_in_for_such_a_base(project, github):
    installed_parser(project)
    project.git("stash")
    project.git("switch", "main")
    repo = Repository(project, github.forge)
    before = repo.tip("main")
    project.git("stash", "pop")
    repo.push()
    assert repo.event("push", {"before": before}, runs=1).code == 0
    repo.branch("edit")
    project.edit("src/parse.py", "return reply", "return reply.replace('voucher', 'x')")
    number = repo.open_pull()
    assert (repo.on_pull(number, live="never").code, "1 case broke (`new`)" in repo.report(number)) == (1, True)


@pytest.mark.parametrize("tag", ["must_pass", ""])
def test_the_bases_app_gets_the_files_that_git_ignores(project, tag):
    plain(project, "print(text(chat(open('index/lead.txt').read(), case['message'])))")
    project.write({"index/lead.txt": "Sort", ".gitignore": "index/\n"})
    project.edit("cases.csv", ",suspended", ",tags")
    branch(project)
    project.append("cases.csv", f"new,Question 1 about a voucher,voucher,{tag}\n")
    project.ok("record")
    project.commit()
    project.git("branch", "-f", "main")
    project.edit("app.py", "case['message'])))", "case['message'])).replace('voucher', 'x'))")
    result = project.recorded_gate()
    assert (result.code, result.lane["broke"]) == (1, ["new"])
    assert "could not run" not in project.refbot("check", "--base", "main").text


def test_a_failure_is_not_excused_by_a_base_that_cannot_run(project):
    plain(project, "print(text(chat(open('lead.txt').read(), case['message'])))")
    project.commit()
    project.write({"lead.txt": "All is delivery."})
    result = project.recorded_gate()
    assert (result.code, "cannot tell whether this change broke `refund-1`" in result.text) == (2, True)
    project.ok("accept", "--base", "main", "it never ran before")
    assert project.gate().code == 0


def test_a_loss_that_the_base_really_has_is_still_inherited(project):
    plain(project, ASK)
    branch(project)
    project.edit(
        "app.py", "print(text(chat(case['message'])))", "print(text(chat(case['message'])).replace('refund', 'x'))"
    )
    project.commit()
    project.git("branch", "-f", "main")
    assert (project.gate().code, project.gate().findings("inherited")) == (0, {"worse"})


def test_an_app_that_goes_round_the_proxy_is_refused(project):
    plain(project, "print(json.dumps({'label': case['expected']}))")
    refused = project.refbot("record")
    assert (refused.code, "calls_model: false" in refused.text, project.has(RECORDINGS)) == (2, True, False)
    project.set_target("calls_model: false")
    branch(project)
    project.edit("refbot.yml", ", calls_model: false", "")
    assert project.refbot("check").code == 2


def test_packages_inside_the_checkout_reach_the_base_and_commands(project, github):
    plain(project, "sys.path.append('node_modules')\nimport words\nprint(text(chat(words.LEAD, case['message'])))")
    project.write({"node_modules/words.py": "LEAD = 'Sort'", ".gitignore": "node_modules\n"})
    project.promoted(3)
    project.commit()
    repo = Repository(project, github.forge)
    repo.branch("edit")
    project.edit("app.py", "words.LEAD,", "words.LEAD + ' it',")
    number = repo.open_pull()
    job = repo.prepare_comment(number, "/refbot record")
    job.workspace.write({"node_modules/words.py": "LEAD = 'Sort'"})
    assert "Committed new recordings" in job.run().err
    assert ("holds" in repo.report(number), "could not run" in repo.report(number)) == (True, False)


def test_a_base_that_cannot_run_is_said_to_be_so(project):
    plain(project, "os.stat('.git')\n" + ASK)
    branch(project)
    project.append("app.py", "# A comment\n")
    assert "The base branch's app could not run here" in project.ok("check", "--base", "main").text


@pytest.mark.parametrize(("result", "kept_apart"), [("'|'.join(votes)", False), ("'|'.join(sorted(votes))", True)])
def test_identical_parallel_calls_replay_to_one_result(project, model, result, kept_apart):
    numbers = itertools.count()
    model.answer = lambda _: f"vote {next(numbers)}"
    source = "from concurrent.futures import ThreadPoolExecutor\ndef answer(case):\n"
    source += (
        f"    votes = list(ThreadPoolExecutor(3).map(lambda _: text(chat('Vote')), range(3)))\n    return {result}\n"
    )
    function(project, source, size=(1, 0))
    project.edit("refbot.yml", ", threshold: 0.3", "")
    project.refbot("record")
    first = replies(project)["refund-1"]
    again = {project.refbot("check", "--json").lane["cases"]["refund-1"]["reply"] for _ in range(4)}
    assert (again, len(set(first.split("|"))), model.calls) == ({first}, 3 if kept_apart else 1, 3)


def test_a_refusal_that_the_app_handles_is_replayed_and_one_that_it_does_not_is_asked_again(project, model):
    model.answer = lambda text: Response({"error": {"message": "too long"}}, 400) if "Long" in text else sorts(text)
    plain(project, "print(text(chat('Long', case['message'])))")
    assert "the provider answered 400: too long. Then the command exited" in project.refbot("record").text
    before = model.calls
    project.refbot("record")
    assert model.calls == before + 2
    plain_app = "try:\n    chat('Long', case['message'])\nexcept urllib.error.HTTPError:\n    " + ASK
    project.write({"app.py": PLAIN + plain_app})
    project.ok("record")
    project.ok("check", env={"LLM_URL": ""})


def test_a_partly_recorded_chain_is_recorded_afresh(project, model):
    numbers = itertools.count()
    output = [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}]
    model.answer = lambda _: Response({"id": f"resp-{next(numbers)}", "status": "completed", "output": output})
    source = "first = json.loads(post('/responses', input=[{'content': 'One'}]))\n"
    source += "post('/responses', input=[{'content': 'Two'}], previous_response_id=first['id'])\n"
    plain(project, source + "print(json.dumps({'label': case['expected']}))", size=(1, 0))
    project.ok("record")
    project.edit("app.py", "Two", "Three")
    project.ok("record")
    assert [request.body.get("previous_response_id") for request in model.requests] == [None, "resp-0", None, "resp-2"]
    project.ok("check", env={"LLM_URL": ""})


def test_binary_data_passes_both_ways_and_an_answer_file_wins_over_logs(project, model):
    audio = bytes(range(256))
    model.respond = lambda _: Response(audio, headers={"content-type": "audio/mpeg"})
    source = """
mark = os.urandom(8).hex()
body = f"--{mark}\\r\\n\\r\\n".encode() + bytes(range(256)) + f"\\r\\n--{mark}--".encode()
kind = {"content-type": f"multipart/form-data; boundary={mark}"}
got = urllib.request.urlopen(urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/audio", body, kind)).read()
print("INFO starting")
open(os.environ["REFBOT_ANSWER_FILE"], "w").write(json.dumps({"label": "refund" if got == bytes(range(256)) else "x"}))
"""
    plain(project, source, size=(1, 0))
    project.ok("record")
    (request,) = model.requests
    assert (request.path, audio in request.body) == ("/v1/audio", True)
    assert project.ok("check", "--json", env={"LLM_URL": ""}).lane["figures"][0]["value"] == 1


def test_a_second_provider_gets_its_own_address_and_key(project, model):
    with FakeModel() as other:
        source = (
            "urllib.request.urlopen(os.environ['EMBED_URL'] + '/embeddings', "
            "b'{}')\nassert os.environ['EMBED_KEY'] == 'refbot'\n"
        )
        settings = (
            f", upstreams: {{embed: {{base_url: '{other.url}/v1', api_key_env: EMBED_KEY, variables: EMBED_URL}}}}"
        )
        plain(project, source + ASK, settings, size=(1, 0))
        project.ok("record", env={"EMBED_KEY": "embed-key-123"})
        assert [(r.path, r.headers["authorization"]) for r in other.requests] == [
            ("/v1/embeddings", "Bearer embed-key-123")
        ]
    assert (model.calls, project.refbot("check").code) == (1, 0)


def test_a_miss_says_where_the_request_differs_and_what_to_ignore(project):
    plain(project, "print(text(chat('Today is ' + os.environ['DAY'], case['message'])))")
    project.ok("record", env={"DAY": "3 May"})
    text = project.refbot("check", env={"DAY": "4 May"}).text
    assert "in `message 1`" in text
    assert "4 May" not in project.refbot("check", "--redact", "--json", env={"DAY": "4 May"}).text
    project.set_target(f"ignore: {text.split('add `')[1].split('`')[0]}")
    project.ok("record", env={"DAY": "3 May"})
    project.ok("check", env={"DAY": "14 June"})


def test_what_many_calls_share_is_stored_once(project, model):
    long = " ".join(f"Rule {number} \ue000." for number in range(2000))
    project.write({"rules.txt": long})

    def echoing(messages):  # The Responses API sends the instructions back with every reply.
        return Response({"instructions": long, "choices": [{"message": {"content": sorts(messages)}}]})

    model.answer = echoing
    source = "rules = open('rules.txt').read()\nreply = chat(rules, case['message'])\n"
    plain(project, source + "assert json.loads(reply)['instructions'] == rules\nprint(text(reply))", size=(3, 3))
    project.promoted(3)
    assert project.read(RECORDINGS).count("Rule 1999 ") == 1
    project.ok("check")


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_starts_once_and_a_crash_or_hang_costs_one_case(project, kind):
    source = f"""
open("starts", "a").write("x")
{kind} answer(case):
    print("a log line")
    if case["message"] == os.environ.get("CRASH"): os._exit(3)
    if case["message"] == os.environ.get("HANG"): time.sleep(60)
    if case["message"] == os.environ.get("RAISE"): json.loads("no")
    return json.loads(text(chat(case["message"])))
"""
    function(project, source, ", concurrency: 1, timeout: 2", size=(3, 3))
    project.ok("record")
    project.write({"starts": ""})
    assert (project.ok("check", "--json").lane["figures"][0]["value"], project.read("starts")) == (1, "x")
    faults = {"CRASH": "Question 1 about a refund", "RAISE": "Question 2 about a refund"}
    faults |= {"HANG": "Question 1 about a delivery"} if kind == "def" else {}
    errors = {
        c: f["error"] for c, f in project.refbot("check", "--json", env=faults).lane["cases"].items() if f.get("error")
    }
    assert ("exited with status 3" in errors["refund-1"], "(char 0) (app.py:" in errors["refund-2"]) == (True, True)
    assert (len(errors), project.has("__pycache__")) == (len(faults), False)


def test_a_thread_that_one_case_leaves_running_reaches_no_other_case(project):
    source = """
import threading
def late(message):
    time.sleep(0.1)
    chat("Late: " + message)
def answer(case):
    if "1 about" in case["message"]:
        threading.Thread(target=late, args=[case["message"]]).start()
    else:
        time.sleep(0.3)
    return text(chat(case["message"]))
"""
    function(project, source.replace("0.1", "0.2"), ", concurrency: 1", size=(2, 0))
    project.ok("record")
    assert re.findall(r'"case":"([^"]*)","request":"\w+"', project.read(RECORDINGS)) == ["refund-1", "refund-2"]


def test_any_program_can_be_a_worker_by_the_line_protocol(project):
    source = """
for line in sys.stdin:
    request = json.loads(line)
    print("got", line.strip())
    print(json.dumps({"id": request["id"], "answer": json.loads(text(chat(request["case"]["message"])))}), flush=True)
"""
    plain(project, "", ", worker: true", size=(2, 2))
    project.write({"app.py": HELPERS + source})
    project.ok("record")
    assert project.ok("check", "--json").lane["figures"][0]["value"] == 1
