"""Cases with several turns, the steps of an agent, and its tools."""

import json
import sys

import pytest

from tests.providers.test_own_app import PLAIN, plain
from tests.support.model import Calls

SEAT = """\
- id: seat
  turns:
    - user: I want another seat
      checks: [{type: contains, value: booking}]
    - user: It is LL0EZ6
"""
SUITE = """\
name: triage
system: prompt.md
cases: cases.yml
targets:
  main: {provider: openai, model: tiny, base_url: "${LLM_URL}"}
contracts: [{name: polite, type: contains, value: rude, negate: true}]
checks: [{name: done, type: contains, value: changed}]
"""


def airline(text):
    if "Grade" in text or "You grade" in text:
        return '{"reason": "fine", "verdict": "pass"}'
    if "LL0EZ6" in text:
        return "It is changed."
    return "That is rude. Your booking?" if "Be blunt" in text else "Why?" if "Ask why" in text else "Your booking?"


@pytest.fixture
def talks(project, model):
    model.answer = airline
    project.write({"refbot.yml": SUITE, "cases.yml": SEAT, "prompt.md": "Help."})
    return project


def test_each_turn_is_sent_as_typed_after_the_models_own_replies_and_a_judge_sees_them(talks, model):
    judge = "{type: judge, rubric: Good, target: {provider: openai, model: j, base_url: '${LLM_URL}'}}"
    talks.edit("refbot.yml", "value: changed}", f"value: changed}}, {judge}")
    talks.ok("record")
    _, second, judged = (request.body["messages"] for request in model.requests)
    assert [one["content"] for one in second] == ["Help.", "I want another seat", "Your booking?", "It is LL0EZ6"]
    assert "user: I want another seat\nassistant: Your booking?\nuser: It is LL0EZ6" in judged[0]["content"]
    assert "Turn 1 user: I want another seat assistant: Your booking? Turn 2" in talks.ok("show", "seat").text


@pytest.mark.parametrize(("prompt", "said"), [("Ask why.", "seat/turn 1/contains"), ("Be blunt.", "turn 1: ")])
def test_the_turn_that_broke_is_named(talks, prompt, said):
    talks.ok("record")
    talks.commit()
    talks.write({"prompt.md": prompt})
    talks.ok("record", "--base", "main")
    result = talks.refbot("check", "--base", "main")
    assert (result.code, said in result.text) == (1, True)


def test_instructions_that_no_turn_would_send_and_a_mistyped_turn_are_refused(talks):
    talks.edit("refbot.yml", "system:", "prompt:")
    talks.write({"prompt.md": "Help with {{ message }}"})
    assert "turns are sent as typed" in talks.refbot("validate").text
    talks.edit("cases.yml", "checks:", "check:")
    assert "turn 1 is not valid" in talks.refbot("validate").text


def test_an_app_that_remembers_its_sessions_gets_each_from_the_start(talks, model):
    source = PLAIN.replace("case = json.load(sys.stdin)", "sessions = {}")
    source += """
def answer(case):
    said = sessions.setdefault(case["session"], [])
    said.append(case["message"])
    assert len(said) == case["turn"] == len(case["history"]) // 2 + 1
    return text(chat(*said))
"""
    talks.write({"app.py": source})
    talks.edit(
        "refbot.yml", "provider: openai", f"provider: command, function: 'app.py:answer', python: {sys.executable}"
    )
    talks.promoted(3)
    talks.ok("check")


AGENT = """\
tools = [{"type": "function", "function": {"name": "lookup", "description": "Finds an order."}}]
messages = [{"role": "user", "content": case["message"]}]
while True:
    message = json.loads(post("/chat/completions", model="m", messages=messages, tools=tools))["choices"][0]["message"]
    if not message["tool_calls"]:
        break
    messages += [message, {"role": "tool", "tool_call_id": "c1", "content": "the order is " + case["expected"]}]
print(message["content"])  # the answer
"""


def uses_the_result(text):
    return json.dumps({"label": text.split()[-1]}) if "the order is" in text else Calls([("lookup", {"id": 7})])


@pytest.mark.slow
def test_the_comment_gives_the_step_the_tools_diff_and_no_edit_of_a_comment(repo, model):
    project, model.answer = repo.project, uses_the_result
    plain(project, AGENT, size=(2, 0))
    project.append("refbot.yml", "watch: [app.py]\n")
    repo.push()
    repo.branch("edit")
    project.edit("app.py", "# the answer", "# what it says")
    assert repo.on_pull(number := repo.open_pull()).code == 0
    assert "what it says" not in repo.report(number)
    project.edit("app.py", "Finds an order.", "Finds anything.")
    project.edit("app.py", '+ case["expected"]', '+ "lost"')
    repo.push()
    assert repo.on_pull(number, blame="never").code == 1
    assert "`refund-1`, step 1: `lookup` returned another result than on the base." in repo.report(number)
    assert "+ lookup: Finds anything." in repo.report(number)
    shown = project.refbot("show", "refund-1", "--base", "main").text
    assert (
        '→ Step 1 message 1: Question 1 about a refund called: lookup({"id": 7}) result: the order is refund' in shown
    )
    redacted = project.refbot("show", "refund-1", "--base", "main", "--redact").text
    assert ("lookup()" in redacted, "the order" in redacted, "Question" in redacted) == (True, False, False)
