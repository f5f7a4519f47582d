"""A case brings its own tools, images and PDFs, and suites share settings."""

import json
from base64 import b64encode

import pytest
from anthropic.types import DocumentBlockParam, ImageBlockParam, TextBlockParam
from openai.types.chat import ChatCompletionContentPartParam
from openai.types.responses import ResponseInputContentParam
from pydantic import TypeAdapter

from tests.support.model import Calls
from tests.support.project import RECORDINGS, REFERENCE, SUITE

IMAGE, PDF = b"\x89PNG\r\n\x1a\n the pixels", b"%PDF-1.7 the pages"
PARTS = {
    "openai": ChatCompletionContentPartParam,
    "openai-responses": ResponseInputContentParam,
    "anthropic": ImageBlockParam | DocumentBlockParam | TextBlockParam,
}


def with_files(project, cell="scans\\a.PNG; scans/b.pdf"):
    project.write({"scans/a.PNG": IMAGE, "scans/b.pdf": PDF})
    project.write({"cases.csv": f"\ufeffid,message,expected,Scan\r\none,Ask about a refund,refund,{cell}\r\n\r\n"})
    project.append("refbot.yml", "attachments: scan\n")


@pytest.mark.parametrize("provider", PARTS)
def test_files_are_sent_in_the_form_that_the_official_sdk_describes(project, model, provider):
    with_files(project)
    project.edit("refbot.yml", "provider: openai", f"provider: {provider}")
    project.ok("record")
    body = model.requests[0].body
    parts = (body.get("messages") or body["input"])[0]["content"]
    assert [TypeAdapter(PARTS[provider]).validate_python(part) for part in parts] == parts
    image, pdf, text = map(json.dumps, parts)
    assert b64encode(IMAGE).decode() in image
    assert "image/png" in image
    assert b64encode(PDF).decode() in pdf
    assert "application/pdf" in pdf
    assert "Ask about a refund" in text


def test_a_file_is_hashed_by_its_bytes_and_never_stored(project):
    with_files(project, "scans/a.PNG")
    project.promoted(3)
    project.commit()
    assert b64encode(IMAGE).decode() not in project.read(RECORDINGS) + project.read(REFERENCE)
    project.git("switch", "-c", "change")
    project.git("mv", "scans/a.PNG", "scans/moved.png")
    project.edit("cases.csv", "a.PNG", "moved.png")
    assert "1 unchanged" in project.ok("check", "--base", "main").text
    project.write({"scans/moved.png": IMAGE + b"!"})
    assert project.gate().code == 2
    project.ok("record")
    assert "1 edited" in project.ok("check", "--base", "main").text


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("scans/c.pdf", "cases.csv:2: the file `scans/c.pdf` does not exist. Did you mean `scans/b.pdf`?"),
        ("cases.csv", "cases.csv:2: `cases.csv` cannot be attached"),
        ("../a.png", "lies outside the repository"),
        ("lfs.png", "is only a pointer to Git LFS"),
    ],
)
def test_a_file_that_cannot_be_sent_is_refused(project, cell, message):
    with_files(project, cell)
    project.write({"lfs.png": "version https://git-lfs.github.com/spec/v1\n"})
    assert message in project.refbot("validate").text


def test_a_column_of_files_that_is_not_sent_is_pointed_out(project):
    with_files(project, "scans/b.pdf")
    project.edit("refbot.yml", "attachments: scan", "attachments: scans")
    assert "no case has the column `scans`. Did you mean `scan`?" in project.refbot("validate").text
    project.drop_lines("refbot.yml", "attachments")
    assert "`scan` names a file, which is not sent to the model" in project.ok("validate").text


def tool(name, largest):
    parameters = {"type": "object", "properties": {"n": {"type": "integer", "maximum": largest}}}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def test_a_case_with_its_own_tools(project, model):
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{}"}}]}
    rows = [
        {"id": "wide", "messages": [{"user": "a"}, call], "tools": [tool("find", 9)]},
        {"id": "narrow", "messages": [{"user": "a"}, call], "tools": json.dumps([tool("find", 1)])},
        {"id": "plain", "messages": [{"user": "a"}, call], "tools": [{"name": "find", "arguments": {}}]},
    ]
    checks = "checks: [{type: tool_schema}, {type: tool_called, tool: '{{ expected }}'}]\n"
    suite = SUITE.partition("contracts:")[0].replace("prompt: prompt.md\n", "").replace(".csv", ".jsonl") + checks
    project.write({"refbot.yml": suite, "cases.jsonl": "\n".join(map(json.dumps, rows))})
    assert "or the case's own. Add them" in project.refbot("validate").text
    project.append("refbot.yml", f"tools: [{json.dumps(tool('other', 9))}]\n")
    model.answer = lambda _: Calls([("find", {"n": 5})])
    project.ok("record", "--concurrency", 1)
    assert [one.body["tools"] for one in model.requests] == [[tool("find", 9)], [tool("find", 1)], [tool("other", 9)]]
    assert "✓ wide passes" in project.refbot("show", "wide").text
    assert "schema violation: $.n: 5 is greater than the maximum of 1" in project.refbot("show", "narrow").text
    assert "wrong tool" in project.refbot("show", "plain").text


def test_moving_settings_to_a_shared_file_changes_nothing_and_its_edits_are_guarded(project):
    project.promoted(3)
    project.commit()
    project.git("switch", "-c", "change")
    before = project.ok("check", "--base", "main").out
    own, _, rest = SUITE.partition("targets:")
    shared = "targets:" + rest.replace("{{ expected }}", "wrong")
    label = 'checks: [{name: label, type: equals, path: $.label, value: "{{ expected }}"}]\n'
    project.write({"refbot.yml": f"{own}extends: all/shared.yml\n{label}"})
    project.write({"all/shared.yml": "\ufeff" + shared.replace("\n", "\r\n") + "\r\n"})
    assert project.ok("check", "--base", "main").out == before
    project.edit("all/shared.yml", "threshold: 0.3", "threshold: 0.1")
    assert project.gate().code == 1
    project.edit("all/shared.yml", "is_json", "is_jsn")
    project.edit("refbot.yml", "path:", "paht:")
    text = project.refbot("validate").text
    assert "all/shared.yml:4: unknown check type `is_jsn`" in text
    assert "refbot.yml:5: unknown key `paht`" in text
    project.append("all/shared.yml", "name: other\n")
    assert "all/shared.yml:10: `name` cannot be shared" in project.refbot("validate").text
