import signal
import threading
import time
from random import Random

import pytest

from tests.support.model import always_delivery, sorts
from tests.support.project import RECORDINGS, REFERENCE, cases


def test_a_changed_request_is_a_miss_and_lane_a_never_goes_live(guarded, model):
    calls = model.calls
    guarded.set_target("params: {temperature: 0}")
    result = guarded.refbot("check")
    assert (result.code, model.calls) == (2, calls)
    assert "Next: run `refbot record`" in result.text


def test_three_runs_are_three_sets_of_real_calls_and_so_are_the_next_three(project, model):
    assert "36 live calls in 3 runs" in project.ok("run", "--runs", 3).err
    project.ok("run", "--runs", 3)
    assert model.calls == 72
    assert project.ok("status", "--json").target["candidate"]["qualifying_runs"] == 6


def test_record_asks_only_for_what_is_missing_or_named(project, model):
    project.ok("record")
    project.append("cases.csv", "new,Also about a refund,refund,\n")
    for flags, calls in (((), 13), ((), 13), (("--case", "new"), 14), (("--all",), 27)):
        project.ok("record", *flags)
        assert model.calls == calls
    project.drop_lines("cases.csv", "new")
    project.ok("record")
    assert len(project.read(RECORDINGS).splitlines()) == 1 + 12


def test_a_failed_record_loses_no_recording(guarded, monkeypatch):
    before = guarded.read(RECORDINGS)
    assert guarded.refbot("record", "--all", "--max-calls", 2).code == 2
    monkeypatch.delenv("LLM_URL")
    assert "LLM_URL is not set" in guarded.refbot("record", "--all").text
    assert guarded.read(RECORDINGS) == before


def test_samples_are_separate_calls_and_a_case_scores_their_mean(project, model):
    project.append("refbot.yml", "samples: 4\n")
    wrong = [always_delivery]
    model.answer = lambda text: (wrong.pop() if wrong and "1 about a refund" in text else sorts)(text)
    assert project.ok("run", "--json").lane["cases"]["refund-1"]["scores"] == {"label": 0.75}
    assert model.calls == 48


def test_a_prompt_that_breaks_everything_gets_only_the_fewest_second_looks(project, model):
    project.edit("refbot.yml", ", threshold: 0.3", "")
    project.write({"cases.csv": cases(60, 0)})
    project.promoted(3)
    project.worsen()
    result = project.refbot("run", "--json")
    assert (result.code, result.lane["counts"]["worse"], model.calls) == (1, 60, (3 + 1 + 4) * 60)


def test_one_steady_case_that_breaks_is_named(guarded, model):
    model.answer = lambda text: (always_delivery if "2 about a refund" in text else sorts)(text)
    result = guarded.refbot("run", "--json")
    assert [case for case, found in result.lane["cases"].items() if found["status"] == "worse"] == ["refund-2"]


def test_calls_are_made_at_once_up_to_the_concurrency(project, model):
    together = threading.Barrier(4, timeout=20)
    in_flight, sizes = [], []

    def answer(text):
        in_flight.append(text)
        sizes.append(len(in_flight))
        together.wait()
        time.sleep(0.05)  # gives a fifth call the time to arrive, if one was sent
        in_flight.remove(text)
        return sorts(text)

    model.answer = answer
    project.ok("run", "--concurrency", 4)
    assert (model.calls, max(sizes)) == (12, 4)


def test_a_narrowed_run_is_compared_on_its_own_cases_and_never_qualifies(guarded, model):
    guarded.worsen()
    result = guarded.refbot("run", "--case", "delivery-1", "--runs", 3, "--json")
    assert (result.code, list(result.lane["cases"])) == (0, ["delivery-1"])
    assert "it covered only some cases" in guarded.refbot("promote").text
    assert "Did you mean `refund-1`?" in guarded.refbot("check", "--case", "refund_1").text
    assert guarded.refbot("check", "--tag", "absent").code == 64


def test_max_calls_stops_a_run_cleanly_and_the_same_command_goes_on(project, model):
    stopped = project.refbot("run", "--max-calls", 5, "--json")
    assert (stopped.code, stopped.json["verdict"], model.calls) == (2, "unjudged", 5)
    assert "5 replies were already paid for" in project.ok("run").err
    assert model.calls == 12


def test_max_cost_stops_a_run_and_is_refused_where_the_price_is_unknown(project, model):
    assert "the cost of a call is unknown" in project.refbot("record", "--max-cost", 1, "--concurrency", 1).text
    project.set_target("price: {input: 10000, output: 0}")
    assert "stopped at max_cost ($2.5)" in project.refbot("run", "--max-cost", 2.5, "--concurrency", 1).text
    assert model.calls == 1 + 3


def test_a_dry_run_estimates_without_a_call(project, model):
    assert "24 calls at an unknown cost" in project.ok("run", "--runs", 2, "--dry-run").out
    project.set_target("price: {input: 0, output: 1000}, params: {max_tokens: 50}")
    assert project.ok("record", "--dry-run", "--json").json["estimates"] == [
        {"target": "triage", "calls": 12, "cost": pytest.approx(0.6)}
    ]
    assert model.calls == 0


@pytest.mark.slow
def test_a_run_killed_at_five_random_points_pays_only_for_calls_in_flight(project, model):
    project.write({"cases.csv": cases(50, 50)})
    points, reached = sorted(Random(1).sample(range(5, 95), 5)), threading.Event()

    def answer(text):
        if points and model.calls >= points[0]:
            reached.set()
            time.sleep(0.2)
        return sorts(text)

    model.answer = answer
    for how in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        process = project.start("run", "--concurrency", 2)
        assert reached.wait(60)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == (-9 if how == signal.SIGKILL else 130)
        points.pop(0)
        reached.clear()
    finished = project.ok("run", "--concurrency", 2, "--json")
    assert (finished.lane["figures"][0]["counts"], finished.lane["spend"]["calls"]) == ([100, 100], 100)
    assert 100 <= model.calls <= 100 + 5 * 2
    assert len(list((project.folder / ".refbot/runs/default/triage/main").glob("*.json*"))) == 1


def test_four_shards_give_the_verdict_and_reference_of_one_run(guarded, model):
    def promoted():
        guarded.ok("promote", "--accept", "to compare")
        table = guarded.read(REFERENCE).partition(' "cases": {\n')[2], guarded.read(RECORDINGS)
        guarded.git("checkout", ".refbot")
        guarded.git("clean", "-fdxq")
        return table

    guarded.worsen()
    whole, expected = guarded.refbot("run", "--runs", 3, "--json"), promoted()
    calls = model.calls
    for index in range(1, 5):
        guarded.ok("run", "--runs", 3, "--shard", f"{index}/4")
    assert model.calls == calls + 36
    guarded.refbot("merge")
    merged = guarded.refbot("merge", "refbot-parts", "--json")
    assert (merged.code, merged.lane["cases"], merged.lane["shifts"]) == (1, whole.lane["cases"], whole.lane["shifts"])
    assert promoted() == expected


def test_a_missing_repeated_or_mismatched_shard_is_refused_by_name(project):
    project.ok("run", "--shard", "1/2")
    assert "shard 2/2 is missing" in project.refbot("merge").text
    project.ok("run", "--shard", "2/2")
    project.ok("run", "--shard", "2/2", "--parts", "again")
    assert "shard 2/2 is repeated" in project.refbot("merge", "refbot-parts", "again").text
    project.worsen()
    project.ok("run", "--shard", "1/2")
    mismatched = project.refbot("merge")
    assert mismatched.code == 2
    assert "shard 2/2 (" in mismatched.text
    assert "another commit, suite or model" in mismatched.text
    assert project.refbot("run", "--shard", "3/2").code == 64
