"""The checks of a test command: `passed`, and one for each score that its tests report."""

from typing import Any

from refbot.checks.base import MAJORITY, Sample
from refbot.core.records.runs import Rule, Score
from refbot.core.text import digest
from refbot.suite.model import Check

PASSED = "passed"


def check_named(name: str) -> Check:
    """Return a check that reads its score from a sample's variables. Only `passed` can fail a test."""

    def score(sample: Sample) -> Score:
        given: Score = sample.variables[name]
        return given

    return Check(Rule(name, "check", "test", digest(["test", name]), MAJORITY if name == PASSED else 0, 0, {}), score)


def is_score(name: str) -> bool:
    return name == "score" or name.startswith("score.")


def declared_checks(aggregates: Any) -> list[Check]:
    """Return `passed`, and the scores that the suite's aggregates name."""
    named = (str(one.get("of")) for one in aggregates if isinstance(one, dict)) if isinstance(aggregates, list) else ()
    return [check_named(name) for name in (PASSED, *sorted(set(filter(is_score, named))))]
