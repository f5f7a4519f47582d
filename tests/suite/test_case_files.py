"""Files as people keep them give the hashes and verdicts of the clean file."""

import io
import json

import openpyxl
import pytest

from tests.support.model import said

ROWS = [
    ["id", "message", "expected"],
    ["a", 'He said "no", twice;\nit is about a refund', "refund"],
    ["7", "荷物 about a delivery", "delivery"],
]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def table(rows=ROWS, separator=",", end="\n"):
    def cell(text):
        return '"{}"'.format(text.replace('"', '""').replace("\n", end)) if "\n" in text else text

    return "".join(separator.join(map(cell, row)) + end for row in rows)


def workbook(*sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Tab{number}")
        for row in rows:
            sheet.append([int(cell) if cell.isdigit() else cell for cell in row])
    book.save(saved)
    return saved.getvalue()


SAVED = {
    "bom.csv": "\ufeff" + table(),
    "crlf.csv": table(end="\r\n"),
    "semicolons.csv": table(separator=";"),
    "hinted.csv": "sep=;\n" + table(separator=";"),
    "tabs.tsv": table(separator="\t"),
    "headers.csv": table([[" ID", "Message ", "EXPECTED"], *ROWS[1:]]),
    "title.csv": table([["Our cases", "", ""], [""], *ROWS]),
    "empty.CSV": table([["", *row, ""] for row in (ROWS[0], ["", "", ""], *ROWS[1:], ["", "", ""])]),
    "reordered.csv": table([row[::-1] for row in (ROWS[0], ROWS[2], ROWS[1])]),
    "book.xlsx": workbook([["Notes"]], [["Our cases"], [], *ROWS]),
    "list.json": json.dumps(RECORDS),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "list.yml": "cases:\n"
    + "".join(
        f"- id: {r['id']}\n  message: {json.dumps(r['message'])}\n  expected: {r['expected']}\n" for r in RECORDS
    ),
}


def use(project, name, content):
    project.write({name: content})
    project.edit("refbot.yml", "cases.csv", name)


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_is_the_same_suite_as_the_clean_one(project, name):
    project.write({"cases.csv": table()})
    project.promoted(3)
    use(project, name, SAVED[name])
    assert project.ok("check", "--json").lane["counts"]["unchanged"] == 2
    assert project.ok("status", "--json").target["candidate"] is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,message\na,b\n".encode("utf-16-le"), "a.csv: the file holds NUL bytes"),
        ("a.yml", "- id: a\n  message: caf\xe9\n".encode("cp1252"), "a.yml:2: the file is not UTF-8"),
        ("a.csv", "id,message,expected\na,one, two,x\n", "a.csv:2: the cell `x` is in a column that has no name"),
        ("a.csv", 'id,message,expected\na,"open,x\n', "a.csv:2: a quoted cell does not end"),
        ("a.csv", "id,message,Message,expected\n", "a.csv:1: the header repeats the column `message`"),
        ("a.csv", "id,message,expected\na,b,c\na,d,e\n", "a.csv:3: duplicate case id `a`, first seen at a.csv:2"),
        ("a.csv", "id,mesage,expected\na,b,c\n", "the variable `message` is undefined. Did you mean `mesage`?"),
        ("a.xlsx", workbook(ROWS, ROWS), "could each hold the cases. Name one, as in `a.xlsx#Tab0`"),
        ("a.xlsx", "not a workbook", "a.xlsx: this is not a readable workbook"),
        ("a.yml", "- message: a\n  message: b\n", "a.yml:2: the key `message` is repeated"),
        ("a.json", '[{"message": "a", "message": "b"}]', "the key `message` is repeated"),
        ("a.jsonl", '{"message": "a", "expected": "b"}\n{oops}', "a.jsonl:2: this is not valid JSON"),
        ("a.json", "[" * 5000 + "]" * 5000, "nested more than 50 deep"),
        ("a.yml", "[" * 5000 + "]" * 5000, "nested more than 50 deep"),
        (
            "a.yml",
            "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases expand to more than",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_for_sure_names_the_cause(project, name, content, message):
    use(project, name, content)
    result = project.refbot("validate")
    assert result.code == 64
    assert message in result.text


def sent(project, model, name, content):
    model.answer = lambda text: json.dumps({"label": text.rpartition("Message: ")[2]})
    use(project, name, content)
    result = project.ok("run", "--json", "--concurrency", 1)
    return [said(request).rpartition("Message: ")[2] for request in model.requests], result


def test_yaml_scalars_are_compared_as_they_were_typed(project, model):
    typed = ["no", "010", "12:30", "2026-01-05", "1.10", "True", "1e3"]
    asked, result = sent(project, model, "a.yml", "".join(f"- message: {t}\n  expected: {t}\n" for t in typed))
    assert (asked, result.lane["figures"][0]["value"]) == (typed, 1)


def test_case_text_is_sent_as_typed_and_whole(project, model):
    texts = ["{{ x }} and {# y", "z" * 200_000]
    assert sent(project, model, "a.csv", "message,expected\n" + "".join(f"{t},{t}\n" for t in texts))[0] == texts


def test_a_list_is_one_case(project, model):
    assert sent(project, model, "a.yml", "- {message: [a, b], expected: [a, b]}")[0] == ['["a", "b"]']


def test_a_chat_prompt_takes_a_cases_history_before_its_last_message(project, model):
    project.write(
        {
            "system.md": "Be brief.",
            "chat.yml": "- user: Hi\n- assistant: Hello\n- {role: user, content: '{{ message }}'}",
        }
    )
    project.edit("refbot.yml", "prompt: prompt.md", "system: system.md\nprompt: chat.yml")
    use(
        project,
        "a.yml",
        "- {message: about a refund, expected: refund, history: [{user: Earlier}, {assistant: Go on}]}",
    )
    project.ok("run")
    assert [m["content"] for m in model.requests[0].body["messages"]] == [
        "Be brief.",
        "Hi",
        "Hello",
        "Earlier",
        "Go on",
        "about a refund",
    ]
