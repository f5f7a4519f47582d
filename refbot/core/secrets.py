"""Keeps keys out of everything that refbot writes."""

import re

MASK = "[redacted]"
# A shorter value is a placeholder such as "none", and masking it would garble replies.
SHORTEST_SECRET = 8

_KNOWN = re.compile(
    r"\b(?:sk-(?=[\w-]*\d)[\w-]{20,}"
    r"|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}"
    r"|AIza[\w-]{35}|(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|(?:gsk|hf)_[A-Za-z0-9]{30,}|xai-[A-Za-z0-9]{40,}|xox[abprs]-[A-Za-z0-9-]{10,})",
    re.ASCII,
)


def mask_known_keys(text: str) -> str:
    """Replace anything that has the format of a well-known API key or token with `MASK`."""
    return _KNOWN.sub(MASK, text)


class Secrets:
    """Collects the secret values that this process has seen, and masks them in text."""

    def __init__(self) -> None:
        self._values: tuple[str, ...] = ()

    def add(self, value: str) -> None:
        """Remember a value to mask. One that is shorter than `SHORTEST_SECRET` is ignored."""
        value = value.strip()
        if len(value) >= SHORTEST_SECRET and value not in self._values:
            self._values = tuple(sorted((*self._values, value), key=len, reverse=True))

    def mask(self, text: str) -> str:
        """Replace every remembered value, and anything in the format of a well-known key, with `MASK`."""
        for value in self._values:
            text = text.replace(value, MASK)
        return mask_known_keys(text)
