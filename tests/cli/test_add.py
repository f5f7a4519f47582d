import io
import json
import os
import pty
import shlex

import pytest

from tests.support.model import always_delivery
from tests.support.project import PROMPT, RECORDINGS, RULE, SUITE, TARGET, Project

NEW = ["--id", "new", 'message=Twice, "really"', "expected=no"]
INLINE = SUITE.replace("cases: cases.csv", "cases:\n  - {id: a, message: Hé, expected: x}  # first\n@")
# The file's name, its text, its text with the new case, and the part of that which tagging the case changes.
FILES = [
    (
        "cases.csv",
        "\ufeffOur cases;;\r\n\r\nExpected;Message;ID\r\nx;Hé;a",
        '\ufeffOur cases;;\r\n\r\nExpected;Message;ID\r\nx;Hé;a\r\nno;"Twice, ""really""";new',
        {";ID": ";ID;tags", ";new": ";new;known_failure"},
    ),
    (
        "cases.csv",
        '"message","expected","tags"\n"a\nb","x",""\n\n',
        '"message","expected","tags","id"\n"a\nb","x",""\n"Twice, ""really""","no","","new"\n\n',
        {'"","new"': '"known_failure","new"'},
    ),
    (
        "cases.tsv",
        'id\tmessage\texpected\t\na\t"Hi" there\tx\t\n',
        'id\tmessage\texpected\t\na\t"Hi" there\tx\t\nnew\tTwice, "really"\tno\t\n',
        {"expected\t": "expected\ttags", "no\t": "no\tknown_failure"},
    ),
    (
        "cases.jsonl",
        '{"Message": "Hé", "expected": "x"}\r\n',
        '{"Message": "Hé", "expected": "x"}\r\n{"Message": "Twice, \\"really\\"", "expected": "no", "id": "new"}\r\n',
        {'"new"': '"new", "tags": ["known_failure"]'},
    ),
    (
        "cases.json",
        '{"cases": [\n\t{\n\t\t"id": "a", "message": "]", "expected": 1.10\n\t}\n]}',
        '{"cases": [\n\t{\n\t\t"id": "a", "message": "]", "expected": 1.10\n\t},\n'
        '\t{\n\t\t"id": "new",\n\t\t"message": "Twice, \\"really\\"",\n\t\t"expected": "no"\n\t}\n]}',
        {'"no"': '"no",\n\t\t"tags": ["known_failure"]'},
    ),
    (
        "cases.yml",
        "# Ours\r\n- id: é😀\r\n  expected: x\r\n  message: |\r\n    Hi\r\n# The end\r\n",
        "# Ours\r\n- id: é😀\r\n  expected: x\r\n  message: |\r\n    Hi\r\n"
        '- id: new\r\n  expected: "no"\r\n  message: "Twice, \\"really\\""\r\n# The end\r\n',
        {"# The end": "  tags: [known_failure]\r\n# The end"},
    ),
    (
        "refbot.yml",
        INLINE.replace("@", ""),
        INLINE.replace("@", '  - {id: new, message: "Twice, \\"really\\"", expected: "no"}\n'),
        {'"no"': '"no", tags: [known_failure]'},
    ),
]


@pytest.fixture
def folder(tmp_path):
    """A suite with one case, outside git and with no model to call."""
    project = Project(tmp_path)
    cases = '{"id": "a", "message": "Hi", "expected": "x"}\n'
    project.write({"refbot.yml": SUITE.replace("cases.csv", "cases.jsonl"), "prompt.md": PROMPT, "cases.jsonl": cases})
    return project


def last_case(project):
    return json.loads(project.read("cases.jsonl").splitlines()[-1])


@pytest.mark.parametrize(("name", "before", "after", "tagging"), FILES, ids=[file[0] for file in FILES])
def test_a_case_and_its_tag_are_written_in_the_files_own_format(folder, name, before, after, tagging):
    folder.write({"refbot.yml": SUITE.replace("cases.csv", name)} | {name: before})
    folder.ok("add", *NEW, "--no-run")
    assert (folder.folder / name).read_bytes().decode() == after
    folder.ok("add", "--id", "new", "--known-failure")
    for old, new in tagging.items():
        after = after.replace(old, new)
    assert (folder.folder / name).read_bytes().decode() == after


def test_a_failing_case_is_shown_and_recorded_and_the_offered_command_tags_it(project, model):
    project.ok("record")
    model.answer, calls = always_delivery, model.calls
    added = project.ok("add", "message==1+1 is what I was charged", "expected=refund")
    assert 'It fails on main today. reply: {"label": "delivery"} expected: refund ✓ shape ✗ label' in added.text
    assert "expected refund, got delivery" in added.text
    assert model.calls == calls + 1
    assert model.requests[-1].body["messages"][0]["content"].endswith("Message: =1+1 is what I was charged")
    assert "1-1-is-what-i" in project.read(RECORDINGS)
    project.ok(*shlex.split(added.out.splitlines()[-1])[1:])
    assert project.read("cases.csv").endswith('1-1-is-what-i," =1+1 is what I was charged",refund,,known_failure\n')
    project.ok("record")
    assert model.calls == calls + 1


def test_a_terminal_is_asked_whether_to_tag_a_failing_case(folder, model):
    model.answer = always_delivery
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    with folder.start("add", *NEW, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        assert process.wait(60) == 0
    os.close(ours)
    os.close(theirs)
    assert last_case(folder)["tags"] == ["known_failure"]
    assert not folder.has(RECORDINGS)


def test_without_a_key_the_case_is_still_added_and_secrets_are_masked(folder, monkeypatch):
    folder.edit("refbot.yml", f", {TARGET}", "")
    logged = {"message": "My key is sk-" + "a1" * 15, "latency": 3}
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(logged).encode())))
    trial = folder.ok("add", "--from", "-", "expected=x", "--json").target
    assert trial["status"] == "not run"
    assert "OPENAI_API_KEY" in trial["error"]
    assert last_case(folder) == {"id": "my-key-is-redacted", "message": "My key is [redacted]", "expected": "x"}


ASKED = f"Sort the message. {RULE}\n\nMessage: And now?"
FIRST = {"role": "user", "content": "Find 7"}
CALL = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}
HISTORY = [
    FIRST,
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "lost"},
]
RESPONSES = [
    FIRST,
    {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c", "output": "lost"},
    {"role": "user", "content": [{"type": "input_text", "text": ASKED}]},
]
RESULT = {"type": "tool_result", "tool_use_id": "c", "content": "lost"}
ANTHROPIC = [
    FIRST,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {}}]},
    {"role": "user", "content": [RESULT, {"type": "text", "text": ASKED}]},
]


@pytest.mark.parametrize(
    "logged",
    [
        {"messages": [{"role": "system", "content": "Shop: Acme"}, *HISTORY, {"role": "user", "content": ASKED}]},
        {"message": "sent", "request": {"instructions": "Shop: Acme", "input": RESPONSES}},
        {"body": json.dumps({"system": [{"type": "text", "text": "Shop: Acme"}], "messages": ANTHROPIC})},
    ],
    ids=["chat", "responses", "anthropic"],
)
def test_a_logged_request_gives_the_variables_and_the_history(folder, logged):
    folder.write({"log.json": json.dumps(logged), "system.md": "Shop: {{ shop }}", "cases.jsonl": ""})
    folder.append("refbot.yml", "system: system.md\n")
    assert folder.ok("add", "--from", "log.json", "expected=x", "--no-run").err == ""
    case = {"id": "and-now", "message": "And now?", "shop": "Acme", "expected": "x", "history": HISTORY}
    assert last_case(folder) == case


def test_an_ambiguous_request_names_the_variable_to_give(folder):
    logged = json.dumps({"model": "m", "input": "Ann: Re: my order"})
    folder.write({"log.json": logged, "prompt.md": "{{ author }}: {{ message }}", "cases.jsonl": ""})
    assert "Give `author=...` by hand" in folder.refbot("add", "--from", "log.json", "expected=x").err
    folder.ok("add", "--from", "log.json", "expected=x", "author=Ann", "--no-run")
    assert last_case(folder)["message"] == "Re: my order"


def test_a_variable_is_taken_as_empty_only_if_that_explains_the_request(folder):
    folder.write({"prompt.md": "{% if note %}Note: {{ note }}. {% endif %}Q: {{ message }}", "cases.jsonl": ""})
    folder.write({"log.json": '{"model": "m", "input": "Q: Why?"}', "old.json": '{"model": "m", "input": "Why?"}'})
    assert "by hand" in folder.refbot("add", "--from", "old.json", "note=VIP", "expected=x").err
    folder.ok("add", "--from", "log.json", "expected=x", "--no-run")
    assert last_case(folder) == {"id": "why", "message": "Why?", "note": "", "expected": "x"}


def test_a_refused_case_changes_no_file(folder):
    files = {"more.tsv": 'id\tmessage\texpected\nb\t"Hi" there\tx\n', "cases.jsonl": folder.read("cases.jsonl")}
    folder.write(files)
    folder.edit("refbot.yml", "cases.jsonl", "[cases.jsonl, more.tsv]")
    assert "Name one of `cases.jsonl`, `more.tsv` with `--file`" in folder.refbot("add", *NEW).err
    for arguments, cause in [
        (["--id", "a", "message=New", "expected=x"], "the id `a` is taken"),
        (["message=Hi", "expected=y"], "the case `a` has the same inputs"),
        (["message=New", "expcted=x"], "lacks `expected`"),
        (["message=New", "expected=x", "checks=[{type: nope}]"], "would no longer load"),
        (["message=New", "expected=two\nlines"], "more.tsv was not changed"),
        (["message=I", "was"], "`was` is not NAME=VALUE"),
    ]:
        refused = folder.refbot("add", *arguments, "--file", "more.tsv")
        assert (refused.code, cause in refused.err) == (64, True), refused.err
    assert {name: folder.read(name) for name in files} == files


def chat_request(number):
    turns = [{"role": "user", "content": f"Sort the message. Money back is a refund.\n\nMessage: Order {number}"}]
    return {"model": "m", "messages": turns}


def span(number):
    parts = [{"type": "text", "content": chat_request(number)["messages"][0]["content"]}]
    value = {"stringValue": json.dumps([{"role": "user", "parts": parts}])}
    return {"spanId": str(number), "attributes": [{"key": "gen_ai.input.messages", "value": value}]}


NUMBERS = [1, 2, 1, 3]
LOGS = {
    "requests.jsonl": "\n".join(json.dumps(chat_request(n)) for n in NUMBERS),
    "langfuse.json": json.dumps(
        [{"id": "x", "model": "m", "input": json.dumps(chat_request(n)["messages"])} for n in NUMBERS], indent=1
    ),
    "langfuse.csv": "id,input\n"
    + "".join(f'x,"{json.dumps(chat_request(n)).replace(chr(34), 2 * chr(34))}"\n' for n in NUMBERS),
    "spans.json": json.dumps(
        {"resourceSpans": [{"scopeSpans": [{"spans": [{"spanId": "0", "attributes": []}, *map(span, NUMBERS)]}]}]}
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_of_many_requests_is_added_without_its_duplicates(project, model, name):
    project.write({name: LOGS[name]})
    first = project.ok("add", "--from", name, "--limit", 1, "--json").json
    rest = project.ok("add", "--from", name, "expected=refund", "--json").json
    assert (first["added"], first["lacking"]) == (["order-1"], ["expected"])
    assert (rest["added"], rest["duplicates"], model.calls) == (["order-2", "order-3"], 2, 0)
    assert project.read("cases.csv").endswith(
        "order-1,Order 1,,fill in expected\norder-2,Order 2,refund,\norder-3,Order 3,refund,\n"
    )


def test_a_logged_conversation_becomes_turns_and_a_bad_line_is_named(project):
    said = [
        {"role": role, "content": text}
        for role, text in (("user", "Hi"), ("assistant", "Yes?"), ("user", "Mail a.b@shop.test"))
    ]
    lines = [json.dumps({"messages": said[:1]}), "{cut off", json.dumps({"messages": said})]
    project.write({"log.jsonl": "\n".join(lines).replace("@", "\\u0040"), "talks.yml": "- turns: [{user: Hello}]\n"})
    project.write({"refbot.yml": "name: t\ncases: talks.yml\ntargets: {main: {provider: openai, model: m}}\n"})
    project.append("refbot.yml", "checks: [{type: is_json}]")
    assert "log.jsonl:2: this is not JSON" in project.ok("add", "--from", "log.jsonl").text
    assert project.read("talks.yml").endswith('- turns: [{user: Hi}, {user: "Mail person1@example.com"}]\n  id: hi\n')
