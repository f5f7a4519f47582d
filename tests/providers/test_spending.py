"""The calls and the cost that are counted and shown are those that may be billed."""

import pytest

from tests.support.model import sorts
from tests.support.server import DROP, Response


@pytest.mark.parametrize("fault", [DROP, Response("Timed out", 504, {"retry-after": "0"})])
def test_every_try_that_may_be_billed_counts_towards_max_calls(project, model, fault):
    model.answer = lambda _: fault
    result = project.refbot("run", "--max-calls", 2, "--concurrency", 1, "--json")
    assert (model.calls, result.lane["total_spend"]["calls"], result.lane["total_spend"]["uncounted"]) == (2, 2, 2)
    assert "stopped at max_calls" in result.text


def test_a_rate_limited_try_does_not_count(project, model):
    model.answer = lambda text: sorts(text) if model.calls > 2 else Response("Slow", 429, {"retry-after": "0"})
    assert "Made 12 live calls" in project.ok("run", "--max-calls", 12, "--concurrency", 1).text


def test_calls_that_a_spent_quota_prevented_are_not_shown(project, model):
    spent = Response({"error": {"code": "insufficient_quota", "message": "Pay"}}, 429)
    model.answer = lambda text: sorts(text) if model.calls <= 3 else spent
    assert "Made 3 live calls" in project.refbot("run", "--concurrency", 1).text


def test_an_unfinished_reply_counts_towards_max_cost(project, model):
    choice = {"message": {"content": ""}, "finish_reason": "length"}
    model.answer = lambda _: Response({"choices": [choice], "usage": {"completion_tokens": 1_000_000}})
    project.set_target("price: {input: 1, output: 1}")
    result = project.refbot("run", "--max-cost", 2, "--concurrency", 1, "--json")
    assert (model.calls, result.lane["total_spend"]["cost"]) == (2, 2)


def test_the_total_includes_second_looks(guarded, model):
    guarded.set_target("price: {input: 1, output: 2}")
    guarded.worsen()
    model.requests.clear()
    lane = guarded.refbot("run", "--json").lane
    assert lane["total_spend"]["calls"] == model.calls > lane["spend"]["calls"] == 12
    assert lane["total_spend"]["cost"] == pytest.approx(model.calls * 120 / 1e6)
