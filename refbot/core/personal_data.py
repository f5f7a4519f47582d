"""Finds email addresses, phone numbers, card numbers and IBANs in text, and makes stand-ins of the same form."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import count
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

Kind = Literal["email", "phone", "card", "iban"]
KINDS: tuple[Kind, ...] = get_args(Kind)
PHONE_DIGITS = 7  # So many digits at the end of a phone number tell it from others, however it is written.

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,}")
_DIGIT_GROUPS = re.compile(r"(?<![\w.])\d{3,}(?:[ -]\d{2,})*")
_IBAN_START = re.compile(r"\b(?=([A-Z]{2}\d{2}(?: ?[A-Z0-9]){11,30}))", re.IGNORECASE)
_MANY_DIGITS = re.compile(r"\d(?:\D{0,3}\d){4}")
_JSON_ESCAPE = re.compile(r"\\[nrt]")
_SYMBOL = re.compile(r"[^\W_]")


class Found(NamedTuple):
    """One piece of personal data, as it is written."""

    kind: Kind
    text: str

    @property
    def key(self) -> str:
        """The part that is the same in every way of writing it."""
        if self.kind == "email":
            return self.text
        symbols = "".join(_SYMBOL.findall(self.text)).upper()
        return symbols[-PHONE_DIGITS:] if self.kind == "phone" else symbols

    def with_key(self, key: str) -> str:
        """Return another value of this kind, written in the same way."""
        if self.kind == "email":
            return key
        symbols = list(key)
        return _SYMBOL.sub(lambda match: symbols.pop() if symbols else match[0], self.text[::-1])[::-1]


def _cards(text: str) -> Iterator[str]:
    from stdnum import luhn

    for match in _DIGIT_GROUPS.finditer(text):
        pieces = re.split("([ -])", match[0])
        for start in range(0, len(pieces), 2):
            for end in range(start + 1, min(start + 10, len(pieces) + 1), 2):
                digits = "".join(pieces[start:end:2])
                if 14 <= len(digits) <= 19 and digits[0] in "23456" and luhn.is_valid(digits):
                    yield "".join(pieces[start:end])


def _ibans(text: str) -> Iterator[str]:
    from stdnum import iban

    # The words after an IBAN can look like more of it, so every length is tried.
    for match in _IBAN_START.finditer(text):
        starts = (match[1][:size] for size in range(15, len(match[1]) + 1))
        yield from (
            one for one in starts if len(one.replace(" ", "")) >= 15 and one[-1] != " " and iban.is_valid(one, False)
        )


def _phones(text: str, regions: Iterable[str]) -> Iterator[str]:
    from phonenumbers import PhoneNumberMatcher

    return (match.raw_string for region in regions for match in PhoneNumberMatcher(text, region))


def find_personal_data(text: str, regions: Iterable[str], kinds: Collection[Kind] = KINDS) -> list[Found]:
    """Return each different piece. `regions` are the countries of phone numbers that are written without a `+`."""
    has_digits = _MANY_DIGITS.search(text)
    if not (has_digits or "@" in text):
        return []
    text = _JSON_ESCAPE.sub("\n\n", text)
    finders: dict[Kind, Callable[[str], Iterable[str]]] = {"email": _EMAIL.findall}
    if has_digits:
        finders |= {"phone": lambda text: _phones(text, regions), "card": _cards, "iban": _ibans}
    return list(dict.fromkeys(Found(kind, one) for kind in finders if kind in kinds for one in finders[kind](text)))


def _stand_in_key(found: Found, number: int, domain: str) -> str:
    from stdnum import iban, luhn

    key = found.key
    if found.kind == "email":
        return f"person{number}@{domain}"
    if found.kind == "card":
        start = key[0] + str(number).zfill(len(key) - 2)
        return start + str(luhn.calc_check_digit(start))
    if found.kind == "iban":
        digits = iter(str(number).zfill(len(key))[::-1])  # Each country has its own places for letters.
        account = "".join("X" if one.isalpha() else next(digits) for one in key[:3:-1])[::-1]
        return f"{key[:2]}{iban.calc_check_digits(f'{key[:2]}00{account}')}{account}"
    return f"555{number % 10_000:04}"


class PersonalData(Struct, frozen=True):
    """Replaces the personal data that the repository's files do not already hold."""

    regions: Collection[str]
    in_repository: Callable[[Collection[str]], set[str]]  # Returns those of some texts that its files hold.

    def stand_ins(self, texts: Iterable[str]) -> dict[Found, Found]:
        """Return a stand-in for each piece in these texts. Two spellings of one piece get the same one.

        A stand-in is numbered, and so says nothing about the piece but its form.
        """
        found = list(dict.fromkeys(one for text in texts for one in find_personal_data(text, self.regions)))
        if not found:
            return {}
        known = self.in_repository(
            {*(one.text for one in found), *("@" + one.text.partition("@")[2] for one in found)} - {"@"}
        )
        taken, numbers = {one.key for one in found}, count(1)
        keys: dict[str, str] = {one.key: one.key for one in found if one.text in known}
        for one in found:
            domain = one.text.partition("@")[2]
            while one.key not in keys:
                key = _stand_in_key(one, next(numbers), domain if f"@{domain}" in known else "example.com")
                if key not in taken:
                    keys[one.key] = self._of_the_same_kind(one, key)
        return {one: Found(one.kind, one.with_key(keys[one.key])) for one in found if keys[one.key] != one.key}

    def _of_the_same_kind(self, found: Found, key: str) -> str:
        """Return the key, with as much of a phone number's start put back as its country needs for a valid one."""
        candidates = (found.key[:kept] + key[kept:] for kept in range(4 if found.kind == "phone" else 0))
        return next(
            (one for one in candidates if find_personal_data(found.with_key(one), self.regions, ["phone"])), key
        )

    def replace(self, text: str) -> str:
        """Return the text with a stand-in for each piece."""
        return swap(text, {real.text: other.text for real, other in self.stand_ins([text]).items()})


def swap(text: str, replacements: Mapping[str, str]) -> str:
    """Replace several texts at once, the longest first."""
    if not replacements:
        return text
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda match: replacements[match[0]], text)
