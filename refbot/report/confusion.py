"""Finds which labels a classifier confuses."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from refbot.core.comparison import CaseScoreChange
from refbot.core.records.runs import Run


class Confusion(Struct, frozen=True):
    """A wrong label that several broken cases gave in place of the same expected label."""

    expected: str
    answered: str
    cases: int


def find_confusion(run: Run, shifts: Sequence[CaseScoreChange]) -> Confusion | None:
    """Return the most common wrong label, if at least two and at least a third of the broken cases share it."""
    rules = {rule.name: rule for rule in run.setup.rules}
    broken = {shift.case for shift in shifts if shift.status == "worse"}
    mistakes = {
        (shift.case, note.expected, note.got)
        for shift in shifts
        if shift.status == "worse" and rules[shift.check].compares_labels
        if (note := (run.cases[shift.case].notes or {}).get(shift.check)) and note.expected and note.got
        if note.expected != note.got
    }
    pairs = Counter((expected, got) for _, expected, got in sorted(mistakes))
    for (expected, got), cases in pairs.most_common(1):
        if cases >= 2 and cases * 3 >= len(broken):
            return Confusion(expected, got, cases)
    return None
