"""Checks on what an application did on the way to its answer."""

import json
import time

import pytest

from tests.providers.test_own_app import plain
from tests.support.model import Calls


def set_checks(project, **checks):
    head = project.read("refbot.yml").split("contracts:")[0]
    project.write({"refbot.yml": f"{head}checks: {json.dumps([{'name': n} | c for n, c in checks.items()])}\n"})


def scores(project, **env):
    return project.refbot("check", "--json", env=env).lane["cases"]["refund-1"]["scores"]


def sequence(*tools):
    return {"type": "tools_called", "tools": tools, "order": "strict", "only": True}


def test_the_exact_sequence_of_tools_and_the_number_of_model_calls_are_checked(project, model):
    model.answer = lambda text: Calls([(text, {})])
    plain(project, "for tool in os.environ['TOOLS'].split():\n    chat(tool)\nprint('Done')", size=(1, 0))
    set_checks(project, exact=sequence("find", "pay", "find"), calls={"type": "model_calls", "min": 3, "max": 3})
    project.ok("record", env={"TOOLS": "find pay find pay"})
    assert scores(project, TOOLS="find pay find") == {"exact": 1, "calls": 1}
    assert scores(project, TOOLS="pay find find") == {"exact": 0, "calls": 1}
    assert scores(project, TOOLS="find pay") == {"exact": 0, "calls": 0}
    assert scores(project, TOOLS="find pay find pay") == {"exact": 0, "calls": 0}


@pytest.mark.slow
def test_parallel_calls_give_one_sequence_of_tools_however_they_arrive(project, model):
    model.answer = lambda text: Calls([(text, {})])
    source = """
from concurrent.futures import ThreadPoolExecutor
chat("plan")
list(ThreadPoolExecutor(int(os.environ["THREADS"])).map(chat, os.environ["TOOLS"].split()))
chat("pay")
print("Done")
"""
    plain(project, source, size=(1, 0))
    set_checks(project, ab=sequence("plan", "a", "b", "pay"), ba=sequence("plan", "b", "a", "pay"))
    project.ok("record", env={"THREADS": "2", "TOOLS": "a b"})
    first = scores(project, THREADS="1", TOOLS="a b")
    assert (scores(project, THREADS="1", TOOLS="b a"), sorted(first.values())) == (first, [0, 1])


def test_a_call_that_the_app_abandoned_waits_for_its_late_guardrail_in_a_replay(project, model):
    model.answer = lambda text: time.sleep(0.3) or text
    source = """
import encodings.idna, threading
urllib.request.install_opener(urllib.request.build_opener())
threading.Thread(target=chat, args=["the main call, which is the longer one"], daemon=True).start()
time.sleep(float(os.environ.get("LATE", 0)))
print(text(chat("guard")), flush=True)
os._exit(0)
"""
    plain(project, source, size=(1, 0))
    set_checks(project, calls={"type": "model_calls", "max": 1})
    project.ok("record")
    assert scores(project, LATE="0.03") == {"calls": 1}


def test_model_calls_needs_limits_that_a_reply_can_meet(project):
    set_checks(project, calls={"type": "model_calls", "min": 3, "max": 2})
    assert "`min` is above `max`" in project.refbot("validate").text
    project.edit("refbot.yml", ', "min": 3, "max": 2', "")
    assert "give `min`, `max` or both" in project.refbot("validate").text


def test_a_judge_reads_the_context_from_the_apps_own_answer(project, model):
    model.answer = lambda text: '{"verdict": "pass"}' if "You grade" in text else "At nine."
    plain(project, "print(json.dumps({'text': text(chat('When?')), os.environ['KEY']: ['Opens at 9']}))", size=(1, 0))
    target = {"provider": "openai", "model": "j", "base_url": "${LLM_URL}"}
    set_checks(project, grounded={"type": "judge", "faithful_to": "$.passages", "target": target})
    project.ok("record", env={"KEY": "passages"})
    assert '>\n["Opens at 9"]\n</context-' in model.requests[-1].body["messages"][0]["content"]
    assert (scores(project, KEY="passages"), scores(project, KEY="other")) == ({"grounded": 1}, {"grounded": 0})
