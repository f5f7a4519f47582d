"""The console, as the packages under `cli` see it. `cli/console.py` implements it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Protocol

from msgspec import Struct

from refbot.core.secrets import Secrets
from refbot.core.wording import pluralize
from refbot.replies.limits import SpendingLimit
from refbot.report.formatting import money

Clock = Callable[[], datetime]


class Console(Protocol):
    secrets: Secrets

    def log(self, text: str) -> None:
        """Print a remark on standard error, apart from the command's result."""

    def print_result(self, text: str) -> None:
        """Print the command's result on standard output."""

    def command(self, line: str) -> None:
        """Print a workflow command, which GitHub's runner is meant to obey."""

    def progress(self, label: str, total: int, spent: Callable[[], str]) -> AbstractContextManager[Callable[[], None]]:
        """Return a context whose function moves a progress display on by one case.

        `spent` describes the spend so far. It may load the price list, so it is called only if a bar is drawn.
        """


class ConsoleProgress(Struct, frozen=True):
    """Shows an evaluation's progress on the console."""

    console: Console
    label: str
    limit: SpendingLimit

    def first_look(self, total: int) -> AbstractContextManager[Callable[[], None]]:
        return self.console.progress(self.label, total, self._spent)

    def _spent(self) -> str:
        calls, cost = pluralize(self.limit.calls, "call"), self.limit.cost()
        return f"{calls}, {money(cost)} so far" if cost else f"{calls} so far"

    def second_looks(self, cases: int) -> None:
        self.console.log(f"Some scores changed. Running {pluralize(cases, 'case')} again, to rule out chance.")
