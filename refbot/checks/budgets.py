"""Cost and latency checks. A reply scores 1 within the budget, and budget / spent beyond it."""

from typing import ClassVar, Literal

from pydantic import Field

from refbot.checks.base import CheckContext, CheckSpec, Sample, Scorer
from refbot.core.errors import CannotScore
from refbot.core.records.runs import Score


class _Budget(CheckSpec):
    default_threshold: ClassVar[float] = 1.0
    repeatable: ClassVar[bool] = False


def _graded(spent: float, budget: float, number_format: str) -> Score:
    value = 1.0 if spent <= budget else min(budget / spent, 0.999)
    return Score(value, "", f"at most {number_format.format(budget)}", number_format.format(spent))


class Cost(_Budget):
    """One reply costs at most this."""

    type: Literal["cost"]
    max: float = Field(gt=0, description="US dollars.")

    def scorer(self, context: CheckContext) -> Scorer:
        def score(sample: Sample) -> Score:
            if sample.cost is None:
                raise CannotScore("the cost is unknown; give the target a `price`")
            return _graded(sample.cost, self.max, "${:.3g}")

        return score


class Latency(_Budget):
    """One reply takes at most this long. Only live runs measure it."""

    type: Literal["latency"]
    max_ms: float = Field(gt=0)

    def scorer(self, context: CheckContext) -> Scorer:
        return lambda sample: _graded(sample.latency_ms or 0, self.max_ms, "{:.0f} ms")
