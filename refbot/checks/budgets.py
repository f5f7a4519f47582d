"""Checks on what a reply took: its cost, its latency and its number of model calls."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from refbot.checks.base import CheckContext, CheckSpec, Sample, Scorer
from refbot.core.errors import CannotScore
from refbot.core.records.replies import total_cost
from refbot.core.records.runs import Score


class _Budget(CheckSpec):
    default_threshold: ClassVar[float] = 1.0
    repeatable: ClassVar[bool] = False


def _graded(spent: float, budget: float, number_format: str) -> Score:
    """Return a score of 1 within the budget, and of budget / spent beyond it."""
    value = 1.0 if spent <= budget else min(budget / spent, 0.999)
    return Score(value, "", f"at most {number_format.format(budget)}", number_format.format(spent))


class Cost(_Budget):
    """One reply costs at most this."""

    type: Literal["cost"]
    max: float = Field(gt=0, description="US dollars.")

    def scorer(self, context: CheckContext) -> Scorer:
        def score(sample: Sample) -> Score:
            cost = total_cost(sample.call_costs)
            if cost is None:
                raise CannotScore("the cost is unknown; give the target a `price`")
            return _graded(cost, self.max, "${:.3g}")

        return score


class Latency(_Budget):
    """One reply takes at most this long. Only live runs measure it."""

    type: Literal["latency"]
    max_ms: float = Field(gt=0)

    def scorer(self, context: CheckContext) -> Scorer:
        return lambda sample: _graded(sample.latency_ms or 0, self.max_ms, "{:.0f} ms")


class ModelCalls(CheckSpec):
    """Your app makes at least `min` and at most `max` model calls for one reply."""

    type: Literal["model_calls"]
    min: int | None = Field(None, ge=0)
    max: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _require_limits(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no reply could pass")
        return self

    def scorer(self, context: CheckContext) -> Scorer:
        limits = {"at least": self.min, "at most": self.max}
        expected = " and ".join(f"{words} {limit}" for words, limit in limits.items() if limit is not None)

        def score(sample: Sample) -> Score:
            calls = sample.model_calls
            if calls is None:
                raise CannotScore("refbot cannot see a service's model calls; use a `command` target")
            is_within = calls >= (self.min or 0) and (self.max is None or calls <= self.max)
            return Score(float(is_within), "" if is_within else "wrong number of model calls", expected, str(calls))

        return score
