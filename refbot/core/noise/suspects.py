"""Single cases that may have broken, or mended."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from refbot.core.noise.permutation import fisher
from refbot.core.records.runs import Rule

DOWN, UP = -1, 1
# A score that moves this far from its usual one, or over its threshold, makes a suspect.
LEAP = 0.25
MIN_LOOKS = 6
MAX_LOOKS = 20
# Even a broken case is now and then answered well, so it takes two relapses to clear one. Good news gets no such grace.
CLEARED_AFTER = {DOWN: 2, UP: 1}


def usual(past: Sequence[float], direction: int) -> float:
    """The score that at least four in five of the reference's runs reach (or, looking up, do not exceed)."""
    return sorted(past, reverse=direction == UP)[len(past) // 5]


@dataclass
class Suspect:
    case: str
    check: str
    direction: int
    line: float  # a score beyond this, in `direction`, repeats the move
    past: Sequence[float]
    looks: list[float] = field(default_factory=list)

    def _beyond(self, scores: Sequence[float]) -> int:
        return sum((score - self.line) * self.direction > 0 for score in scores)

    @property
    def repeated(self) -> bool:
        return self._beyond(self.looks) == len(self.looks)

    def chance(self, looks: int) -> float:
        """Fisher's p after so many looks, if all that are still to come repeat the move."""
        relapses = len(self.looks) - self._beyond(self.looks)
        return fisher(self._beyond(self.past), len(self.past), looks - relapses, looks)

    def verdict(self, level: float) -> bool | None:
        """Whether the move is real, or None while more looks are needed."""
        taken = len(self.looks)
        if taken - self._beyond(self.looks) >= CLEARED_AFTER[self.direction] or self.chance(MAX_LOOKS) > level:
            return False
        return True if taken >= MIN_LOOKS and self.chance(taken) <= level else None


def suspect(case: str, rule: Rule, past: Sequence[float], score: float) -> Suspect | None:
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
