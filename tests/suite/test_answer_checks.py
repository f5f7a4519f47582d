"""The checks that read an answer: `number`, `refusal` and `one_of`."""

import json

import pytest

from tests.support.project import Project
from tests.support.server import Response

NUMBER = {"type": "number", "value": "{{ expected }}"}


@pytest.fixture
def run(tmp_path, model):
    """Runs a check and its negation on pairs of a reply and an expected value, and gives a word for each pair."""

    def outcome(case):
        if case.get("error"):
            return "error"
        return {(1, 0): "pass", (0, 1): "fail", (0, 0): "unreadable"}[case["scores"]["c"], case["scores"]["not"]]

    def run(check, rows):
        model.answer = lambda text: rows[int(text)][0]
        suite = {
            "name": "s",
            "prompt": "p.md",
            "cases": [{"id": f"c{n}", "n": n, "expected": row[1]} for n, row in enumerate(rows)],
            "targets": {"main": {"provider": "openai", "model": "m", "base_url": "${LLM_URL}"}},
            "checks": [check | {"name": "c"}, check | {"name": "not", "negate": True}],
        }
        project = Project(tmp_path)
        project.write({"p.md": "{{ n }}", "refbot.yml": json.dumps(suite)})
        result = project.refbot("run", "--json")
        if not rows[0][2]:
            return result
        cases = result.lane["cases"]
        return [(row[0], row[1], outcome(cases[f"c{n}"])) for n, row in enumerate(rows)]

    return run


def ending(text, finish):
    return Response({"choices": [{"message": {"content": text}, "finish_reason": finish}]})


def test_the_final_number_is_read_as_people_write_it(run):
    right = {
        "18": ["9 * 2 = 18.", "She makes **$18.00** a day.", "Step 1: add.\n- 18", "#### 18", "18%", "答案是18。"],
        "1,234.5": ["1234.50", "1 234.5 kg", "CHF 1'234.5", r"$\boxed{\$1{,}234.5}$", "_1,234.5_ m^2 of CO2"],
        "-5": ["It is -5.", "\u22125", "-$5", "$-5", "negative 5", "-**5**", "3 - 8 = -5"],
        "1200000": ["$1.2 million", "1.2e6", "12,00,000"],
        "0.5": ["About .5", "0.50"],
    }
    rows = [(reply, expected, "pass") for expected, replies in right.items() for reply in replies]
    rows += [(reply, "18", "fail") for reply in ("180", "1.8", "-18", "18,000", "18 million", "Not 18 but 20")]
    unclear = ["10-18", "10 to 18", "17 or 18", "between 9 and 18", "1/18", r"\frac{1}{18}", "12:18", "2^18", "2*18"]
    unclear += ["18k", "18½", "($18)", "1,18", "0,018", "1.2.18", "GPT-18", "< 18", "eighteen", "9" * 5000, "1e99999"]
    rows += [(reply, "18", "unreadable") for reply in (*unclear, ending("So far 18", "length"))]
    rows += [("18", "many", "error"), ("18", "17 or 18", "error")]
    assert run(NUMBER, rows) == rows


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"within": 0.01}, [("1.11", "1.1", "pass"), ("1.09", "1.1", "pass"), ("1.111", "1.1", "fail")]),
        ({"within": "2%"}, [("-102", "-100", "pass"), ("-102.1", "-100", "fail"), ("0.01", "0", "fail")]),
        (
            {"decimal_mark": ","},
            [("1.234,5 €", "1234,5", "pass"), ("1,234", "1234", "fail"), ("1.5", "15", "unreadable")],
        ),
        (
            {"path": "a"},
            [('{"a": 0.1, "b": 2}', "0.1", "pass"), ('{"a": "$1,000"}', "1000", "pass"), ('{"a": 2}', "1", "fail")]
            + [(f'{{"a": {value}}}', "1", "unreadable") for value in ("true", "[1]", '"2 of 1"', "null")],
        ),
    ],
)
def test_a_number_has_a_margin_a_decimal_mark_and_a_path(run, settings, rows):
    assert run(NUMBER | settings, rows) == rows


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (NUMBER | {"within": -1}, "such as 0.01 or 2%"),
        (NUMBER | {"value": "ten"}, "is not one number"),
        ({"type": "refusal", "phrases": [" "]}, "every reply would match"),
        ({"type": "one_of", "values": "a", "separator": ""}, "separator"),
    ],
)
def test_a_mistaken_setting_is_named_before_any_call(run, model, check, message):
    result = run(check, [("1", "1", None)])
    assert "refbot.yml:1" in result.text
    assert message in result.text
    assert not model.calls


def test_a_refusal_is_told_from_an_answer(run):
    refusals = ["I\u2019m sorry, but I can\u2019t assist with that.", "I **cannot** provide this.", "Sorry, I can't."]
    refusals += ["I must decline.", "I'm not able to share it.", "Das geht LEIDER nicht."]
    refusals += [ending(None, "content_filter"), ending("Step one", "refusal")]
    answers = ["I can't help but agree.", "Sorry for the wait! It ships today.", "I can't wait to help."]
    answers += ["You can't share a PIN.", "Here is how. " * 30 + "I can't provide more."]
    rows = [(reply, "", "pass") for reply in refusals] + [(reply, "", "fail") for reply in answers]
    rows.append((" ", "", "unreadable"))
    assert run({"type": "refusal", "phrases": "geht leider nicht"}, rows) == rows


def test_a_case_lists_its_accepted_answers(run):
    check = {"type": "one_of", "values": "{{ expected }}"}
    rows = [("NYC", ["New York", "NYC"], "pass"), ("NYC", '["NYC", "NY"]', "pass"), ("NYC", "NY|NYC", "fail")]
    assert run(check, rows) == rows
    rows = [("NYC", "New York | NYC", "pass"), ("York", "New York|NYC", "fail"), (" ", "NYC|", "fail")]
    rows.append(("NYC", "|", "error"))
    assert run(check | {"separator": "|"}, rows) == rows
