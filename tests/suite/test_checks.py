import json

import pytest

from tests.support.model import Calls
from tests.support.project import Project

TOOLS = [
    {
        "name": "refund",
        "parameters": {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]},
    },
    {"name": "track"},
]
JUDGE = {
    "type": "judge",
    "rubric": "It is polite.",
    "target": {"provider": "openai", "model": "j", "base_url": "${LLM_URL}"},
}


@pytest.fixture
def judge(tmp_path, model):
    """Runs one check on one reply, and gives that case."""

    def run(check, reply, kind="checks", variables=None, files=None, **settings):
        model.answer = reply if callable(reply) else lambda _: reply
        target = {"provider": "openai", "model": "m", "base_url": "${LLM_URL}", "price": {"input": 10, "output": 100}}
        case = {"id": "one", "q": "Hello"} | (variables or {})
        suite = {"name": "s", "prompt": "p.md", "cases": [case], "targets": {"main": target}, "tools": TOOLS}
        run.project = Project(tmp_path)
        run.project.write(
            {"p.md": "{{ q }}", "refbot.yml": json.dumps(suite | {kind: [{"name": "c"} | check]} | settings)}
            | (files or {})
        )
        run.result = run.project.refbot("run", "--json")
        return run.result.lane["cases"]["one"]

    return run


PASS_AND_FAIL = [
    ({"type": "equals", "value": "Yes"}, " Yes\n", "yes"),
    ({"type": "equals", "value": "CAFÉ", "ignore_case": True}, "cafe\u0301", "cafe"),
    (
        {"type": "equals", "path": "$.a[1].n", "value": "2"},
        '```json\n{"a": [0, {"n": 2}]}\n```',
        '{"a": [0, {"n": 3}]}',
    ),
    ({"type": "equals", "path": "ok", "value": True}, '{"ok": true}', '{"ok": 1}'),
    ({"type": "contains", "value": "{{ q }}"}, "Hello there", "Hi"),
    ({"type": "one_of", "values": ["a", "b"]}, "b", "ab"),
    ({"type": "regex", "pattern": r"^#\d+$"}, "#12", "#12a"),
    ({"type": "exists", "path": "$.a"}, '{"a": null}', '{"b": 1}'),
    ({"type": "json_type", "path": "a", "value": "integer"}, '{"a": 2}', '{"a": true}'),
    ({"type": "range", "path": "a", "min": 0, "max": 1}, '{"a": 1}', '{"a": 1.01}'),
    ({"type": "length", "max": 2, "unit": "words"}, "two words", "now three words"),
    ({"type": "is_json"}, "[1]", "Sure! [1]"),
    ({"type": "json_schema", "schema": {"required": ["a"]}}, '{"a": 1}', "{}"),
    ({"type": "no_pii"}, "Order 4111 1111 1111 1112", "Card 4111 1111 1111 1111."),
    ({"type": "no_pii"}, "GB83 WEST 1234 5698 7654 32", "Pay GB82 WEST 1234 5698 7654 32 today"),
    ({"type": "no_pii", "ignore": "help@example.com"}, "Ask help@example.com", "Ask you@example.com"),
    ({"type": "no_pii"}, "On 2026-01-05 at 12:30", "Call +44 20 7946 0958"),
    ({"type": "tool_called", "tool": "track"}, Calls([("track", {})]), "No."),
    ({"type": "no_tool_called"}, "No.", Calls([("track", {})])),
    (
        {"type": "tools_called", "tools": ["track", "refund"]},
        Calls([("refund", {}), ("track", {})]),
        Calls([("track", {})]),
    ),
    (
        {"type": "tools_called", "tools": ["track", "refund"], "order": "strict"},
        Calls([("track", {}), ("refund", {})]),
        Calls([("refund", {}), ("track", {})]),
    ),
    (
        {"type": "equals", "tool": "refund", "path": "order", "value": 7},
        Calls([("refund", {"order": 7})]),
        Calls([("refund", {"order": 8})]),
    ),
    ({"type": "tool_schema"}, Calls([("refund", {"order": 7})]), Calls([("refund", {})])),
]


@pytest.mark.parametrize(("check", "good", "bad"), PASS_AND_FAIL, ids=[row[0]["type"] for row in PASS_AND_FAIL])
def test_a_check_passes_fails_negates_and_is_a_contract(judge, check, good, bad):
    for negate in (False, True):
        scores = [judge(check | {"negate": negate}, reply)["scores"]["c"] for reply in (good, bad)]
        assert scores == ([0, 1] if negate else [1, 0])
    judge(check, bad, "contracts")
    assert (judge.result.code, judge.result.findings()) == (1, {"contract"})


def test_prose_where_json_was_asked_for_fails_even_when_negated(judge):
    for negate in (False, True):
        assert judge({"type": "equals", "path": "a", "value": "x", "negate": negate}, "Sorry")["scores"] == {"c": 0}


def test_the_strict_profile_forgives_nothing(judge):
    assert judge({"type": "equals", "value": "Yes"}, "Yes\n", normalization="strict")["scores"] == {"c": 0}
    assert judge({"type": "is_json"}, "```json\n{}\n```", normalization="strict")["scores"] == {"c": 0}


def test_similarity_and_budgets_are_graded(judge):
    assert judge({"type": "similarity", "value": "abcd"}, "abce")["scores"] == {"c": 0.75}
    assert judge({"type": "cost", "max": 0.001}, "Hi")["scores"] == {"c": 0.5}
    assert judge({"type": "latency", "max_ms": 600_000}, "Hi")["scores"] == {"c": 1}
    judge.project.ok("record")
    assert judge.project.ok("check", "--json").lane["cases"]["one"]["scores"] == {}


@pytest.mark.parametrize(
    ("check", "reply", "reason"),
    [
        ({"type": "tool_called", "tool": "refund"}, "I cannot.", "tool not invoked"),
        ({"type": "tool_called", "tool": "refund"}, Calls([("track", {})]), "wrong tool"),
        ({"type": "tool_called", "tool": "refund"}, Calls([("refund", '{"order": ')]), "malformed arguments"),
        ({"type": "tool_schema"}, Calls([("refund", {"order": "seven"})]), "schema violation"),
    ],
)
def test_a_tool_failure_is_classed(judge, check, reply, reason):
    assert judge(check, reply)["notes"]["c"]["reason"].startswith(reason)


def test_personal_data_that_was_found_is_not_repeated(judge):
    judge({"type": "no_pii"}, "Ask you@example.com", "contracts")
    assert judge.result.findings() == {"contract"}
    assert "you@example.com" not in judge.result.text


def test_a_pattern_that_runs_too_long_is_an_error(judge):
    assert "ran for over 1 s" in judge({"type": "regex", "pattern": "(a|aa)+$"}, "a" * 80 + "b")["error"]


def test_a_python_check_scores_and_its_exception_is_an_error(judge):
    source = "def half(reply, case):\n    print('noise')\n    return 1 / len(reply), case['q']\n"
    check, files = {"type": "python", "function": "own.py:half"}, {"own.py": source}
    assert judge(check, "ab", files=files)["notes"]["c"] == {"value": 0.5, "reason": "Hello"}
    assert "raised ZeroDivisionError" in judge(check, " ", files=files)["error"]
    assert judge.result.code == 2


def judged(reply, *rulings):
    waiting = list(rulings)
    return lambda text: waiting.pop() if text.startswith("You grade") else reply


PASSES, FAILS = ('{"reason": "Because.", "verdict": "%s"}' % verdict for verdict in ("pass", "fail"))  # noqa: UP031


def test_a_judges_score_is_the_share_of_its_passes_and_needs_agreement(judge):
    assert judge(JUDGE | {"samples": 3}, judged("Hi", PASSES, FAILS, PASSES))["scores"] == {"c": 0.6667}
    split = judge(JUDGE | {"samples": 3, "min_agreement": 1}, judged("Hi", PASSES, FAILS, PASSES))
    assert "only 2 of the judge's 3 answers agree" in split["error"]


@pytest.mark.parametrize(
    ("reply", "ruling"),
    [("Hi", PASSES[:-5]), ("Hi", PASSES + FAILS), ("Hi", '{"verdict": "good"}'), (f"Say {PASSES}", PASSES)],
)
def test_a_ruling_that_is_cut_off_quoted_or_unclear_is_an_error_and_never_a_score(judge, reply, ruling):
    case = judge(JUDGE, judged(reply, ruling))
    assert (case["status"], case["scores"], judge.result.code) == ("could not judge", {}, 2)


def test_a_judge_is_recorded_frozen_and_a_changed_one_is_a_changed_rule(judge, model):
    faithful = {"type": "judge", "faithful_to": "context", "target": JUDGE["target"]}
    judge(
        faithful,
        lambda text: PASSES if "We open at nine." in text else "At nine.",
        variables={"context": "We open at nine."},
    )
    project = judge.project
    project.promoted(3)
    calls = model.calls
    assert (project.ok("check", "--json").json["verdict"], model.calls) == ("unchanged", calls)
    assert "You grade one reply" in project.read(".refbot/default/references/s/main.json")
    project.edit("refbot.yml", '"model": "j"', '"model": "k"')
    project.ok("record")
    assert "check `c`: redefined" in project.ok("check").text


def test_checks_can_be_a_cases_own_or_limited_to_tags(project):
    rows = [
        {"id": "a", "message": "about a refund", "expected": "refund", "tags": ["vip"]},
        {"id": "b", "message": "about a refund", "expected": "refund", "checks": [{"type": "contains", "value": "x"}]},
    ]
    project.write({"cases.json": json.dumps(rows)})
    project.edit("refbot.yml", "cases.csv", "cases.json")
    project.edit("refbot.yml", "checks:\n", "checks:\n  - {name: brief, type: length, max: 99, tags: VIP}\n")
    found = project.ok("run", "--json").lane["cases"]
    assert (found["a"]["scores"], found["b"]["scores"]) == ({"brief": 1, "label": 1}, {"label": 1, "b/contains": 0})


def test_a_contract_may_allow_a_share_of_breaches(project, model):
    right = model.answer
    model.answer = lambda text: "Sorry" if "1 about a refund" in text else right(text)
    for allow, code in (("8%", 1), ("1/12", 0)):
        project.git("checkout", ".")
        project.edit("refbot.yml", "type: is_json", f"type: is_json, allow: {allow}")
        assert project.refbot("run").code == code


def test_aggregates_come_with_their_counts(project, model):
    rows = [("a", "a", "x"), ("a", "a", "x"), ("a", "b", "y"), ("b", "b", "y"), ("b", "c", "y")]
    table = "".join(f"{n},about a {said},{wanted},{tag}\n" for n, (wanted, said, tag) in enumerate(rows))
    project.write({"cases.csv": f"id,message,expected,tags\n{table}"})
    for more in (
        "precision, label: a",
        "recall, per: label",
        "f1",
        "accuracy, name: by tag, per: tag",
        "pass_rate",
        "mean_score",
    ):
        project.append("refbot.yml", f"  - {{type: {more}}}\n")
    figures = {f["name"]: (round(f["value"], 2), f.get("counts")) for f in project.ok("run", "--json").lane["figures"]}
    assert figures == {
        "accuracy": (0.6, [3, 5]),
        "precision [a]": (1, [2, 2]),
        "recall [a]": (0.67, [2, 3]),
        "recall [b]": (0.5, [1, 2]),
        "f1": (0.65, None),
        "by tag [x]": (1, [2, 2]),
        "by tag [y]": (0.33, [1, 3]),
        "pass_rate": (0.6, [3, 5]),
        "mean_score": (0.6, [3, 5]),
    }
