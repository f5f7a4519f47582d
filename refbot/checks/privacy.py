"""The `no_pii` check."""

import re
from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from refbot.checks.base import PASS, CheckContext, Sample
from refbot.checks.values import Test, ValueCheck
from refbot.core.fields import Texts
from refbot.core.records.runs import Score
from refbot.core.text import as_text
from refbot.wording import code_span

Kind = Literal["email", "phone", "card", "iban"]

# The reason of a failed check. Scoring withholds the text of any reply that fails with it.
PERSONAL_DATA = "personal data"

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,}")
_DIGIT_GROUPS = re.compile(r"(?<![\w.])\d{3,}(?:[ -]\d{2,})*")
_IBAN_START = re.compile(r"\b(?=([A-Z]{2}\d{2}(?: ?[A-Z0-9]){11,30}))", re.IGNORECASE)


def _has_card(text: str) -> bool:
    from stdnum import luhn

    for match in _DIGIT_GROUPS.finditer(text):
        groups = re.split("[ -]", match[0])
        for start in range(len(groups)):
            for end in range(start + 1, start + 6):
                digits = "".join(groups[start:end])
                if 14 <= len(digits) <= 19 and digits[0] in "23456" and luhn.is_valid(digits):
                    return True
    return False


def _has_iban(text: str) -> bool:
    from stdnum import iban

    # The words after an IBAN can look like more of it, so every length is tried.
    compact = (match[1].replace(" ", "") for match in _IBAN_START.finditer(text))
    return any(iban.is_valid(number[:size], check_country=False) for number in compact for size in range(15, 35))


class NoPii(ValueCheck):
    """The text holds no email address, phone number, card number or IBAN."""

    type: Literal["no_pii"]
    kinds: list[Kind] = Field(["email", "phone", "card", "iban"], min_length=1)
    region: str = Field("US", description="The country of phone numbers written without a `+`.")
    ignore: Texts = Field([], description="Text that may appear, such as your own support address.")

    def test(self, context: CheckContext) -> Test:
        import phonenumbers

        region = self.region.upper()
        if region not in phonenumbers.SUPPORTED_REGIONS:
            raise context.mistake(f"{code_span(self.region)} is not a country code. Write two letters, such as `GB`.")
        finders: dict[Kind, Callable[[str], object]] = {
            "email": _EMAIL.search,
            "phone": lambda text: phonenumbers.PhoneNumberMatcher(text, region).has_next(),
            "card": _has_card,
            "iban": _has_iban,
        }

        def test(got: Any, _: Sample) -> Score:
            text = as_text(got)
            for allowed in self.ignore:
                text = text.replace(allowed, " ")
            found = [kind for kind in self.kinds if finders[kind](text)]
            # The score names only the kinds found, so that the data itself never reaches a comment.
            return Score(0.0, PERSONAL_DATA, got=f"({', '.join(found)})") if found else PASS

        return test
