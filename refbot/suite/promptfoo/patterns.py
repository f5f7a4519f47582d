"""Translates JavaScript's regular expressions, and splits promptfoo's lists of texts."""

import re

from refbot.suite.importing.result import CannotCarry

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\(\?(?:<[=!]|[:=!])?|[*+?}]\+|\{,|.", re.DOTALL)
# JavaScript's digits and word characters are ASCII, and its `$` does not match before a last line end.
_IN_CLASS = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_OUTSIDE = {
    "$": r"\Z",
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\w": "[A-Za-z0-9_]",
    r"\W": "[^A-Za-z0-9_]",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
}
_SAME_ESCAPE = re.compile(r"\\[sSnrtfv\W]")
_DIFFERENT = re.compile(r"\(\?(?![:=!]|<[=!])|[*+?}]\+|\{,|\[\^?\]|\[.*\[:", re.DOTALL)
_ITEM = re.compile(r'[\s,]*(?:"(?P<quoted>(?:\\["\\]|""|[^"])*)"\s*(?=,|\Z)|(?P<plain>[^\s,][^,]*))')


def from_javascript(pattern: str) -> str | None:
    """Return a pattern for the `regex` check that matches the same texts, or None if that is not certain."""
    translated = []
    for token in _TOKEN.findall(pattern):
        if _DIFFERENT.match(token):
            return None
        if token.startswith("["):
            token = re.sub(r"\\.", lambda escape: _IN_CLASS.get(escape[0], escape[0]), token)
        if token not in _OUTSIDE and not all(map(_SAME_ESCAPE.fullmatch, re.findall(r"\\.", token))):
            return None
        translated.append(_OUTSIDE.get(token, token))
    return "".join(translated)


def split_items(text: str) -> list[str]:
    """Split a text at its commas. An item in double quotes may hold commas, and `""` or `\\"` for a quote."""
    items = []
    for match in _ITEM.finditer(text):
        if match["quoted"] is not None:
            items.append(re.sub(r'\\(["\\])|"(")', lambda escape: escape[1] or escape[2], match["quoted"]))
        elif match["plain"].startswith('"'):
            raise CannotCarry("A quote in its list is not closed before the next comma.")
        else:
            items.append(match["plain"].strip())
    return items
