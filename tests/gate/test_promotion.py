import json
import shutil
from datetime import timedelta

import pytest

from tests.support.model import always_delivery, sorts
from tests.support.project import RECORDINGS, REFERENCE, cases
from tests.support.server import Response


def wrong_on(*ids):
    return lambda text: (always_delivery if any(f"Question {n} about a refund" in text for n in ids) else sorts)(text)


def test_the_median_run_is_promoted_and_its_replies_become_the_recordings(project, model):
    ids = []
    for wrong in ((), (1,), (1, 2, 3)):
        model.answer = wrong_on(*wrong)
        ids.append(project.ok("run", "--json").lane["run"])
    assert project.ok("promote", "--json").json["promoted"][0]["median"] == ids[1]
    replayed = project.ok("check", "--json")
    assert (replayed.json["verdict"], replayed.lane["figures"][0]["counts"]) == ("unchanged", [11, 12])
    project.commit()
    standing = project.ok("status", "--json").target["reference"]
    assert (standing["consistency"], standing["unstable"]) == (0.75, ["refund-1", "refund-2", "refund-3"])
    assert "vary too much between runs to detect a regression in: `refund-1`" in project.ok("status").text


def test_a_refusal_says_why_each_run_did_not_count(project, model, clock):
    project.ok("run")
    clock.shift(timedelta(days=11))
    for name, old, new in (("prompt.md", "Sort", "File"), ("refbot.yml", "0.3", "0.2"), ("refbot.yml", "tiny", "big")):
        project.edit(name, old, new)
        project.ok("run")
        project.git("checkout", name)
    model.answer = lambda _: Response({"error": "refused"}, 400)
    project.refbot("run")
    model.answer = sorts
    project.ok("run", "--runs", 2)
    refused = project.refbot("promote")
    assert (refused.code, project.has(REFERENCE), project.has(RECORDINGS)) == (64, False, False)
    for why in (
        "has 2 qualifying runs",
        "older than 10 days",
        "other prompts",
        "other rules",
        "another model",
        "could not be judged",
    ):
        assert why in refused.text


def test_another_tenants_runs_and_replays_are_never_promoted(project):
    project.ok("run", "--runs", 3)
    runs = project.folder / ".refbot/runs"
    shutil.copytree(runs / "default", runs / "acme")
    for file in (runs / "default").rglob("*.json"):
        file.write_text(file.read_text().replace('"live":true', '"live":false'))
    assert "it is a replay" in project.refbot("promote").text
    project.append("refbot.yml", "tenant: acme\n")
    assert "it belongs to the tenant `default`" in project.refbot("promote").text


def test_a_loss_is_not_promoted_without_a_reason(guarded):
    guarded.worsen()
    guarded.refbot("run", "--runs", 3)
    refused = guarded.refbot("promote")
    assert (refused.code, guarded.git("status", "--porcelain", ".refbot")) == (64, "")
    assert "4 cases broke" in refused.text
    assert guarded.refbot("promote", "--accept", " ").code == 64


def test_a_failed_run_does_not_count_but_feeds_the_measure_of_noise(project, model):
    project.edit("refbot.yml", "0.3", "0.9")
    project.ok("run", "--runs", 3)
    model.answer = always_delivery
    assert project.refbot("run").code == 1
    project.ok("promote")
    reference = json.loads(project.read(REFERENCE))
    assert [run["qualifying"] for run in reference["runs"]] == [True, True, True, False]
    assert reference["cases"]["refund-1"]["checks"]["label"]["runs"] == [1, 1, 1, 0]


KEY_FIELDS = {
    "contract_hash": lambda project: project.edit("refbot.yml", "0.3", "0.4"),
    "provider": lambda project: project.edit("refbot.yml", "provider: openai", "provider: anthropic"),
    "model_id": lambda project: project.edit("refbot.yml", "model: tiny", "model: small"),
    "env_hash": lambda project: project.append("refbot.yml", "environment: {index: v2}\n"),
    "normalization_profile": lambda project: project.append("refbot.yml", "normalization: strict\n"),
    "runner_version": lambda project: None,
}


@pytest.mark.parametrize("field", KEY_FIELDS)
def test_each_field_of_the_key_starts_a_candidate_and_leaves_the_reference(guarded, monkeypatch, field):
    before = guarded.ok("status", "--json").target
    assert before["candidate"] is None
    KEY_FIELDS[field](guarded)
    if field == "runner_version":  # only a release can change it
        monkeypatch.setattr("refbot.suite.model.RUNNER_VERSION", 2)
    guarded.ok("run")
    after = guarded.ok("status", "--json").target
    assert (after["reference"], after["candidate"]["qualifying_runs"]) == (before["reference"], 1)
    assert after["candidate"]["baseline_key"] != before["reference"]["baseline_key"]


def test_comments_key_order_and_the_address_change_no_key(guarded):
    lines = guarded.read("refbot.yml").replace("${LLM_URL}", "${OTHER_URL}").split("\n")
    guarded.write({"refbot.yml": "\n".join(["# A comment", *lines[3:], *lines[2::-1]])})
    assert guarded.ok("status", "--json").target["candidate"] is None


def test_a_six_month_old_reference_is_still_active(guarded, clock):
    clock.shift(timedelta(days=183, hours=1))
    assert (
        "ACTIVE: openai `tiny-1`, 7 qualifying runs, consistency 100%, promoted 183 days ago"
        in guarded.ok("status").text
    )
    guarded.worsen()
    assert guarded.recorded_gate().code == 1


def test_one_changed_case_is_one_line_of_the_case_table(project, model):
    project.write({"cases.csv": cases(5, 5)})
    project.promoted(3)
    before = project.read(REFERENCE).partition(' "cases": {\n')[2].split("\n")
    project.edit("cases.csv", "Question 3 about a refund", "Again about a refund")
    project.promoted(3)
    (changed,) = set(project.read(REFERENCE).partition(' "cases": {\n')[2].split("\n")) - set(before)
    assert changed.startswith('  "refund-3": ')
    assert '\n     "Message: {{ message }}"\n' in project.read(REFERENCE)


def test_history_lists_every_promotion_with_its_reason(guarded):
    guarded.worsen()
    guarded.refbot("run", "--runs", 3)
    guarded.ok("promote", "--accept", "cheaper")
    guarded.commit()
    newest, first = guarded.ok("history", "--json").target["promotions"]
    assert (newest["commit"], newest["author"], newest["accepted"]["reason"]) == (
        guarded.git("rev-parse", "HEAD"),
        "Tester",
        "cheaper",
    )
    assert (first["figures"][0]["value"], first["accepted"]) == (1, None)
    assert "accuracy 0.67, on `tiny-1`. Accepted: `cheaper`" in guarded.ok("history").text
    assert "RETIRED: 1 reference" in guarded.ok("status", "--base", "change").text
    assert "both a target and a branch" in guarded.refbot("compare", "main", "change").text
    assert guarded.refbot("compare", "HEAD~1", "reference", "--json").json["verdict"] == "worse"


def test_compare_takes_runs_references_and_targets_but_not_two_tenants(guarded, model):
    guarded.edit(
        "refbot.yml", "targets:\n", 'targets:\n  cheap: {provider: openai, model: t, base_url: "${LLM_URL}"}\n'
    )
    model.answer = always_delivery
    run = guarded.ok("run", "--target", "cheap", "--json").lane["run"]
    for pair in (("main", "cheap"), (REFERENCE, run), ("reference:main", "latest:cheap")):
        assert "accuracy 1.00 → 0.67" in guarded.refbot("compare", *pair).text
    assert guarded.ok("compare", run, run, "--json").json["verdict"] == "unchanged"
    assert "must name one target" in guarded.refbot("compare", "reference", "latest").text
    guarded.append("refbot.yml", "tenant: acme\n")
    guarded.ok("run")
    assert "Nothing is compared across tenants" in guarded.refbot("compare", REFERENCE, "latest:main").text


@pytest.mark.parametrize(
    ("check", "warns"),
    [
        ("{name: extra, type: contains, value: never said}", True),
        ("{name: extra, type: contains, value: refund}", False),
        ("{name: extra, type: similarity, value: label of another kind, threshold: 0.99}", False),
    ],
    ids=["always 0", "passes some cases", "always fails, with a score that can fall"],
)
def test_a_check_that_cannot_get_worse_needs_a_reason_at_promotion_and_is_named_after(project, check, warns):
    project.edit("refbot.yml", "aggregates:", f"  - {check}\naggregates:")
    project.ok("run", "--runs", 3)
    refused = project.refbot("promote")
    assert (refused.code, "Every case scores 0 on `extra`, so" in refused.text) == (64 * warns, warns)
    if warns:
        project.ok("promote", "--accept", "we are working towards it")
    assert ("no fall can be detected in `extra`" in project.ok("check").text) == warns
