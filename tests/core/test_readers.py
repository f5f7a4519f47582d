"""Every reader of refbot's own gives a value or a message for any input, and reads back what was written.

To fuzz one, run `FUZZ_SECONDS=600 pytest tests/core/test_readers.py -k NAME`.
"""

import csv
import io
import json
import os
import time
import zipfile
from contextlib import suppress
from decimal import Decimal
from itertools import count
from pathlib import Path
from random import Random
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refbot.authoring.adding.exports import read_entries
from refbot.authoring.adding.logs import find_request, request_messages
from refbot.authoring.adding.table import append_rows
from refbot.authoring.draft import Draft
from refbot.authoring.importing import draft_suites
from refbot.checks.judge import read_verdict
from refbot.checks.number import numerals
from refbot.core.calls import split_reasoning
from refbot.core.errors import CannotScore, RefbotError
from refbot.core.records.replies import Reply
from refbot.core.templates import Template
from refbot.git.working_tree import DiskFiles, OverlayFiles
from refbot.providers.apis.catalog import DIALECTS
from refbot.providers.test_command.results import read_results
from refbot.providers.transport.faults import status_in_body
from refbot.store.recordings import parse_recordings
from refbot.suite.case_files import read_text, read_workbook
from refbot.suite.dialects import from_python, keep_anchors
from refbot.suite.documents import parse_json, parse_yaml
from refbot.suite.prompt_files import read_dotprompt, read_prompty
from refbot.suite.workbooks import format_number
from tests.suite.test_case_files import ROWS, table, workbook
from tests.support.model import FakeModel

KNOWN = frozenset({"id", "message", "expected"})
PIECES = [
    *"{}[]()<>\"'`,;:|#&*!%-_=\\/.$0 \t\n\r\0é\u2028",
    *(
        "{{",
        "}}",
        "{%",
        "%}",
        "---\n",
        "null",
        "true",
        "1e999",
        "-1",
        "9" * 30,
        "[]",
        "{}",
        '""',
        "\\ud800",
        "&a ",
        "*a",
    ),
]
TURNS = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}, {"role": "tool", "content": "a"}]
SPAN = {"spanId": "1", "attributes": [{"key": "gen_ai.input.messages", "value": {"stringValue": json.dumps(TURNS)}}]}
CALL = {"index": 0, "id": "a", "function": {"name": "find", "arguments": "{}"}}
BOOK = zipfile.ZipFile(io.BytesIO(workbook(ROWS)))
SHEET = "xl/worksheets/sheet2.xml"
CONFIG = """\
prompts: ['Sort {{ a | upper }} {% if b %}x{% endif %}']
providers: [{id: 'openai:m', config: {temperature: 1, headers: {a: b}}}, 'groq:x']
defaultTest: {assert: [{type: is-json}]}
tests: [{vars: {a: [x, y], b: '{{a}}'}, assert: [{type: contains-any, value: [x]}, {type: regex, value: 'a+'}]}]
"""


def read_log(text):
    for place, entry in read_entries("log.jsonl", text):
        if request := find_request(place, entry):
            request_messages(place, request)


def read_sheet(text):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as book:
        for name in BOOK.namelist():
            book.writestr(name, text if name == SHEET else BOOK.read(name))
    return list(read_workbook("a.xlsx", saved.getvalue(), "", KNOWN))


def read_response(text):
    status_in_body(text)
    for dialect in DIALECTS.values():
        with suppress(RefbotError):
            dialect.read(text, text.startswith(("data", "event")))


def render(source):
    return Template(source, "a").render({"a": "x", "b": "y", "items": [1]})


def import_promptfoo(text):
    files = OverlayFiles(DiskFiles(Path(__file__).parent), {"config.yaml": text.encode()})
    draft_suites(Draft(files, "refbot.yml"), "config.yaml", {"provider": "openai", "model": "m"})


def responses():
    model = FakeModel()
    model._server.server_close()
    whole = [json.dumps(shape("Hi", [("find", {})])) for shape in (model._chat, model._responses, model._messages)]
    chunk = json.dumps({"choices": [{"delta": {"tool_calls": [CALL]}, "finish_reason": "stop"}], "usage": {}})
    return [*whole, model._stream("/messages", "Hello there").body, f"data: {chunk}\n\n"]


READERS = {
    "yaml": (lambda text: parse_yaml("a", text), ["a: &x {b: [1, 'c']}\nd:\n  <<: *x\n  e: |\n    f\n"]),
    "json": (lambda text: parse_json("a", text), ['{"a": [1.10, "\\u00e9", {"b": null}]}']),
    "table": (
        lambda text: (list(read_text("a.csv", text, KNOWN)), append_rows("a.csv", text, [{"message": "x"}], KNOWN)),
        [table(), table(separator="\t")],
    ),
    "workbook": (
        read_sheet,
        [BOOK.read(SHEET).decode().replace("</sheetData>", '</sheetData><mergeCell ref="A1:A3"/>')],
    ),
    "number_format": (
        lambda text: format_number(Decimal("-1234.5"), text),
        ['"$"#,##0.00_);[Red](0.0,,%)', "000-0000"],
    ),
    "prompty": (
        lambda text: render(keep_anchors(read_prompty("a", text).template)),
        ["---\nmodel:\n  id: m\n  options:\n    topP: 1\ninputs:\n  a:\n    default: 1\n---\nsystem:\n{{ a }}\n"],
    ),
    "dotprompt": (
        lambda text: render(read_dotprompt("a", text).template),
        ['---\ninput: {default: {a: 1}}\n---\n{{role "user"}}{{#each items}}{{this}}{{else}}{{a}}{{/each}}{{! c }}'],
    ),
    "placeholders": (lambda text: render(from_python(text, "a")), ["Sort {a} as {{b}}: {b}\n"]),
    "reply": (
        lambda text: (numerals(text, "."), split_reasoning(text), read_verdict(Reply(text), "")),
        ['<think>a</think> -$1,234.5e3 million {"reason": "a", "verdict": "pass"}'],
    ),
    "response": (read_response, responses()),
    "results": (
        lambda text: read_results(text.encode(), "pytest"),
        [
            '<testsuite><testcase classname="a" name="b"><failure message="c"/><properties>'
            '<property name="score" value="0.5"/></properties></testcase></testsuite>',
            '{"results": {"results": [{"success": true, "score": 1, "testCase": {"vars": {}}, "response": {}}]}}',
        ],
    ),
    "log": (read_log, [json.dumps({"model": "m", "messages": TURNS}) + "\n" + json.dumps({"spans": [SPAN]})]),
    "promptfoo": (import_promptfoo, [CONFIG]),
    "recordings": (
        lambda text: parse_recordings(text.encode(), "a", ""),
        ['{"format":2}\n{"shared":"a","text":"b"}\n{"case":"c","request":"d","draw":0,"reply":{"text":"e"}}\n'],
    ),
}


def damaged(text, dice):
    """Return the text with a few stretches, or whole values, deleted, repeated or replaced."""
    for _ in range(dice.randint(1, 4)):
        start = dice.randrange(len(text) + 1)
        end = start + dice.choice([0, 1, 3, 12])
        if dice.random() < 0.4 and (colon := text.find(": ", start)) >= 0:
            start = colon + 2
            with suppress(ValueError, RecursionError):
                end = json.JSONDecoder().raw_decode(text, start)[1]
        end = max(start, end)
        text = (
            text[:start] + dice.choice([dice.choice(PIECES), dice.choice(PIECES), "", 2 * text[start:end]]) + text[end:]
        )
    return text


@pytest.mark.parametrize("name", READERS)
def test_damaged_input_gets_a_value_or_a_message(name):
    (read, samples), seconds = READERS[name], float(os.environ.get("FUZZ_SECONDS", 0))
    dice, ends, was_read = Random(None if seconds else name), time.monotonic() + seconds, 0
    for tries in count(1):
        with suppress(RefbotError, CannotScore):
            read(damaged(dice.choice(samples), dice))
            was_read += 1
        if tries >= 100 and time.monotonic() >= ends:
            break
    print(f"{name}: {tries:,} inputs, of which {was_read:,} were read")
    assert was_read


cells = st.text(st.characters(exclude_categories=["Cs", "Cc", "Z"]) | st.sampled_from(',;"\n '), min_size=1)


@given(st.lists(cells.map(lambda text: f"a{text}z"), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_a_table_reads_back_as_it_was_written(messages, separator):
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator, lineterminator="\n").writerows([["id", "message"], *enumerate(messages)])
    assert [row["message"] for _, row in read_text("a.csv", saved.getvalue(), KNOWN)] == messages


@given(st.dictionaries(st.from_regex(r"[a-z<&\"]{1,9}", fullmatch=True), st.booleans(), min_size=1))
def test_results_read_back_as_they_were_written(passed):
    tests = (f"<testcase name={quoteattr(name)}>{'' if ok else '<failure/>'}</testcase>" for name, ok in passed.items())
    found = read_results(f"<testsuite>{''.join(tests)}</testsuite>".encode(), "")
    assert {name: one.status == "passed" for name, one in found.items()} == passed


@given(st.lists(cells, min_size=2, max_size=5))
def test_a_log_reads_back_as_it_was_written(messages):
    log = "\n".join(json.dumps({"messages": [{"role": "user", "content": text}]}) for text in messages)
    found = [request_messages(place, find_request(place, entry)) for place, entry in read_entries("a.jsonl", log)]
    assert [turns[0]["content"] for turns in found] == messages


@given(st.decimals(-(10**9), 10**9, places=2))
def test_a_formatted_number_reads_back(number):
    shown = format_number(number, "#,##0.00")
    assert (shown, [one.value for one in numerals(shown, ".")]) == (f"{number + 0:,.2f}", [number])
