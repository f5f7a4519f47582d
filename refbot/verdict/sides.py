"""The two sides of a comparison, and the one loop that asks them again.

A side knows only scores. Its first look is a run, and each later answer to a case is a second look.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from msgspec import Struct

from refbot.core.records.reference import Reference
from refbot.core.records.runs import CaseResult, Run
from refbot.verdict.edits import RunOrReference

Ask = Callable[[Sequence[str], int], Mapping[str, CaseResult]]
"""Takes some cases and the number of a second look, counted from 1, and returns their results.

A case that the side cannot be asked about is left out, and is then judged by what is known of it.
A case that should have had an answer comes back with an error, and is then undecided.
"""


def cannot_ask(_cases: Sequence[str], _number: int) -> Mapping[str, CaseResult]:
    return {}


class Side(Struct, frozen=True):
    """One system, with the scores that it already has and a way to get more."""

    run: Run  # Its first look. For a reference, this is the median run.
    ask: Ask = cannot_ask
    in_all_runs: Callable[[str], Sequence[CaseResult]] | None = None  # Set if more than one run is known.

    def known(self, case: str) -> Sequence[CaseResult]:
        """Return the case's result in each known run."""
        return self.in_all_runs(case) if self.in_all_runs else [self.run.cases[case]]


def side_of(tested: RunOrReference) -> Side:
    """Return the side that a reference or a stored run stands for. It makes no call."""
    if isinstance(tested, Reference):
        return Side(tested.run(tested.median), in_all_runs=cache(lambda case: tested.cases[case].results()))

    def stored_look(cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        held = tested.second_looks[number - 1] if number <= len(tested.second_looks) else {}
        return {case: held[case] for case in cases if case in held}

    return Side(tested, stored_look)


def other_runs(reference: Reference) -> Ask:
    """Return the means to ask a new reference's median run again: its other runs are its second looks."""
    others = [run for run in range(len(reference.runs)) if run != reference.median]

    def ask(cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        held = (case for case in cases if case in reference.cases and number <= len(others))
        return {case: reference.cases[case].result(others[number - 1]) for case in held}

    return ask


def later_side_of(tested: RunOrReference) -> Side:
    """Return the side for the later of two stored results, which is the one that gets asked again."""
    return Side(tested.run(tested.median), other_runs(tested)) if isinstance(tested, Reference) else side_of(tested)


@dataclass
class Answers:
    """The second looks that both sides have given so far, by case."""

    before: dict[str, list[CaseResult]] = field(default_factory=lambda: defaultdict(list))
    after: dict[str, list[CaseResult]] = field(default_factory=lambda: defaultdict(list))
    turns: int = 0  # How many turns the two sides have had together. The later side has the odd ones.
    ended: set[str] = field(default_factory=set)  # The cases on which the later side gives no further look.
    failed: dict[str, CaseResult] = field(default_factory=dict)  # Those of them that ended in an error.


def ask_again(before: Ask, after: Ask, unsettled: Callable[[Answers], Collection[str]], limit: int) -> Answers:
    """Ask the two sides by turns, each at most `limit` times, until `unsettled` names no case.

    `unsettled` is called after every turn, the last one too. The later side goes first, because its answer alone
    often shows that a move was chance. If the earlier side fails to answer, the later one is asked alone.
    """
    answers = Answers()
    cases = unsettled(answers)
    for number in range(1, limit + 1):
        for ask, given in ((after, answers.after), (before, answers.before)):
            wanted = sorted(case for case in cases if case not in answers.ended and len(given[case]) == number - 1)
            results = ask(wanted, number) if wanted else {}
            for case in wanted:
                result = results.get(case)
                if result and not result.error:
                    given[case].append(result)
                elif given is answers.after:
                    answers.ended.add(case)
                    if result:
                        answers.failed[case] = result
            answers.turns += 1
            cases = unsettled(answers)
            if not cases:
                return answers
    return answers
