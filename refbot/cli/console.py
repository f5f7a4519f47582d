"""Prints all of refbot's output, with secrets masked and workflow commands escaped, and asks questions."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from refbot.core.secrets import Secrets
from refbot.core.text import escape_workflow_commands

QUIET_SECONDS = 20
_STYLE = re.compile(r"(\x1b\[\d{1,2}m)")


class Console:
    def __init__(self) -> None:
        self.secrets = Secrets()
        self.debug_log = DebugLog(self)

    def _echo(self, text: str, *, err: bool) -> None:
        masked = self.secrets.mask(text)
        if os.environ.get("NO_COLOR") or not (sys.stderr if err else sys.stdout).isatty():
            masked = _STYLE.sub("", masked)
        parts = _STYLE.split(masked)
        click.echo(
            "".join(part if index % 2 else escape_workflow_commands(part) for index, part in enumerate(parts)), err=err
        )

    def log(self, text: str) -> None:
        self._echo(text, err=True)

    def print_result(self, text: str) -> None:
        if text:
            self._echo(text, err=False)

    def data(self, json: str) -> None:
        click.echo(self.secrets.mask(json))

    def command(self, line: str) -> None:
        click.echo(line)

    @contextmanager
    def progress(self, label: str, total: int, spent: Callable[[], str]) -> Iterator[Callable[[], None]]:
        if sys.stderr.isatty() and total > 1:
            with click.progressbar(
                range(total),
                label=label,
                file=sys.stderr,
                show_pos=True,
                item_show_func=lambda _: spent(),
                fill_char="━",
                empty_char="·",
                bar_template="%(label)s %(bar)s %(info)s",
                width=20,
            ) as bar:
                yield lambda: bar.update(1)
            return
        done, last = 0, time.monotonic()

        def tick() -> None:
            nonlocal done, last
            done += 1
            if time.monotonic() - last >= QUIET_SECONDS:
                last = time.monotonic()
                self.log(f"{label}: {done:,} of {total:,} cases.")

        yield tick


class DebugLog(logging.Handler):
    """Sends refbot's debug log to the console, which masks it."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self.setFormatter(logging.Formatter("debug %(relativeCreated)6d ms %(name)s: %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        self._console.log(self.format(record))

    def start(self) -> None:
        logging.getLogger("refbot").addHandler(self)
        logging.getLogger("refbot").setLevel(logging.DEBUG)

    def stop(self) -> None:
        logging.getLogger("refbot").removeHandler(self)
        logging.getLogger("refbot").setLevel(logging.NOTSET)


class TerminalQuestions:
    def choose(self, question: str, options: list[str]) -> int:
        """Show a numbered list, and return the index of the option that the user picks."""
        click.echo("\n".join([question, *(f"  {number}. {option}" for number, option in enumerate(options, 1))]))
        return int(click.prompt("Number", default=1, type=click.IntRange(1, len(options)))) - 1

    def ask(self, question: str) -> str:
        """Return the user's answer, which may be empty."""
        return str(click.prompt(question, default="", show_default=False)).strip()


def terminal_questions() -> TerminalQuestions | None:
    """Return a way to ask the user, or None if refbot runs in a pipe or in CI."""
    return TerminalQuestions() if sys.stdin.isatty() and sys.stdout.isatty() and not os.environ.get("CI") else None
