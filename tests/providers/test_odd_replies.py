"""Replies and errors that are easy to misread."""

import json

import pytest

from tests.support.model import sorts
from tests.support.project import RECORDINGS
from tests.support.server import Response

LABEL = '{"label": "refund"}'


def message(text, phase):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def chat(text, finish="stop", **more):
    return {"choices": [{"message": {"content": text}, "finish_reason": finish}], **more}


def answer_with(project, model, provider, body):
    project.edit("refbot.yml", "provider: openai", f"provider: {provider}")
    model.answer = lambda _: Response(body)


def test_thinking_tokens_that_are_only_in_the_total_are_priced(project, model):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 600}
    answer_with(project, model, "openai", chat(LABEL, usage=usage, model="gemini-2.5-flash"))
    project.set_target("price: {input: 1, output: 2}")
    assert project.ok("run", "--json").lane["spend"]["cost"] == pytest.approx(12 * (100 + 500 * 2) / 1e6)


def test_commentary_is_not_part_of_the_answer(project, model):
    output = [message("Let me think.", "commentary"), message(LABEL, "final_answer")]
    answer_with(project, model, "openai-responses", {"status": "completed", "output": output})
    assert project.ok("run", "--json").lane["figures"][0]["counts"] == [4, 12]


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("openai-responses", {"status": "completed", "output": [message(LABEL, "commentary")]}),
        ("anthropic", {"content": [{"type": "text", "text": LABEL}], "stop_reason": "pause_turn"}),
        ("openai", chat(LABEL, "abort")),
    ],
)
def test_an_unfinished_turn_is_never_scored(project, model, provider, body):
    answer_with(project, model, provider, body)
    result = project.refbot("run", "--json")
    assert result.lane["counts"]["could not judge"] == 12
    assert "stopped before its final answer" in result.text


@pytest.mark.parametrize(
    ("status", "text"),
    [
        (429, "Request too large for tiny on tokens per min (TPM): Limit 30000, Requested 61337."),
        (429, "Request too large for tiny on tokens per day (TPD): Limit 30000, Requested 61337."),
        (400, "Invalid schema for function 'daily_report': the spending limit per day is not a number."),
    ],
)
def test_an_error_about_one_request_costs_only_its_case(project, model, status, text):
    refusal = Response({"error": {"message": text}}, status)
    model.answer = lambda said: refusal if "1 about a refund" in said else sorts(said)
    result = project.refbot("run", "--json", "--concurrency", 1)
    assert (result.lane["counts"]["could not judge"], model.calls) == (1, 12)


def test_half_a_surrogate_pair_is_read(project, model):
    model.answer = lambda _: '{"label": "refund", "note": "\ud83d \U0001f600 \\\\ud83d"}'
    project.ok("record")
    reply = json.loads(project.read(RECORDINGS).split("\n")[1])["reply"]
    assert json.loads(reply["text"])["note"] == "\ufffd \U0001f600 \\ud83d"


def test_a_direction_override_is_shown_as_an_escape(project, model):
    project.edit("cases.csv", "refund-1,", "refund\u202e-1,")
    model.answer = lambda _: '{"label": "a\u202eb"}'
    printed = project.refbot("run", "--json").out
    project.refbot("record")
    project.refbot("report", "--output", "report.html")
    for text in (printed, project.read("report.html")):
        assert ("\u202e" in text, "\\u202e" in text) == (False, True)
