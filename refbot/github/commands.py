"""Reads a `/refbot` command out of a comment."""

import re
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct

MAX_REASON = 500
_COMMAND = re.compile(r"/refbot(?:[ \t]+(\w*)[:.!,]?(.*))?", re.IGNORECASE)


class Command(Struct, frozen=True):
    """A `/refbot VERB REASON` command. The verb is in lower case, and either part may be empty."""

    verb: str
    reason: str


def find_command(body: str) -> Command | None:
    """Return the first `/refbot` command in a comment, or None if it has none.

    A command must start a line of an ordinary paragraph, so quotes, lists, code and HTML do not count. The rest of that
    paragraph is the reason.
    """
    tokens = MarkdownIt().parse(body)
    for opening, paragraph in pairwise(tokens):
        if opening.type != "paragraph_open" or opening.level:
            continue
        # A code span or an HTML comment can hold a line that looks like a command, so lines are read as parsed.
        parts = (_token_text(child) for child in paragraph.children or () if child.type != "html_inline")
        lines = "".join(parts).split("\n")
        for index, line in enumerate(lines):
            if match := _COMMAND.fullmatch(line.strip()):
                reason = " ".join(" ".join([match[2] or "", *lines[index + 1 :]]).split())
                return Command((match[1] or "").lower(), reason[:MAX_REASON])
    return None


def _token_text(token: Token) -> str:
    if token.type.endswith("break"):
        return "\n"
    if token.type == "code_inline":
        return f"`{token.content}`"
    return token.content
