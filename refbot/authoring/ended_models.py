"""The well-known models that an import must not name, as their providers had announced by the end of 2026."""

ENDED = frozenset({"gpt-5", "claude-sonnet-4-5"})
ENDING = {"gpt-4.1": "2027-01-14", "gpt-4o": "2027-01-14", "gpt-4o-mini": "2027-01-14", "claude-opus-4-5": "2027-01-22"}
