"""The `number` check."""

import re
from decimal import Decimal
from typing import Any, Literal

from pydantic import Field, field_validator

from refbot.checks.base import CheckContext, Sample
from refbot.checks.numerals import DecimalMark, numerals
from refbot.checks.values import Test, ValueCheck
from refbot.core.errors import CannotScore
from refbot.core.fields import Text
from refbot.core.records.runs import Score
from refbot.core.text import as_text, one_line


class Number(ValueCheck):
    """The reply's final number, or the number at `path`, is this one."""

    type: Literal["number"]
    value: Text
    within: Text = Field("0", description="The margin: an amount such as 0.01, or a share of `value` such as 2%.")
    decimal_mark: DecimalMark = Field(".", description="Set this to a comma for numbers like 1.234,5.")

    @field_validator("within")
    @classmethod
    def _require_margin(cls, within: str) -> str:
        if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE]-?\d{1,3})? ?%?", within):
            raise ValueError("write an amount or a percentage that is not negative, such as 0.01 or 2%")
        return within

    def test(self, context: CheckContext) -> Test:
        fill = context.filler(self.value)
        if "{" not in self.value and self._only_number(self.value) is None:
            raise context.mistake(f"{self._not_a_number(self.value)}.")

        def test(got: Any, sample: Sample) -> Score:
            written = fill(sample.variables)
            expected = self._only_number(written)
            if expected is None:
                raise CannotScore(self._not_a_number(written))
            shown = written if self.within == "0" else f"{written} ± {self.within}"
            number = self._field_number(got) if self.path else self._final_number(as_text(got), sample)
            if isinstance(number, Score):
                return Score(0.0, number.reason, shown, number.got, unreadable=True)
            return Score(float(abs(number - expected) <= self._margin(expected)), "", shown, f"{number:f}")

        return test

    def _margin(self, expected: Decimal) -> Decimal:
        amount = Decimal(self.within.rstrip(" %"))
        return abs(expected) * amount / 100 if self.within.endswith("%") else amount

    def _not_a_number(self, written: str) -> str:
        example = f"1234{self.decimal_mark}5"
        return f'the expected value "{one_line(written, 60)}" is not one number; write it like {example}'

    def _only_number(self, text: str) -> Decimal | None:
        """Return the number in the text, or None unless it holds exactly one that is clear."""
        found = numerals(text, self.decimal_mark)
        return found[0].value if len(found) == 1 else None

    def _field_number(self, got: Any) -> Decimal | Score:
        """Return the number that a JSON value holds, or a failing score."""
        if type(got) in (int, float):
            return Decimal(str(got))
        number = self._only_number(got) if isinstance(got, str) else None
        return Score(0.0, f"{self.path} is not one number", got=as_text(got)) if number is None else number

    def _final_number(self, text: str, sample: Sample) -> Decimal | Score:
        """Return the last number in the text, or a failing score."""
        if sample.reply.finish == "length":
            return Score(0.0, "the reply was cut off, so it has no final number")
        found = numerals(text, self.decimal_mark)
        if not found:
            return Score(0.0, "the reply has no number")
        last = found[-1]
        return Score(0.0, "the final number is ambiguous", got=last.written) if last.value is None else last.value
