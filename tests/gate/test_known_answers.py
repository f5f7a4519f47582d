"""Four real runs of one unchanged classifier, whose figures were published."""

import json
from itertools import permutations

import pytest

from tests.support.project import Project
from tests.support.server import Response

pytestmark = pytest.mark.real
SUITE = """\
name: newsletter
prompt: prompt.md
cases: cases.json
samples: 5
targets:
  main: {provider: openai, model: m, base_url: "${LLM_URL}", concurrency: 1, price: {input: 1, output: 0}}
checks: [{type: equals, value: "{{ wanted }}"}]
aggregates: [{type: accuracy}, {type: precision, label: "true"}]
"""


@pytest.fixture
def data(shared):
    return json.loads((shared / "data/newsletter-runs.json").read_text())


def newsletter(folder, data):
    project = Project(folder)
    rows = [{"id": case, "item": case, "wanted": json.dumps(label)} for case, label in data["labels"].items()]
    project.write({"refbot.yml": SUITE, "prompt.md": "{{ item }}", "cases.json": json.dumps(rows)})
    return project


def answer_from(model, data, *runs):
    """The first look from the first of the runs, and second looks from the others."""
    asked = dict.fromkeys(data["labels"], 0)

    def answer(case):
        look, sample = divmod(asked[case], 5)
        asked[case] += 1
        run = runs[1 + (look - 1) % (len(runs) - 1)] if look else runs[0]
        said = json.dumps(data["labels"][case] == bool(run["votes"][case][sample]))
        usage = {"prompt_tokens": round(run["total_cost_usd"] * 1e6)}
        return Response({"choices": [{"message": {"content": said}}], "usage": usage})

    model.answer = answer


def test_the_aggregates_and_the_median_are_the_published_ones(tmp_path, model, data):
    project, ids, figures = newsletter(tmp_path, data), [], []
    for number, run in enumerate(data["runs"], 1):
        answer_from(model, data, run, run)
        lane = project.ok("run", "--json").lane
        ids.append(lane["run"])
        figures.append([figure["counts"] for figure in lane["figures"]])
        if number == 3:
            promoted = project.ok("promote").text
    assert figures == [[[right, 21], [precise, 15]] for right, precise in ((16, 10), (14, 9), (16, 10), (16, 10))]
    assert f"Run `{ids[0]}` is the median" in promoted
    assert "the median score for 5 of them. It is the cheapest of the equally typical runs" in promoted


@pytest.mark.parametrize(("tested", "again"), list(permutations(range(4), 2)))
def test_no_run_raises_an_alarm_against_the_other_three(tmp_path, model, data, tested, again):
    project, runs = newsletter(tmp_path, data), data["runs"]
    for run in (run for run in runs if run is not runs[tested]):
        answer_from(model, data, run, run)
        project.ok("run")
    project.ok("promote")
    answer_from(model, data, runs[tested], runs[again])
    assert project.ok("run", "--json").json["verdict"] == "unchanged"
