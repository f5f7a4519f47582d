"""Reads numbers from text, as people and models write them."""

import re
from decimal import Decimal
from typing import Literal

from msgspec import Struct

DecimalMark = Literal[".", ","]

_LONGEST = 100  # characters of one number
_CURRENCY = r"(?:US|[ACR])?[$€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|INR|Rs\.?"
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
# Markdown's emphasis, and what LaTeX puts in and around a number. A star between two digits is a product, and stays.
_MARKUP = re.compile(r"(?<![\d*])\*+|\*+(?![\d*])|[_`]|\\(?=[$%])|\\[,!]|\{(?=[,.]\})|(?<=\{[,.])\}")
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
_UNCLEAR_BEFORE = re.compile(r"(?:[±√<>≤≥]|\\pm|\\sqrt\{?) ?$")
_UNCLEAR_AFTER = re.compile(r"(?:[kKMB]|bn|mn)\b|[²³^万亿億千]| ?(?:[¼-¾⅐-⅞π]|\\pi|and a half|dozen|lakh|crore)")


class Numeral(Struct, frozen=True):
    """A number as it was written. `value` is None if it cannot be read in exactly one way."""

    written: str
    value: Decimal | None


def numerals(text: str, mark: DecimalMark) -> list[Numeral]:
    """Return the numbers in the text, in order. A range, fraction or time counts as one, and has no value."""
    text = _MARKUP.sub("", text)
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
