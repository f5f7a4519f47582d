"""Decides which single cases really moved. A fixed case and a broken one need the same evidence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, prod
from typing import Literal

from refbot.core.records.runs import Rule
from refbot.verdict.sides import Answers, Ask, ask_again

DOWN, UP = -1, 1
LEAP = 0.25  # A score that moves this far from its usual one has moved, even if it stays on one side of its threshold.
# The chance that an unchanged suite has a case named as broken. See `_level`.
CASE_BUDGET = 0.01
MIN_AGREEING = 4  # A move needs this many answers that bear it out, from both sides together.
CONTRARY = 2  # This many answers against a move clear it. One is too few, as even a broken case sometimes passes.
CERTAIN_AFTER = 16  # However little is known of a case, a move that shows in this many looks in a row counts.
MAX_LOOKS = 20

SuspectState = Literal["open", "moved", "chance", "moved on both sides", "out of looks", "undecided"]


def usual(past: Sequence[float], direction: int) -> float:
    """Return the score that four in five runs reach (for `DOWN`), or do not exceed (for `UP`)."""
    return sorted(past, reverse=direction == UP)[len(past) // 5]


@dataclass
class Suspect:
    """One check on one case whose score seems to have moved, with the second looks at it so far."""

    case: str
    check: str
    direction: int
    line: float  # A score beyond this, in `direction`, shows the move.
    past: Sequence[float]  # The earlier side's known scores.
    known: Sequence[float]  # The later side's known scores, starting with the one that raised the suspicion.
    before: Sequence[float] = ()
    after: Sequence[float] = ()
    state: SuspectState = "open"

    def _beyond(self, scores: Sequence[float]) -> int:
        return sum((score - self.line) * self.direction > 0 for score in scores)

    @property
    def repeats(self) -> int:
        """How many further answers of the later side show the move."""
        return self._beyond(self.known[1:]) + self._beyond(self.after)

    @property
    def relapses(self) -> int:
        """How many further answers of the later side do not show it."""
        return len(self.known) - 1 + len(self.after) - self.repeats

    @property
    def shared(self) -> int:
        """How many new answers of the earlier side show the move too."""
        return self._beyond(self.before)

    @property
    def contrary(self) -> int:
        return self.relapses + self.shared

    @property
    def is_on_both_sides(self) -> bool:
        """Whether both sides were asked, and every new answer shows the move."""
        return not self.relapses and self.shared == len(self.before) > 0

    def chance(self, more_looks: int = 0) -> float:
        """Return the chance that two equal systems would differ this clearly, if `more_looks` bear the move out too.

        The past counts only if the earlier side gave no new answer, because the provider may have changed since.
        """
        held = len(self.before) - self.shared + (more_looks if self.before else 0)
        moved, unmoved = self.repeats + self.shared + more_looks, self.relapses + held
        past = (1, 1) if self.before else self._past_counts()
        return comb(moved + unmoved, self.contrary) * _chance_of(moved, unmoved, *past)

    def chance_on_both_sides(self, more_looks: int = 0) -> float:
        """Return the chance that a case that still behaves as in the past would show the move in all these answers."""
        return _chance_of(self.repeats + self.shared + 2 * more_looks, 0, *self._past_counts())

    def _past_counts(self) -> tuple[int, int]:
        return self._beyond(self.past) + 1, len(self.past) - self._beyond(self.past)


def _chance_of(moved: int, unmoved: int, moved_so_far: int, unmoved_so_far: int) -> float:
    """Return the chance that a borderline case gives these answers in one given order, after those so far.

    Its own rate is taken to be drawn from Beta(2, 2), which is the same as two more answers of each kind.
    """

    def rising(start: int, factors: int) -> int:
        return prod(range(start, start + factors))

    one, other = moved_so_far + 2, unmoved_so_far + 2
    return rising(one, moved) * rising(other, unmoved) / rising(one + other, moved + unmoved)


def find_suspect(case: str, rule: Rule, past: Sequence[float], known: Sequence[float]) -> Suspect | None:
    """Return a suspect if the first of the known scores crossed the threshold, or is `LEAP` from the usual score.

    A case that varied in the past has no usual score to leave. A move within the check's tolerance never counts.
    """
    for direction in (DOWN, UP):
        anchor = usual(past, direction)
        moved = (known[0] - anchor) * direction
        if moved <= rule.tolerance + 1e-9:
            continue
        if moved >= LEAP - 1e-9:
            margin = LEAP / 2
        elif rule.passes(known[0]) != rule.passes(anchor):
            margin = abs(anchor - (rule.threshold - 5e-5))
        else:
            continue
        return Suspect(case, rule.name, direction, anchor + direction * max(margin, rule.tolerance), past, known)
    return None


def settle_cases(suspects: Sequence[Suspect], before: Ask, after: Ask, alarm_share: float) -> Answers:
    """Ask both sides about the suspects, each only until it is settled, and set their states."""
    suspected = Counter(one.direction for one in suspects)

    def unsettled(answers: Answers) -> set[str]:
        waiting = [one for one in suspects if one.state == "open"]
        for one in waiting:
            one.before, one.after = (
                [r.scores[one.check] for r in s[one.case]] for s in (answers.before, answers.after)
            )
        standing = Counter((one.check, one.direction) for one in suspects if one.state != "chance" and not one.contrary)
        shifted = Counter(one.direction for one in suspects if one.state != "chance" and one.is_on_both_sides)
        for one in waiting:
            total = suspected[one.direction]
            if not (one.is_on_both_sides and one.shared >= CONTRARY):
                one.state = _state(one, _level(standing[one.check, one.direction], total) * alarm_share)
            elif len(one.past) > 1 or shifted[one.direction] >= max(MIN_AGREEING, total / 2):
                one.state = _state_on_both_sides(one, _level(shifted[one.direction], total) * alarm_share)
            else:  # One known run has a few rare answers, so it takes many such cases to show a change.
                one.state = "chance"
            if one.state == "open" and one.case in answers.ended:
                one.state = _state_without_further_looks(one, answers)
        return {one.case for one in waiting if one.state == "open"}

    return ask_again(before, after, unsettled, MAX_LOOKS)


def _level(alike: int, suspected: int) -> float:
    """Return the chance under which a move counts, where `alike` of all suspects in its direction still stand.

    This is the adaptive rule of Benjamini and Hochberg. So a lone move in a noisy suite needs many looks,
    and one of many needs few.
    """
    alike = max(1, alike)
    return CASE_BUDGET * alike / (suspected - alike + 1)


def _state(one: Suspect, level: float) -> SuspectState:
    # Against one known run, a single relapse at the start leaves as much against the move as for it.
    if one.contrary >= CONTRARY or (len(one.past) == 1 and one.relapses and not one.repeats):
        return "chance"
    agreeing = one.repeats + len(one.before) - one.shared
    if agreeing >= MIN_AGREEING and (one.chance() <= level or (one.repeats >= CERTAIN_AFTER and not one.contrary)):
        return "moved"
    return "chance" if one.contrary and one.chance(MAX_LOOKS - len(one.after)) > level else "open"


def _state_on_both_sides(one: Suspect, level: float) -> SuspectState:
    if one.chance_on_both_sides() <= level:
        return "moved on both sides"
    return "open" if one.chance_on_both_sides(MAX_LOOKS - len(one.after)) <= level else "chance"


def _state_without_further_looks(one: Suspect, answers: Answers) -> SuspectState:
    """Judge a suspect by the looks that there are.

    Stored looks come from a test that went on until it was settled. So if they end while the move still shows,
    that test confirmed it.
    """
    if one.shared >= CONTRARY:
        return "chance"
    if one.case in answers.failed:
        return "undecided"
    return "moved" if len(one.after) - one.contrary >= (MIN_AGREEING if one.contrary else 2) else "out of looks"
