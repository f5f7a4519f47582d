"""The `no_pii` check."""

from typing import Any, Literal

from pydantic import Field

from refbot.checks.base import PASS, CheckContext, Sample
from refbot.checks.values import Test, ValueCheck
from refbot.core.fields import Texts
from refbot.core.personal_data import Kind, find_personal_data
from refbot.core.records.runs import Score
from refbot.core.text import as_text
from refbot.wording import code_span

# The reason of a failed check. Scoring withholds the text of any reply that fails with it.
PERSONAL_DATA = "personal data"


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

        def test(got: Any, _: Sample) -> Score:
            text = as_text(got)
            for allowed in self.ignore:
                text = text.replace(allowed, " ")
            present = {one.kind for one in find_personal_data(text, [region], self.kinds)}
            found = [kind for kind in self.kinds if kind in present]
            # The score names only the kinds found, so that the data itself never reaches a comment.
            return Score(0.0, PERSONAL_DATA, got=f"({', '.join(found)})") if found else PASS

        return test
