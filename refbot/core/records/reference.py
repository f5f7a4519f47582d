"""The reference: an approved run, with its siblings' scores as the measure of noise."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.runs import CaseResult, MetricValue, Origin, Prompt, Run, RunConfig, Spend
from refbot.core.text import digest

FORMAT = 1

Number = int | float  # whole scores are written short


class ReferenceScore(Struct, frozen=True, omit_defaults=True, gc=False):
    """One check on one case."""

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
        """The case as one of the runs saw it."""
        scores = {name: cell.runs[column] for name, cell in self.checks.items()}
        labels = {name: (c.expected, c.answers[column]) for name, c in self.checks.items() if c.expected is not None}
        fingerprint = self.replies[column] if self.replies else ""
        return CaseResult(self.hash, self.tags, self.suspended, fingerprint, scores, labels or None)


class ReferenceRun(Struct, frozen=True):
    """One of the runs behind a reference."""

    id: str
    at: datetime
    qualifying: bool  # a failed run only feeds the measure of noise


class Acceptance(Struct, frozen=True):
    reason: str
    by: str = ""


class Reference(Struct, frozen=True):
    format: int
    seal: str  # a hash of all the rest: the reference's id, and the sign of an edit by hand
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
    median: int  # which of `runs`
    runs: list[ReferenceRun]
    cases: dict[str, ReferenceCase]

    def sealed(self) -> "Reference":
        """As it will be read back, where a score of 1 may be 1.0."""
        read = msgspec.json.decode(msgspec.json.encode(self), type=Reference)
        return replace(read, seal=digest(replace(read, seal="")))

    @property
    def intact(self) -> bool:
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

        def never_scored(name: str) -> bool:
            rows = self.cases.values()
            scored = any(any(row.checks[name].runs) for row in rows if name in row.checks)
            return not scored and any(name in row.checks for row in rows)

        return [rule.name for rule in self.setup.rules if not rule.case and never_scored(rule.name)]

    def run(self, column: int) -> Run:
        """One of the runs, as far as the reference remembers it."""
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
        )

    def as_run(self) -> Run:
        """The median run, with the other runs as its second looks."""
        others = [self.run(index).cases for index in range(len(self.runs)) if index != self.median]
        return replace(self.run(self.median), second_looks=others)
