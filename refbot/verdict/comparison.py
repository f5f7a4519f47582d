"""The result of comparing two sides. `compare.py` builds it."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import Struct

from refbot.core.records.reference import Edit
from refbot.core.records.runs import CaseResult, MetricValue
from refbot.verdict.noise.limits import DetectionLimits

CaseStatus = Literal[
    "worse", "improved", "within noise", "unchanged", "new", "edited", "removed", "suspended", "could not judge"
]


CASE_STATUSES: tuple[CaseStatus, ...] = get_args(CaseStatus)


COMPARED = CASE_STATUSES[:4]


Verdict = Literal["unchanged", "improved", "worse", "unjudged", "no_reference"]
CaseAndCheck = tuple[str, str]


class CaseScoreChange(Struct, frozen=True):
    """A score that differs between the two sides."""

    case: str
    check: str
    status: CaseStatus
    past: Sequence[float]
    now: list[float]  # the run's own score, then its second looks

    @property
    def pair(self) -> CaseAndCheck:
        return (self.case, self.check)


class MetricChange(Struct, frozen=True):
    """A figure's value on each side, over the cases that were judged on both."""

    before: MetricValue
    after: MetricValue
    status: CaseStatus


class Comparison(Struct, frozen=True):
    """All the differences between two sides."""

    cases: dict[str, CaseStatus]
    shifts: list[CaseScoreChange] = []
    movements: list[MetricChange] = []
    fallen: list[str] = []  # the checks and aggregates that are worse over the suite
    risen: list[str] = []
    undecided: dict[str, CaseResult] = {}  # The cases that may have got worse, each with the look that failed.
    maybe_fixed: dict[CaseAndCheck, CaseResult] = {}  # The same for what may have been fixed.
    on_both_sides: list[CaseScoreChange] = []  # The moves that the earlier side shows too when it is asked again.
    cleared: frozenset[str] = frozenset()  # The cases and figures that seemed to move, and did not when asked again.
    asked_before: bool = False  # The earlier side gave new answers.
    # The fields below are set only if the earlier side is a reference.
    edits: list[Edit] = []
    rule_changes: list[str] = []  # cases whose verdict a moved threshold flipped
    limits: DetectionLimits | None = None

    @property
    def unstable(self) -> list[str]:
        return self.limits.unstable if self.limits else []

    @property
    def moves(self) -> list[CaseScoreChange]:
        """The scores that really moved."""
        return [shift for shift in self.shifts if shift.status != "within noise"]

    @property
    def fixed(self) -> set[CaseAndCheck]:
        return {shift.pair for shift in self.changes("improved")}

    @property
    def broke(self) -> set[CaseAndCheck]:
        return {shift.pair for shift in self.changes("worse")}

    @property
    def fixed_cases(self) -> list[str]:
        """The fixed cases. One that also broke on another check is not among them."""
        return sorted({case for case, _ in self.fixed}.difference(self.broken_cases))

    @property
    def broken_cases(self) -> list[str]:
        return sorted({case for case, _ in self.broke})

    @property
    def counts(self) -> dict[CaseStatus, int]:
        counted = Counter(self.cases.values())
        return {status: counted[status] for status in CASE_STATUSES}

    @property
    def verdict(self) -> Verdict:
        statuses = set(self.cases.values())
        if self.fallen or "worse" in statuses:
            return "worse"
        if "could not judge" in statuses:
            return "unjudged"
        return "improved" if self.risen or "improved" in statuses else "unchanged"

    def changes(self, status: CaseStatus) -> list[CaseScoreChange]:
        """Return every score that has this status."""
        return [shift for shift in self.shifts if shift.status == status]

    def leading(self, status: CaseStatus) -> list[CaseScoreChange]:
        """Return the first score change of each case that has this status, sorted by case."""
        chosen = {s.case: s for s in reversed(self.shifts) if s.status == status == self.cases[s.case]}
        return [chosen[case] for case in sorted(chosen)]
