"""The `number` check, which reads numbers as people and models write them."""

import re
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct
from pydantic import Field, field_validator

from refbot.checks.base import CheckContext, Sample
from refbot.checks.values import Test, ValueCheck
from refbot.core.errors import CannotScore
from refbot.core.fields import Text
from refbot.core.records.runs import Score
from refbot.core.text import as_text, one_line

DecimalMark = Literal[".", ","]

_LONGEST = 100  # characters of one number
_CURRENCY = r"(?:US|[ACR])?[$€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|INR|Rs\.?"
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
# Markdown's emphasis, and what LaTeX puts in and around a number. A star between two digits is a product, and stays.
_MARKUP = re.compile(r"(?<![\d*])\*+|\*+(?![\d*])|[_`]|\\(?=[$%])|\\[,!]|\{(?=[,.]\})|(?<=\{[,.])\}")
_TAG = re.compile(r"</?[A-Za-z][\w:-]*(?: [\w-]+=\"[^\"<>]*\")* ?/?>")
_NUMBER = re.compile(
    rf"""
    (?<![A-Za-z\d])(?<![A-Za-z]\^)(?<![A-Za-z]\^\{{)  # The digits in CO2 and m^2 are not numbers.
    (?P<sign>[-+\u2212\u2013]|(?i:minus|negative)[ ])?
    (?:(?P<currency>{_CURRENCY})[ \u00a0]?(?P<late_sign>[-\u2212\u2013])?)?
    (?P<digits>
        (?:\d{{1,3}}(?:[ \u00a0\u2009\u202f]\d{{3}}(?!\d))+|\d+|(?<![\w.)])\.\d+)
        (?:[.,'\u2019]\d+)*
    )
    (?P<exponent>[eE][-+]?\d+)?
    (?P<scales>(?:[ ](?i:{"|".join(_SCALES)})\b)*)
    """,
    re.VERBOSE,
)
# What joins a number to the one before it, in a range, fraction, time, date, sum or choice.
_JOINT = re.compile(r"%? ?(?:[-\u2212\u2013\u2014/\u2044+*x\u00d7÷^±~]|\\times|\\cdot|,? ?or|and|to) ?[{(]?|:|\}\{|")
_UNCLEAR_BEFORE = re.compile(r"(?:[±√<≤≥≠]|(?<![-=])>|[<>!]=|\\pm|\\[lg]eq?|\\sqrt\{?) ?$")
_UNCLEAR_AFTER = re.compile(r"(?:[kKMB]|bn|mn)\b|[²³^万亿億千]| ?(?:[¼-¾⅐-⅞π]|\\pi|and a half|dozen|lakh|crore)")


class Numeral(Struct, frozen=True):
    """A number as it was written. `value` is None if it cannot be read in exactly one way."""

    written: str
    value: Decimal | None


def numerals(text: str, mark: DecimalMark) -> list[Numeral]:
    """Return the numbers in the text, in order. A range, fraction or time counts as one, and has no value."""
    text = _MARKUP.sub("", _TAG.sub("\n", text))
    found: list[Numeral] = []
    previous_end = 0
    for match in _NUMBER.finditer(text):
        before, after = text[previous_end : match.start()], text[match.end() : match.end() + 12]
        previous_end = match.end()
        is_difference = before == " " and match["sign"] == "minus "
        if found and (is_difference or _JOINT.fullmatch(before)):
            found[-1] = Numeral((found[-1].written + before + match[0])[-_LONGEST:], None)
        elif _is_unclear(match, before[-40:], after):
            found.append(Numeral(match[0], None))
        else:
            found.append(Numeral(match[0], _value(match, mark)))
    return found


def _is_unclear(match: re.Match[str], before: str, after: str) -> bool:
    """Return True if the text around a number may change its value."""
    if match["currency"] and before.endswith("(") and after.startswith(")"):  # Accountants write a loss like this.
        return True
    if not match["sign"] and re.search(r"[A-Za-z]-$", before):  # This is a hyphen, as in GPT-4, or a minus sign.
        return True
    return bool(_UNCLEAR_BEFORE.search(before) or _UNCLEAR_AFTER.match(after))


def _value(match: re.Match[str], mark: DecimalMark) -> Decimal | None:
    """Return the value of a match, or None if its separators do not fit the decimal mark."""
    exponent = match["exponent"] or ""
    if len(match[0]) > _LONGEST or len(exponent) > len("e-308"):
        return None
    whole, _, fraction = match["digits"].partition(mark)
    groups = re.split(r"\D", whole)
    if (fraction and not fraction.isdecimal()) or not _are_thousands(groups):
        return None
    value = Decimal(f"{''.join(groups)}.{fraction}{exponent}")
    for scale in match["scales"].casefold().split():
        if scale not in _SCALES:
            return None
        value *= 10 ** _SCALES[scale]
    is_negative = match["late_sign"] or match["sign"] not in (None, "+")
    return value.copy_negate() if is_negative else value


def _are_thousands(groups: list[str]) -> bool:
    """Return True if the digits are in one piece, or are grouped like 1,234,567 or India's 12,34,567."""
    if len(groups) == 1:
        return True
    first, *middle, last = groups
    sizes = set(map(len, middle))
    return 1 <= len(first) <= 3 and not first.startswith("0") and len(last) == 3 and sizes in (set(), {2}, {3})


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
