"""Reads a `/refbot` command out of a comment."""

import re
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt

MAX_REASON = 500
_COMMAND = re.compile(r"/refbot(?:[ \t]+(\w*)[:.!,]?(.*))?", re.IGNORECASE)


@dataclass(frozen=True)
class Command:
    verb: str
    reason: str


def find_command(body: str) -> Command | None:
    """The first line of an ordinary paragraph that is a command. Quotes, lists, code and HTML do not count."""
    tokens = MarkdownIt().parse(body)
    for opening, paragraph in pairwise(tokens):
        if opening.type != "paragraph_open" or opening.level:
            continue
        # A code span or an HTML comment can hold a line that looks like a command, so lines are read as parsed.
        parts = (
            "\n"
            if child.type.endswith("break")
            else f"`{child.content}`"
            if child.type == "code_inline"
            else child.content
            for child in paragraph.children or ()
            if child.type != "html_inline"
        )
        lines = "".join(parts).split("\n")
        for index, line in enumerate(lines):
            if match := _COMMAND.fullmatch(line.strip()):
                reason = " ".join(" ".join([match[2] or "", *lines[index + 1 :]]).split())
                return Command((match[1] or "").lower(), reason[:MAX_REASON])
    return None
