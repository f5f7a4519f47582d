"""The gate's decision, called directly with runs and comparisons that are written out by hand."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from refbot.core.comparison import CaseScoreChange, Comparison
from refbot.core.edits import Edit
from refbot.core.gate.decision import decide
from refbot.core.gate.inputs import GateInput, PreChangeState
from refbot.core.promotion.validity import InvalidPromotion
from refbot.core.records.runs import (
    BaselineKey,
    Breach,
    CaseResult,
    MetricValue,
    Origin,
    Run,
    RunConfig,
    Spend,
    TargetId,
)

KEY = BaselineKey("rules", "openai", "tiny", 1, "env", "default")
CONFIG = RunConfig(TargetId("default", "triage", "main"), "refbot.yml", KEY.id, KEY, "corpus", "system", [], [], [], {})
RUN = Run(
    "run", False, False, Origin(datetime(2026, 1, 1, tzinfo=UTC)), CONFIG, (), Spend(), [], [], {"a": CaseResult("a")}
)
UNRECORDED = replace(RUN, cases={"a": CaseResult("a", error="no recording", unrecorded=True)})
BREACHED = replace(RUN, breaches=[Breach("shape", 1, 1, 0, ["a"], "not JSON")])
LOW = replace(RUN, figures=[MetricValue("accuracy", 0.5, 2, threshold=0.7)])

SAME = Comparison({"a": "unchanged"}, [], [], [], [], [], [], {}, None)
WORSE = replace(SAME, cases={"a": "worse"}, shifts=[CaseScoreChange("a", "label", "worse", [1, 1, 1], [0])])
WEAKER = replace(SAME, edits=[Edit("case", "b", "removed", "weaker")])
GOOD_BASE, BAD_BASE = PreChangeState(RUN, SAME), PreChangeState(RUN, WORSE)

# Each row has the gate's input, then each finding's effect by its kind, the exit code and the verdict.
ROWS = {
    "unchanged": (GateInput(RUN, SAME, GOOD_BASE), {}, 0, "unchanged"),
    "no reference": (GateInput(RUN, None), {}, 0, "no_reference"),
    "worse": (GateInput(RUN, WORSE, GOOD_BASE), {"worse": "blocks"}, 1, "worse"),
    "inherited": (GateInput(RUN, WORSE, BAD_BASE), {"worse": "inherited"}, 0, "worse"),
    "accepted": (GateInput(RUN, WORSE, GOOD_BASE, accepted=True), {"worse": "accepted"}, 0, "worse"),
    "stale": (GateInput(RUN, WORSE, GOOD_BASE, stale=True), {"worse": "advisory"}, 0, "worse"),
    "weaker while stale": (GateInput(RUN, WEAKER, GOOD_BASE, stale=True), {"weaker": "blocks"}, 1, "worse"),
    "contract while accepted": (GateInput(BREACHED, SAME, accepted=True), {"contract": "blocks"}, 1, "worse"),
    "floor with no reference": (GateInput(LOW, None), {"floor": "blocks"}, 1, "worse"),
    "missing recordings": (GateInput(UNRECORDED, SAME, accepted=True), {"outdated": "blocks"}, 2, "unjudged"),
    "missing and worse": (GateInput(UNRECORDED, WORSE), {"outdated": "blocks", "worse": "blocks"}, 1, "worse"),
    "edited reference": (
        GateInput(RUN, SAME, invalid_promotion=InvalidPromotion("edited")),
        {"reference": "blocks"},
        1,
        "worse",
    ),
}


@pytest.mark.parametrize(("given", "effects", "exit_code", "verdict"), ROWS.values(), ids=ROWS)
def test_the_gate_gives_each_finding_its_effect_and_one_exit_code(given, effects, exit_code, verdict):
    decision = decide(given)
    assert [(finding.kind, finding.effect) for finding in decision.findings] == list(effects.items())
    assert (decision.exit_code, decision.verdict) == (exit_code, verdict)
