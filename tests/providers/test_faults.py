import threading
import time
from random import Random

import pytest

from tests.support.model import FakeModel, sorts
from tests.support.project import cases
from tests.support.server import DROP, Response


@pytest.mark.slow
def test_an_unreachable_provider_is_named_and_reads_as_an_outage(guarded):
    with FakeModel() as closed:
        pass
    result = guarded.refbot("run", "--json", env={"LLM_URL": closed.url})
    assert (result.code, result.json["verdict"], result.lane["counts"]["worse"]) == (2, "unjudged", 0)
    assert f"{closed.url.removeprefix('http://')} is unreachable" in result.text


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (Response({"error": {"message": "Wrong key"}}, 401), "the key was refused; check OPENAI_API_KEY"),
        (Response({"error": {"type": "insufficient_quota", "message": "Pay"}}, 429), "the quota is spent"),
        (Response({"error": {"message": "Limit reached: requests per day"}}, 429), "the quota is spent"),
        (Response({"error": {"message": "Your credit balance is too low"}}, 400), "the quota is spent"),
        (Response({"error": {"message": "No such model"}}, 404), "check the model's name"),
        (Response({"error": {"message": "Slow down"}}, 429, {"retry-after": "9999"}), "rate limited"),
    ],
)
def test_a_final_refusal_stops_at_once_and_says_so(project, model, response, message):
    model.answer = lambda _: response
    result = project.refbot("run", "--runs", 3, "--concurrency", 1)
    assert (result.code, model.calls) == (2, 1)
    assert message in result.text


@pytest.mark.parametrize("seconds", [1, pytest.param(15, marks=pytest.mark.slow)])
def test_a_spell_of_429s_loses_no_case_and_all_calls_back_off_together(project, model, seconds):
    ends, limited = time.monotonic() + seconds, Response({"error": "slow"}, 429, {"retry-after-ms": "500"})
    model.answer = lambda text: limited if time.monotonic() < ends else sorts(text)
    assert project.ok("run", "--json").lane["figures"][0]["counts"] == [12, 12]
    assert model.calls <= 12 + 8 + 4 + 2 + 2 * seconds + 8


@pytest.mark.slow
def test_random_500s_hangs_and_drops_lose_no_case(project, model):
    dice, over = Random(7), threading.Event()

    def answer(text):
        fault = dice.choice([Response("Oops", 500), "hang", DROP]) if dice.random() < 0.2 else None
        return (over.wait(5), DROP)[1] if fault == "hang" else fault or sorts(text)

    model.answer = answer
    project.write({"cases.csv": cases(40, 40)})
    project.set_target("timeout: 0.5, concurrency: 16")
    assert project.ok("run", "--json").lane["figures"][0]["counts"] == [80, 80]
    assert model.calls > 80
    over.set()


def test_requests_per_minute_spaces_the_calls(project, model):
    times = []
    model.answer = lambda text: (times.append(time.monotonic()), sorts(text))[1]
    project.set_target("requests_per_minute: 600")
    project.ok("run")
    assert max(times) - min(times) >= 0.6  # eleven gaps of 0.1 s, with slack for a first call that arrives late
