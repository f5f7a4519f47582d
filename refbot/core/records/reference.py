"""The reference: an approved run, with other runs' scores that show how much scores vary by chance."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from refbot.core.records.runs import (
    CaseResult,
    MetricValue,
    Origin,
    Prompt,
    Run,
    RunConfig,
    Spend,
    VersionCounts,
    checks_at_zero,
)
from refbot.core.text import digest

FORMAT = 1

Number = int | float  # A whole score is written as 1, not 1.0, to keep the file small.


class ReferenceScore(Struct, frozen=True, omit_defaults=True, gc=False):
    """The scores of one check on one case: the median run's, and each run's."""

    verdict: Literal["pass", "fail"]
    score: Number
    runs: tuple[Number, ...]
    expected: str | None = None
    answers: tuple[str, ...] = ()  # each run's label, if it is one that the suite expects anywhere


class ReferenceCase(Struct, frozen=True, omit_defaults=True, gc=False):
    hash: str
    tags: tuple[str, ...] = ()
    suspended: str = ""
    replies: tuple[str, ...] = ()  # each run's fingerprint
    checks: dict[str, ReferenceScore] = {}

    def result(self, column: int) -> CaseResult:
        """Return this case's result in the run at index `column`."""
        scores, labels = {}, {}
        for name, cell in self.checks.items():
            scores[name] = cell.runs[column]
            if cell.expected is not None:
                labels[name] = (cell.expected, cell.answers[column])
        fingerprint = self.replies[column] if self.replies else ""
        return CaseResult(self.hash, self.tags, self.suspended, fingerprint, scores, labels or None)

    def results(self) -> list[CaseResult]:
        """Return this case's result in each run. Equal results share one object."""
        cells = self.checks.values()
        columns = list(
            zip(self.replies, *(c.runs for c in cells), *(c.answers for c in cells if c.answers), strict=True)
        )
        distinct = {column: self.result(columns.index(column)) for column in set(columns)}
        return [distinct[column] for column in columns]


class ReferenceRun(Struct, frozen=True):
    """One of the runs that a reference was built from."""

    id: str
    at: datetime
    qualifying: bool  # False for a failed run, which is used only to measure noise.


class Acceptance(Struct, frozen=True):
    """The reason that a person gave for accepting a loss, and who gave it."""

    reason: str
    by: str = ""


class Reference(Struct, frozen=True):
    format: int
    seal: str  # A hash of the other fields. It identifies the reference, and reveals an edit by hand.
    promoted: datetime
    accepted: Acceptance | None
    removed: bool  # the target is gone, and this file only records why
    origin: Origin
    answered_by: tuple[str, ...]
    spend: Spend
    figures: list[MetricValue]
    setup: RunConfig
    sent_prompts: dict[str, Prompt]
    sent_hash: str
    median: int  # The index of the median run in `runs`.
    runs: list[ReferenceRun]
    cases: dict[str, ReferenceCase]
    versions: VersionCounts | UnsetType = UNSET

    def sealed(self) -> "Reference":
        """Return a copy with its `seal` set to the hash of its content.

        The copy goes through JSON first, because reading a file back can turn 1 into 1.0, which changes the hash.
        """
        read = msgspec.json.decode(msgspec.json.encode(self), type=Reference)
        return replace(read, seal=digest(replace(read, seal="")))

    @property
    def intact(self) -> bool:
        """Whether the content still matches the `seal`, which an edit by hand would break."""
        return digest(replace(self, seal="")) == self.seal

    @property
    def qualifying(self) -> int:
        return sum(column.qualifying for column in self.runs)

    @property
    def consistency(self) -> float:
        """The share of case-and-check pairs on which all qualifying runs gave the same verdict."""
        rules = {rule.name: rule for rule in self.setup.rules}
        columns = [index for index, column in enumerate(self.runs) if column.qualifying]
        agreed = [
            len({rules[name].passes(cell.runs[index]) for index in columns}) == 1
            for row in self.cases.values()
            for name, cell in row.checks.items()
        ]
        return sum(agreed) / len(agreed) if agreed else 1.0

    @property
    def at_zero(self) -> list[str]:
        """The suite's checks that scored 0 on every case in every run, and so cannot get worse."""
        rows = self.cases.values()
        return checks_at_zero(
            self.setup, lambda name: (score for row in rows if name in row.checks for score in row.checks[name].runs)
        )

    def run(self, column: int) -> Run:
        """Rebuild the run at index `column`. Its scores are its own; its origin and figures are the median run's."""
        return Run(
            id=self.runs[column].id,
            live=True,
            narrowed=False,
            origin=self.origin,
            setup=self.setup,
            answered_by=self.answered_by,
            spend=self.spend,
            figures=self.figures,
            breaches=[],
            cases={case: row.result(column) for case, row in self.cases.items()},
            sent_prompts=self.sent_prompts,
            sent_hash=self.sent_hash,
            versions=self.versions,
        )
