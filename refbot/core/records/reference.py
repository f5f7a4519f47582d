"""The stored approvals: a reference, and the file in which a person accepts a change's losses."""

from collections.abc import Iterable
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


class Edit(Struct, frozen=True, omit_defaults=True):
    """One difference between two versions of a suite.

    Its effect is "weaker" if the suite now asks for less, and "incomparable" if old and new scores cannot be compared.
    """

    subject: Literal["case", "check", "contract", "aggregate", "gate", "target"]
    name: str
    what: str
    effect: Literal["weaker", "incomparable", "neutral"] = "neutral"
    values: tuple[float | None, float | None] | None = None  # A limit, before and after.
    left_out: tuple[str, ...] = ()  # The cases that a narrowed rule no longer covers.
    now_passing: tuple[str, ...] = ()  # The cases that failed a check, and pass it as it is redefined.
    reason: str = ""  # Why a case is suspended.

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.subject, self.name, self.what)


class AcceptedLosses(Struct, frozen=True, omit_defaults=True):
    """The losses of one target that a person accepted, and why. It covers these and no others."""

    format: int
    reason: str
    by: str = ""
    broke: dict[str, list[str]] = {}  # The broken cases, by check.
    fell: dict[str, float] = {}  # The figures that fell, each with the value that was accepted.
    in_doubt: list[str] = []  # The cases that are accepted on whichever check they fail.
    edits: list[Edit] = []  # The edits that weakened the suite or hid the change's effect.
    hidden: list[str] = []  # The cases that broke only in their old version, or on the old version of a check.
    repair: bool = False  # The change replaces a reference that is damaged on the base branch.
    system: str = ""  # If the edits hid the change's effect, the hash of the one system for which that is accepted.


def join_reasons(acceptances: Iterable[AcceptedLosses]) -> Acceptance | None:
    """Return the reasons and the names in these acceptances as one, or None if there are none."""
    listed = list(acceptances)
    if not listed:
        return None
    reasons, names = dict.fromkeys(one.reason for one in listed), dict.fromkeys(one.by for one in listed if one.by)
    return Acceptance("; ".join(reasons), ", ".join(names))
