"""Files that a team already has are read where they are."""

import json

import pytest

QUESTION = {"role": "user", "content": "Ask about a refund {{ x }}"}


def on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"


saved = pytest.mark.parametrize("save", [str, on_windows])


def sent(project, model):
    """Return the messages of each request that recording makes."""
    project.refbot("record")
    return [request.body["messages"] for request in model.requests]


@saved
def test_json_lines_in_a_json_file_with_a_repeated_row(project, model, save):
    project.write({"cases.json": save('{"message": "Ask about a refund", "expected": "refund"}\n' * 2)})
    project.edit("refbot.yml", "cases.csv", "cases.json")
    assert project.ok("validate").text.count("cases.json:2: this case repeats cases.json:1") == 1
    assert len(sent(project, model)) == 1


def test_rows_with_the_same_inputs_and_different_answers_are_refused(project):
    project.write({"cases.csv": "message,expected\na,b\na,c\n"})
    assert "cases.csv:3: duplicate case, with the same inputs" in project.refbot("validate").text


def test_a_missing_column_is_one_error(project):
    project.write({"cases.csv": "messages,expected\na,b\nc,d\ne,f\n"})
    text = project.refbot("validate").text
    assert "`message` is undefined. Did you mean `messages`?" in text
    assert "duplicate" not in text


@saved
@pytest.mark.parametrize(
    "record",
    [
        {"messages": [QUESTION, {"role": "assistant", "content": "refund", "weight": 1}]},
        {"input": [QUESTION], "ideal": ["refund"]},
        {"input": QUESTION["content"], "ideal": "refund"},
    ],
)
def test_a_case_is_the_conversation_if_there_is_no_prompt(project, model, record, save):
    project.write({"cases.jsonl": save(json.dumps(record))})
    project.drop_lines("refbot.yml", "prompt:")
    assert "`prompt` is missing" in project.refbot("validate").text
    project.edit("refbot.yml", "cases.csv", "cases.jsonl")
    model.answer = lambda _: '{"label": "refund"}'
    assert sent(project, model) == [[QUESTION]]
    project.ok("check")
    model.answer = lambda _: '{"label": "delivery"}'
    assert "user: Ask about a refund {{ x }}" in project.refbot("run", "--json").text
