"""Checks on the shape of a value: that it is there, its type, its size and its schema."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from refbot.checks.base import NOT_JSON, PASS, CheckContext, CheckSpec, Sample, Scorer
from refbot.checks.values import Test, ValueCheck
from refbot.core.fields import Data
from refbot.core.records.runs import Score
from refbot.core.text import as_text


class Exists(ValueCheck):
    """There is a value at the path."""

    type: Literal["exists"]
    path: str

    needs_value: ClassVar[bool] = False

    def test(self, context: CheckContext) -> Test:
        return lambda *_: PASS

    def when_absent(self, context: CheckContext) -> Callable[[Score, Sample], Score]:
        return lambda failure, _: Score(0.0, failure.reason, unreadable=failure.unreadable)


_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class JsonType(ValueCheck):
    """The value has this JSON type."""

    type: Literal["json_type"]
    value: Annotated[
        Literal["string", "number", "integer", "boolean", "array", "object", "null"], BeforeValidator(as_text)
    ]

    reads_json: ClassVar[bool] = True

    def test(self, context: CheckContext) -> Test:
        def test(got: Any, _: Sample) -> Score:
            kind = _JSON_TYPES.get(type(got), "null")
            if isinstance(got, float) and got.is_integer():
                kind = "integer"
            matches = self.value == kind or (self.value == "number" and kind == "integer")
            return Score(float(matches), "", self.value, kind)

        return test


class _Bounded(ValueCheck):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`; swap them")
        return self

    def within(self, number: float) -> Score:
        """Score 1 if the number lies between `min` and `max`, inclusive, and 0 if not."""
        holds = (self.min is None or number >= self.min) and (self.max is None or number <= self.max)
        bounds = (("at least", self.min), ("at most", self.max))
        expected = ", ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
        return Score(float(holds), "", expected, str(number))


class Range(_Bounded):
    """The value is a number within the bounds, which count as inside."""

    type: Literal["range"]

    reads_json: ClassVar[bool] = True

    def test(self, context: CheckContext) -> Test:
        not_a_number = Score(0.0, "the value is not a number", unreadable=True)
        return lambda got, _: self.within(got) if type(got) in (int, float) else not_a_number


def _count_words(text: str) -> int:
    """Count the words between spaces. In scripts that use no spaces, go by Unicode's word boundaries."""
    if text.isascii():
        return len(text.split())
    import regex

    def count(piece: str) -> int:
        if not regex.search(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]", piece):
            return 1
        return sum(any(map(str.isalnum, part)) for part in regex.split(r"(?wV1)\b", piece))

    return sum(map(count, text.split()))


class Length(_Bounded):
    """The text has this many characters or words, or the list this many items."""

    type: Literal["length"]
    unit: Literal["characters", "words"] = "characters"

    def test(self, context: CheckContext) -> Test:
        def test(got: Any, _: Sample) -> Score:
            if isinstance(got, list | dict):
                return self.within(len(got))
            return self.within(_count_words(as_text(got)) if self.unit == "words" else len(as_text(got)))

        return test


class IsJson(CheckSpec):
    """The reply is JSON."""

    type: Literal["is_json"]

    def scorer(self, context: CheckContext) -> Scorer:
        not_json = Score(0.0, "the reply is not JSON")
        return lambda sample: not_json if sample.json is NOT_JSON else PASS


class JsonSchema(ValueCheck):
    """The value fits a JSON Schema."""

    type: Literal["json_schema"]
    json_schema: Data = Field(alias="schema", description="A file, or the schema itself.")

    reads_json: ClassVar[bool] = True

    def test(self, context: CheckContext) -> Test:
        find_violation = context.schema(self.json_schema)
        prefix = "schema violation: " if self.tool else ""

        def test(got: Any, _: Sample) -> Score:
            violation = find_violation(got)
            return Score(0.0, prefix + violation) if violation else PASS

        return test
