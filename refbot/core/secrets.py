"""Keeps keys out of everything that refbot writes."""

import re

MASK = "[redacted]"
# A shorter value is a placeholder such as "none", and masking it would garble replies.
SHORTEST_SECRET = 8

# How each well-known key starts, and a pattern for the rest of it.
_KEY_FORMATS = {
    "sk-": r"(?=[\w-]*\d)[\w-]{20,}",
    **{f"gh{kind}_": r"[A-Za-z0-9]{30,}" for kind in "pousr"},
    "github_pat_": r"\w{30,}",
    "AIza": r"[\w-]{35}",
    **dict.fromkeys(["AKIA", "ASIA"], r"[A-Z0-9]{16}\b"),
    **dict.fromkeys(["gsk_", "hf_"], r"[A-Za-z0-9]{30,}"),
    "xai-": r"[A-Za-z0-9]{40,}",
    "xox": r"[abprs]-[A-Za-z0-9-]{10,}",
}
_KNOWN = re.compile(rf"\b(?:{'|'.join(start + rest for start, rest in _KEY_FORMATS.items())})", re.ASCII)


def mask_known_keys(text: str) -> str:
    """Replace anything that has the format of a well-known API key or token with `MASK`."""
    if not any(start in text for start in _KEY_FORMATS):  # This is many times faster than the pattern.
        return text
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
