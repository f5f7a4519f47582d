"""Tests flips: cases that passed steadily and now fail, or the other way round.

A fixed case and a broken one need the same evidence, so that they can be weighed against each other.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from refbot.core.noise.permutation import fisher
from refbot.core.noise.rule import Rerun
from refbot.core.noise.suspects import DOWN, UP, Suspect, usual
from refbot.core.records.reference import ReferenceCase
from refbot.core.records.runs import CaseResult, Rule

MIN_FLIP_LOOKS = 4
MAX_FLIP_LOOKS = 12
RELAPSES = 2  # This many second looks with the old verdict show that the flip was chance.
# A flip's p-value must be under this, times the flips on its check, divided by the suite's unsteady scores.
# So a lone flip in a noisy suite needs many looks, and one of many needs few.
FLIP_BUDGET = 0.05


@dataclass
class FlipTestResult:
    confirmed: list[Suspect] = field(default_factory=list)
    undecided: list[tuple[Suspect, CaseResult]] = field(default_factory=list)  # With the look that had an error.


def steady_verdict(rule: Rule, scores: Sequence[float]) -> bool | None:
    """Return whether four in five of these scores pass (True) or fail (False). Return None if neither holds."""
    if rule.passes(usual(scores, DOWN)):
        return True
    return None if rule.passes(usual(scores, UP)) else False


def count_unsteady(rows: Mapping[str, ReferenceCase], rules: Mapping[str, Rule]) -> int:
    """Count the scores in a reference that pass in some of its runs and fail in others."""
    return sum(
        rules[name].passes(min(cell.runs)) != rules[name].passes(max(cell.runs))
        for row in rows.values()
        for name, cell in row.checks.items()
        if name in rules
    )


def find_flip(case: str, rule: Rule, past: Sequence[float], score: float) -> Suspect | None:
    """Return a suspect if the past scores had a steady verdict and this score has the other one."""
    was_passing = steady_verdict(rule, past)
    if was_passing is None or rule.passes(score) == was_passing:
        return None
    direction = DOWN if was_passing else UP
    if abs(score - usual(past, direction)) <= rule.tolerance + 1e-9:
        return None
    return Suspect(case, rule.name, direction, rule.threshold - 5e-5, past)


def confirm_flips(flips: Sequence[Suspect], look: Rerun, unsteady: int, budget: float) -> FlipTestResult:
    """Ask the flipped cases again until each flip is confirmed or cleared."""
    result, pending = FlipTestResult(), list(flips)
    for number in range(1, MAX_FLIP_LOOKS + 1):
        if not pending:
            break
        results, still_flipped = look(sorted({flip.case for flip in pending}), number), []
        for flip in pending:
            answer = results.get(flip.case)
            if answer and answer.error:
                result.undecided.append((flip, answer))
            elif answer:
                flip.looks.append(answer.scores[flip.check])
                if flip.relapses < RELAPSES:
                    still_flipped.append(flip)
        alike = Counter((flip.check, flip.direction) for flip in (*still_flipped, *result.confirmed))
        pending = []
        for flip in still_flipped:
            level = FLIP_BUDGET * budget * alike[flip.check, flip.direction] / max(1, unsteady)
            # However few runs the reference has, a flip that repeats in every possible look counts.
            level = max(level, fisher(0, len(flip.past), MAX_FLIP_LOOKS, MAX_FLIP_LOOKS))
            if number - flip.relapses >= MIN_FLIP_LOOKS and flip.chance(number) <= level:
                result.confirmed.append(flip)
            elif flip.chance(MAX_FLIP_LOOKS) <= level:
                pending.append(flip)
    return result
