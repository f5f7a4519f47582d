"""Finds and tests suspects: single cases whose score may really have fallen or risen."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from refbot.core.noise.permutation import fisher
from refbot.core.records.runs import Rule

DOWN, UP = -1, 1
# A score that moves this far from its usual one, or over its threshold, makes a suspect.
LEAP = 0.25
MIN_LOOKS = 6
MAX_LOOKS = 20
# How many reruns with the usual score clear a suspect. A fall takes two, as even a broken case sometimes passes.
CLEARED_AFTER = {DOWN: 2, UP: 1}


def usual(past: Sequence[float], direction: int) -> float:
    """Return the score that four in five reference runs reach (for `DOWN`), or do not exceed (for `UP`)."""
    return sorted(past, reverse=direction == UP)[len(past) // 5]


@dataclass
class Suspect:
    """One check on one case whose score moved away from the reference, with its scores in the reruns so far."""

    case: str
    check: str
    direction: int
    line: float  # a score beyond this, in `direction`, repeats the move
    past: Sequence[float]
    looks: list[float] = field(default_factory=list)

    def _beyond(self, scores: Sequence[float]) -> int:
        return sum((score - self.line) * self.direction > 0 for score in scores)

    @property
    def relapses(self) -> int:
        """How many reruns did not show the move."""
        return len(self.looks) - self._beyond(self.looks)

    @property
    def repeated(self) -> bool:
        """Whether every rerun so far showed the same move."""
        return self.relapses == 0

    def chance(self, looks: int) -> float:
        """Return Fisher's p-value after `looks` reruns in all, assuming that those still to come repeat the move."""
        return fisher(self._beyond(self.past), len(self.past), looks - self.relapses, looks)

    def verdict(self, level: float) -> bool | None:
        """Return whether the move is real at significance `level`, or None if more reruns are needed."""
        taken = len(self.looks)
        if self.relapses >= CLEARED_AFTER[self.direction] or self.chance(MAX_LOOKS) > level:
            return False
        if taken >= MIN_LOOKS and self.chance(taken) <= level:
            return True
        return None


def suspect(case: str, rule: Rule, past: Sequence[float], score: float) -> Suspect | None:
    """Return a `Suspect` if the score moved by `LEAP` from its usual value or crossed the threshold, or else None.

    A move within the check's tolerance never makes a suspect.
    """
    for direction in (DOWN, UP):
        anchor = usual(past, direction)
        moved = (score - anchor) * direction
        if moved <= rule.tolerance + 1e-9:
            continue
        if moved >= LEAP:
            margin = LEAP / 2
        elif rule.passes(score) != rule.passes(anchor):
            margin = abs(anchor - (rule.threshold - 5e-5))
        else:
            continue
        return Suspect(case, rule.name, direction, anchor + direction * max(margin, rule.tolerance), past)
    return None
