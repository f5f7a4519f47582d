"""Keeps keys out of everything that refbot writes."""

import json
import re
from collections.abc import Mapping
from urllib.parse import unquote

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
_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|CREDENTIALS?|PASS(PHRASE)?|\w+_PWD)(_\d+)?$|PASSWO?R?D$", re.I
)
# A word, a number or a path is a setting, as in `SORT_KEY=created_at`, and masking it would garble replies.
_NO_SECRET = re.compile(r"[a-z]{1,10}([_-][a-z]{1,10})?|[\d.]{1,10}|~?/[\w./-]*")
_URL_PASSWORD = re.compile(r"(?<=://)([^\s:/@\"']*:)([^\s/\"']+)(?=@[\w\[])")
_EXAMPLE_PASSWORD = re.compile(r"(my|your)?[_-]?(pass(word)?|pwd|secret)|[x*.]+|[<{$\[].*", re.IGNORECASE)


def mask_known_keys(text: str) -> str:
    """Replace anything that has the format of a well-known API key, and each password in a URL, with `MASK`."""
    if "://" in text and "@" in text:
        text = _URL_PASSWORD.sub(lambda url: url[0] if _EXAMPLE_PASSWORD.fullmatch(url[2]) else url[1] + MASK, text)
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
            self._values = tuple(sorted({*self._values, value, json.dumps(value)[1:-1]}, key=len, reverse=True))

    def add_environment(self, env: Mapping[str, str]) -> None:
        """Remember the value of each variable whose name looks like a secret's, and each password in a URL."""
        for name, value in env.items():
            found = [text for _, password in _URL_PASSWORD.findall(value) for text in (password, unquote(password))]
            for secret in [value, *found] if _SECRET_NAME.search(name) else found:
                if not _NO_SECRET.fullmatch(secret):
                    self.add(secret)

    def mask(self, text: str) -> str:
        """Replace every remembered value, and anything in the format of a well-known key, with `MASK`."""
        for value in self._values:
            text = text.replace(value, MASK)
        return mask_known_keys(text)
