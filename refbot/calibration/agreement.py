"""Measures how well a judge's verdicts agree with people's."""

from collections.abc import Sequence
from math import sqrt

from msgspec import Struct

_Z = 1.96  # for a 95% interval


class GradedRow(Struct, frozen=True):
    """One reply, with a person's verdict and the judge's. True is a pass."""

    place: str  # its file and line
    case: str
    reply: str
    person: bool
    judge: bool | None  # None if the judge gave no verdict that can be read.
    reason: str  # The judge's reason, or why it gave no verdict.
    call_failed: bool = False


class Agreement(Struct, frozen=True):
    """The figures of one judge check. A row without a verdict from the judge counts as a disagreement."""

    rows: int
    agreed: int
    should_fail: int  # The rows that people failed.
    false_passes: int
    false_fails: int
    unjudged: int
    kappa: float | None  # None if people and the judge gave every row the same verdict.
    interval: tuple[float, float] | None

    @property
    def share(self) -> float:
        return self.agreed / self.rows


class Calibration(Struct, frozen=True):
    """One judge check, measured on at least one row."""

    check: str
    rows: Sequence[GradedRow]

    @property
    def disagreements(self) -> list[GradedRow]:
        return [row for row in self.rows if row.judge != row.person]

    @property
    def call_error(self) -> str:
        """Why the first failed call failed, or "" if the judge answered every time."""
        return next((row.reason for row in self.rows if row.call_failed), "")

    def agreement(self) -> Agreement:
        """Count the verdicts, and work out Cohen's kappa with "no verdict" as a third answer of the judge.

        The interval is Wilson's for the share of agreement, put on kappa's scale.
        Unlike the usual one, it does not shrink to a point when a few rows all agree.
        """
        people, judge = [row.person for row in self.rows], [row.judge for row in self.rows]
        total, wrong = len(self.rows), [row.judge for row in self.disagreements]
        agreed = total - len(wrong)
        by_chance = sum(people.count(verdict) * judge.count(verdict) for verdict in (True, False)) / total**2

        def as_kappa(share: float) -> float:
            return max(-1.0, min(1.0, (share - by_chance) / (1 - by_chance)))

        kappa, interval = None, None
        if by_chance < 1:
            low, high = _wilson_interval(agreed, total)
            kappa, interval = as_kappa(agreed / total), (as_kappa(low), as_kappa(high))
        return Agreement(
            rows=total,
            agreed=agreed,
            should_fail=people.count(False),
            false_passes=wrong.count(True),
            false_fails=wrong.count(False),
            unjudged=wrong.count(None),
            kappa=kappa,
            interval=interval,
        )


class JudgeChange(Struct, frozen=True):
    """How an edited judge check agrees with people, before and after the edit."""

    check: str
    before: Agreement | None = None
    after: Agreement | None = None
    stopped: str = ""  # Why it could not be measured.


def _wilson_interval(hits: int, total: int) -> tuple[float, float]:
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return centre - margin, centre + margin
