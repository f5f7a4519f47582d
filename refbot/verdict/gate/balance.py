"""The tests of `gate: balance`, which weigh a change's broken cases against its fixed ones."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from math import sqrt
from statistics import fmean
from typing import Literal

from msgspec import Struct

from refbot.core.records.reference import Reference
from refbot.core.records.runs import MUST_PASS, Rule, Run, RunConfig, same_case
from refbot.verdict.compare import common_checks
from refbot.verdict.comparison import CaseAndCheck
from refbot.verdict.systems import sends_other_prompts

Labels = Callable[[str], Mapping[str, str]]
"""Takes a check's name, and returns the label that each case expects."""

GROUP_MIN_LOSS = 3  # A label or tag must lose at least this many cases to block by itself.
GROUP_SHARE = 0.2
GROUP_DEVIATIONS = 3


class Imbalance(Struct, frozen=True):
    """One test of `gate: balance` that a change fails on one check."""

    test: Literal["net loss", "label", "tag", "must pass"]
    check: str
    broke: frozenset[CaseAndCheck]
    fixed: int = 0
    group: str = ""  # The label or tag.
    cases: frozenset[str] = frozenset()  # All that have the check, and the label or tag.
    since_reference: bool = False  # The counts include those of earlier changes.

    @property
    def size(self) -> int:
        return len(self.cases)


def find_imbalances(
    run: Run,
    fixed: Collection[CaseAndCheck],
    broke: Collection[CaseAndCheck],
    labels: Labels,
    tolerance_used: Mapping[str, float],
) -> list[Imbalance]:
    """Return the tests that these fixed and broken cases fail. Gains on one check never pay for losses on another."""
    found = []
    for one in count_trades(run, fixed, broke, labels):
        net = len(one.broke) - one.fixed
        if one.test == "net loss":
            checks = {check for _, check in one.broke}
            left = min(tolerance_of(run.setup, check) - tolerance_used.get(check, 0) for check in checks)
            if net > max(0, left) * one.size + 1e-9:
                found.append(one)
            required = frozenset(pair for pair in one.broke if MUST_PASS in run.cases[pair[0]].tags)
            if required:
                found.append(Imbalance("must pass", one.check, required))
        else:
            spread = GROUP_DEVIATIONS * sqrt(len(one.broke) + one.fixed)
            if net >= max(GROUP_MIN_LOSS, min(GROUP_SHARE * one.size, spread)) - 1e-9:
                found.append(one)
    return found


def count_trades(
    run: Run, fixed: Collection[CaseAndCheck], broke: Collection[CaseAndCheck], labels: Labels
) -> Iterator[Imbalance]:
    """Yield the counts of each check, label and tag in which a case broke, whether or not they fail a test."""
    rules = {rule.name: rule for rule in run.setup.rules}
    for check in sorted({_pool(rules[name]) for _, name in broke}):
        members = {name for name, rule in rules.items() if _pool(rule) == check}
        lost, gained = ({pair for pair in pairs if pair[1] in members} for pairs in (broke, fixed))
        scored = [case for case, result in run.cases.items() if not members.isdisjoint(result.scores)]
        yield Imbalance("net loss", check, frozenset(lost), len(gained), cases=frozenset(scored))
        groups: dict[tuple[Literal["label", "tag"], str], set[str]] = defaultdict(set)
        for case, label in labels(check).items():
            groups["label", label].add(case)
        for case in scored:
            for tag in run.cases[case].tags:
                groups["tag", tag].add(case)
        for (test, group), cases in sorted(groups.items()):
            if own := frozenset(pair for pair in lost if pair[0] in cases):
                yield Imbalance(test, check, own, sum(case in cases for case, _ in gained), group, frozenset(cases))


def _pool(rule: Rule) -> str:
    """Return the name under which a check is weighed. Cases' own checks of one name are weighed together."""
    return f"*/{rule.name.removeprefix(rule.case + '/')}" if rule.case else rule.name


def tolerance_of(setup: RunConfig, check: str) -> float:
    """Return the widest tolerance that a check or one of its plain aggregates has."""
    own = (rule.tolerance for rule in setup.rules if rule.name == check)
    return max([*own, *(one.tolerance for one in setup.aggregates if one.of == check and one.is_plain)])


def tolerance_used(reference: Reference, base: Run) -> dict[str, float]:
    """Return how far each check with a tolerance has fallen since the reference, so no merge gets it anew."""
    used = {}
    for name in common_checks(reference.setup, base.setup) if sends_other_prompts(reference, base) else ():
        if tolerance_of(base.setup, name):
            falls = [
                fmean(row.checks[name].runs) - result.scores[name]
                for case, result in base.cases.items()
                if name in result.scores and (row := reference.cases.get(case)) and name in row.checks
                if same_case(row.hash, result.hash)
            ]
            used[name] = max(0, fmean(falls or [0]))
    return used
