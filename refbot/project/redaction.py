"""Says for which targets a report leaves out inputs, replies and prompts."""

from msgspec import Struct

from refbot.suite.model import Target


class RedactionPolicy(Struct, frozen=True):
    always: bool = False  # `--redact` was given.
    published: bool = False  # Other people will read the report, so a suite's `redact` applies.

    def applies_to(self, target: Target) -> bool:
        return self.always or (self.published and target.suite.spec.redact)
