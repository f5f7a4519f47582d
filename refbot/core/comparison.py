"""The result of comparing a run with a reference. `compare.py` builds it."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import Struct

from refbot.core.edits import Edit
from refbot.core.noise.limits import DetectionLimits
from refbot.core.records.runs import CaseResult, MetricValue

CaseStatus = Literal[
    "worse", "improved", "within noise", "unchanged", "new", "edited", "removed", "suspended", "could not judge"
]


CASE_STATUSES: tuple[CaseStatus, ...] = get_args(CaseStatus)


COMPARED = CASE_STATUSES[:4]


Verdict = Literal["unchanged", "improved", "worse", "unjudged", "no_reference"]


class CaseScoreChange(Struct, frozen=True):
    """A score that differs from the reference's."""

    case: str
    check: str
    status: CaseStatus
    past: Sequence[float]
    now: list[float]  # the run's own score, then its second looks


class MetricChange(Struct, frozen=True):
    """A figure's value in the reference and in the run, over the cases that were judged in both."""

    before: MetricValue
    after: MetricValue
    status: CaseStatus


class Comparison(Struct, frozen=True):
    """All the differences between a run and a reference."""

    cases: dict[str, CaseStatus]
    shifts: list[CaseScoreChange]
    movements: list[MetricChange]
    fallen: list[str]  # the checks and aggregates that are worse over the suite
    risen: list[str]
    edits: list[Edit]
    rule_changes: list[str]  # cases whose verdict a moved threshold flipped
    undecided: dict[str, CaseResult | None]  # cases whose second look is missing
    limits: DetectionLimits
    by_flips: bool = False  # Single cases were tested as `gate: balance` tests them.
    maybe_fixed: dict[tuple[str, str], CaseResult] = {}  # The cases and checks whose fix lacks a second look.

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
