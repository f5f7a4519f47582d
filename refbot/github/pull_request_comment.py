"""The one comment that a step keeps on a pull request."""

import re
from datetime import datetime

from msgspec import Struct

from refbot.github.client import GitHubClient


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
