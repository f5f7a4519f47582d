"""The one comment that a step keeps on a pull request, and the `/refbot` commands in people's comments."""

import re
from datetime import datetime
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct

from refbot.github.client import GitHubClient

MAX_REASON = 500
_COMMAND = re.compile(r"/refbot(?:[ \t]+(\w*)[:.!,]?(.*))?", re.IGNORECASE)


class Reported(Struct, frozen=True):
    """The workflow run and the commit that the comment reports on."""

    run: int
    commit: str
    since: int  # when the comment first showed this commit, in seconds


class PullRequestComment:
    def __init__(self, github: GitHubClient, number: int, step: str) -> None:
        self._github, self._number = github, number
        self._marker = f"<!-- refbot:report {step} "

    def _reported(self, body: str | None) -> Reported | None:
        match = re.match(r"run=(\d+) commit=(\w+) since=(\d+) -->", (body or "").removeprefix(self._marker))
        return Reported(int(match[1]), match[2], int(match[3])) if match else None

    def reported(self) -> Reported | None:
        comments = self._github.comments(self._number, self._marker)
        return self._reported(comments[0].body) if comments else None

    def upsert(self, body: str, run: int, commit: str, now: datetime, *, create: bool) -> None:
        """Update the comment, or post it if there is none and `create` is set. An older job never overwrites it."""
        comments = self._github.comments(self._number, self._marker)
        last = self._reported(comments[0].body) if comments else None
        since = int(now.timestamp())
        if last and last.commit == commit:
            run, since = max(run, last.run), last.since
        elif last and last.run > run:
            return
        marked = f"{self._marker}run={run} commit={commit} since={since} -->\n{body}"
        if comments:
            self._github.edit_comment(comments[0], marked)
        elif create:
            self._github.add_comment(self._number, marked)
        for extra in comments[1:]:  # two jobs can both find none
            self._github.delete_comment(extra)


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
