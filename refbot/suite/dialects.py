"""Turns Python's `{text}` placeholders, and Markdown's `{#anchor}` headings, into Jinja that means the same."""

import re
from string import Formatter

from refbot.core.errors import UsageError
from refbot.wording import code_span

# Jinja reads no tags inside a raw block or a comment.
RAW_BLOCK = r"\{%[-+]?\s*raw\s*[-+]?%\}(?s:.*?)(?:\{%[-+]?\s*endraw\s*[-+]?%\}|\Z)"
COMMENT = r"\{#(?s:.*?)(?:#\}|\Z)"
_HEADING = r"^(?P<heading> {0,3}#{1,6}[ \t](?:(?!\{#|\{%).)*)\{#(?P<anchor>\w[^{}#\n]*\}[ \t#]*)$"
_ANCHORS = re.compile(f"{_HEADING}|{RAW_BLOCK}|{COMMENT}", re.MULTILINE)
JINJA_WORDS = ("true", "false", "none", "True", "False", "None", "not", "self")


def keep_anchors(text: str) -> str:
    """Return the template with each `{#anchor}` that ends a heading escaped, so that it starts no comment."""

    def escape(match: re.Match[str]) -> str:
        return match["heading"] + "{{ '{#' }}" + match["anchor"] if match["heading"] else match[0]

    return _ANCHORS.sub(escape, text)


def from_python(text: str, where: str) -> str:
    """Return the Jinja template that fills `text` as `str.format` does."""
    fix = "A placeholder is a plain name, such as `{text}`. Write any other brace twice."
    try:
        fields = list(Formatter().parse(text))
    except ValueError:
        raise UsageError(f"{where}: a brace has no partner. {fix}") from None
    pieces = []
    for literal, name, form, conversion in fields:
        pieces.append(as_literal(literal))
        if name is None:
            continue
        if form or conversion or not name.isidentifier() or name in JINJA_WORDS:
            raise UsageError(f"{where}: the placeholder that starts {code_span('{' + name, 40)} cannot be read. {fix}")
        pieces.append("{{ " + name + " }}")
    return keep_last_line_end("".join(pieces))


def as_literal(text: str) -> str:
    """Return the template that gives this text as it is."""
    return text.replace("{", "{{ '{' }}").replace("\r", "{{ '\\r' }}")


def keep_last_line_end(source: str) -> str:
    """Return the template with an empty comment after its last line end, which Jinja would otherwise drop."""
    return source + "{##}" if source.endswith("\n") else source
