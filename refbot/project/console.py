"""What the pipeline needs from the console. `cli/console.py` implements it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from refbot.core.secrets import Secrets
from refbot.wording import pluralize

Clock = Callable[[], datetime]


class Console(Protocol):
    secrets: Secrets

    def log(self, text: str) -> None:
        """Print a remark on standard error, apart from the command's result."""

    def print_result(self, text: str) -> None:
        """Print the command's result on standard output."""

    def command(self, line: str) -> None:
        """Print a workflow command, which GitHub's runner is meant to obey."""

    def progress(self, label: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        """Return a context whose function moves a progress display on by one case."""


@dataclass(frozen=True)
class ConsoleProgress:
    """Shows an evaluation's progress on the console."""

    console: Console
    label: str

    def first_look(self, total: int) -> AbstractContextManager[Callable[[], None]]:
        return self.console.progress(self.label, total)

    def second_looks(self, cases: int) -> None:
        self.console.log(f"Some scores changed. Running {pluralize(cases, 'case')} again, to rule out chance.")
