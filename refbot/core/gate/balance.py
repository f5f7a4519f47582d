"""The tests of `gate: balance`, which weigh a change's broken cases against its fixed ones."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from math import sqrt
from typing import Literal

from msgspec import Struct

from refbot.core.records.runs import MUST_PASS, Rule, Run
from refbot.core.trade import CaseAndCheck, Trade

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
    size: int = 0  # How many cases have it.


def find_imbalances(
    run: Run, fixed: Collection[CaseAndCheck], broke: Collection[CaseAndCheck], labels: Labels, earlier: Trade | None
) -> list[Imbalance]:
    """Return the tests that these flips fail. Gains on one check never pay for losses on another.

    `earlier` is what the base branch has fixed and broken since the reference, which uses up a check's tolerance.
    """
    rules = {rule.name: rule for rule in run.setup.rules}
    found = []
    for check in sorted({_pool(rules[name]) for _, name in broke}):
        members = {name for name, rule in rules.items() if _pool(rule) == check}
        lost, gained = ({pair for pair in pairs if pair[1] in members} for pairs in (broke, fixed))
        tags = {case: result.tags for case, result in run.cases.items() if not members.isdisjoint(result.scores)}
        if len(lost) - len(gained) > _allowance(run, members, len(tags), earlier) + 1e-9:
            found.append(Imbalance("net loss", check, frozenset(lost), len(gained)))
        if len(lost) >= GROUP_MIN_LOSS:
            found += _group_losses(
                "label", check, {case: (label,) for case, label in labels(check).items()}, gained, lost
            )
            found += _group_losses("tag", check, tags, gained, lost)
        required = frozenset(pair for pair in lost if MUST_PASS in tags[pair[0]])
        if required:
            found.append(Imbalance("must pass", check, required))
    return found


def _pool(rule: Rule) -> str:
    """Return the name under which a check is weighed. Cases' own checks of one name are weighed together."""
    return f"*/{rule.name.removeprefix(rule.case + '/')}" if rule.case else rule.name


def _allowance(run: Run, checks: Collection[str], cases: int, earlier: Trade | None) -> float:
    """Return how many more cases may break than are fixed. The tolerance counts from the reference, not per merge."""
    tolerance = min(rule.tolerance for rule in run.setup.rules if rule.name in checks)
    tolerance = max([tolerance, *(a.tolerance for a in run.setup.aggregates if a.of in checks and a.is_plain)])
    used = 0
    if earlier:
        used = sum(c.check in checks for c in earlier.broke) - sum(c.check in checks for c in earlier.fixed)
    return max(0, tolerance * cases - max(0, used))


def _group_losses(
    test: Literal["label", "tag"],
    check: str,
    groups: Mapping[str, Sequence[str]],
    gained: Collection[CaseAndCheck],
    lost: Collection[CaseAndCheck],
) -> Iterator[Imbalance]:
    sizes = Counter(group for own in groups.values() for group in own)
    for group in sorted({group for case, _ in lost for group in groups.get(case, ())}):
        broke = frozenset(pair for pair in lost if group in groups.get(pair[0], ()))
        fixed = sum(group in groups.get(case, ()) for case, _ in gained)
        limit = max(GROUP_MIN_LOSS, min(GROUP_SHARE * sizes[group], GROUP_DEVIATIONS * sqrt(len(broke) + fixed)))
        if len(broke) - fixed >= limit - 1e-9:
            yield Imbalance(test, check, broke, fixed, group, sizes[group])
