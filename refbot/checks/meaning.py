"""The `meaning` check: an embedding model says how near the reply is to an expected text."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

from pydantic import Field

from refbot.checks.base import CheckContext, CheckSpec, Sample, Scorer, normalized
from refbot.checks.values import value_picker
from refbot.core.calls import Message
from refbot.core.errors import CannotScore
from refbot.core.fields import Text
from refbot.core.records.runs import Score
from refbot.core.targets import EmbeddingTarget
from refbot.core.text import as_text


class Meaning(CheckSpec):
    """How near the text is to this one in meaning, from 0 to 1, by the cosine of their embeddings."""

    type: Literal["meaning"]
    value: Text
    target: EmbeddingTarget = Field(description="The embedding model.")
    path: str | None = Field(None, description="A JSONPath into the reply, or into the tool's arguments.")
    tool: Text | None = Field(None, description="Read the arguments of the first call of this tool.")

    default_threshold: ClassVar[float] = 0.5
    repeatable: ClassVar[bool] = False

    def definition(self) -> dict[str, Any]:
        """Return the settings that affect the score. Of the target, only the provider, model and params count."""
        return super().definition() | {"target": self.target.model_dump(include={"provider", "model", "params"})}

    def _text_reader(self, context: CheckContext) -> Callable[[Sample], tuple[str, str | Score]]:
        """Return a function that gives the expected text, and the reply's text or a failing score if it has none."""
        fill, pick = context.filler(self.value), value_picker(context, self.path, self.tool)

        def read(sample: Sample) -> tuple[str, str | Score]:
            expected, got = normalized(fill(sample.variables), context.profile), pick(sample)[0]
            if isinstance(got, Score):
                return expected, got
            if got is None or not as_text(got).strip():
                return expected, Score(0.0, "there is no text to compare", unreadable=True)
            return expected, as_text(got)

        return read

    def asker(self, context: CheckContext) -> Callable[[Sample, str], list[Message]]:
        """Return a function that gives the two texts to embed, or none if one of them is missing."""
        read = self._text_reader(context)

        def messages(sample: Sample, _asked: str) -> list[Message]:
            expected, got = read(sample)
            if isinstance(got, Score) or not expected.strip():
                return []
            return [{"role": "user", "content": text} for text in (expected, got)]

        return messages

    def scorer(self, context: CheckContext) -> Scorer:
        read = self._text_reader(context)

        def score(sample: Sample) -> Score:
            expected, got = read(sample)
            if not expected.strip():
                raise CannotScore("the expected text is empty; fill it in, or limit the check with `tags`")
            if isinstance(got, Score):
                return got
            recorded = (sample.judge_replies or {})[context.name][0]
            return Score(max(0.0, _cosine_in(recorded.text)), "", expected)

        return score


def _cosine_in(text: str) -> float:
    """Return the cosine that a recording holds. Raise `CannotScore` if it holds anything else."""
    damaged = CannotScore("the recording holds no cosine; delete its line, and run `refbot record`")
    try:
        cosine = float(text)
    except ValueError:
        raise damaged from None
    if not -1 <= cosine <= 1:
        raise damaged
    return cosine
