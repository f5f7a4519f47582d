"""Follows the cases, checks and aggregates that kept their content under a new name."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Aggregate, Rule, RunConfig


class CaseIdentity(Protocol):
    """What a suite's case, a run's result and a reference's case have in common."""

    @property
    def hash(self) -> str: ...

    @property
    def tags(self) -> tuple[str, ...]: ...

    @property
    def suspended(self) -> str: ...


class Renames(Struct, frozen=True):
    """The new name of each case, rule and aggregate that was renamed, by its old name."""

    cases: dict[str, str]
    rules: dict[str, str]
    aggregates: dict[str, str]

    def __bool__(self) -> bool:
        return bool(self.cases or self.rules or self.aggregates)

    def of_rule(self, rule: Rule) -> Rule:
        return replace(rule, name=self.rules.get(rule.name, rule.name), case=self.cases.get(rule.case, rule.case))

    def of_aggregate(self, aggregate: Aggregate) -> Aggregate:
        name, check = self.aggregates.get(aggregate.name, aggregate.name), self.rules.get(aggregate.of, aggregate.of)
        return replace(aggregate, name=name, of=check)


def find_renames(
    old: RunConfig,
    old_cases: Mapping[str, CaseIdentity],
    new: RunConfig,
    new_cases: Mapping[str, CaseIdentity],
    edited: Mapping[str, str],
) -> Renames:
    """Pair each name that is gone with a new name of the same content.

    A name that both sides use is never paired, so swapping two ids counts as editing both cases.
    `edited` has the cases whose id changed with their text.
    """
    cases = _pair(old_cases, new_cases, _content, _content)
    free = new_cases.keys() - old_cases.keys() - set(cases.values()) if edited else set()
    cases |= {was: now for was, now in edited.items() if was in old_cases and was not in cases and now in free}
    rules = _pair(
        {rule.name: rule for rule in old.rules},
        {rule.name: rule for rule in new.rules},
        lambda rule: (rule.kind, rule.hash, cases.get(rule.case, rule.case)),
        lambda rule: (rule.kind, rule.hash, rule.case),
    )
    declared = _pair(
        {aggregate.name: aggregate for aggregate in old.aggregates},
        {aggregate.name: aggregate for aggregate in new.aggregates},
        lambda aggregate: Renames(cases, rules, {}).of_aggregate(aggregate).meaning,
        lambda aggregate: aggregate.meaning,
    )
    return Renames(cases, rules, declared)


T = TypeVar("T")


def _pair(
    old: Mapping[str, T], new: Mapping[str, T], old_content: Callable[[T], object], new_content: Callable[[T], object]
) -> dict[str, str]:
    gone = sorted(old.keys() - new.keys())
    added = defaultdict(list)
    for name in sorted(new.keys() - old.keys(), reverse=True) if gone else ():
        added[new_content(new[name])].append(name)
    return {name: added[content].pop() for name in gone if added[content := old_content(old[name])]}


def follow_renames(
    reference: Reference, today: RunConfig, cases: Mapping[str, CaseIdentity], edited: Mapping[str, str]
) -> Reference:
    """Return the reference under today's names. It keeps its seal, and is only for comparing, never for writing.

    If nothing but names changed, it gets today's hashes, so that no new reference is due.
    """
    old = reference.setup
    renames = find_renames(old, reference.cases, today, cases, edited)
    if not renames and old.slot == today.slot:
        return reference
    rows = {
        renames.cases.get(case, case): replace(row, checks={renames.rules.get(n, n): s for n, s in row.checks.items()})
        for case, row in reference.cases.items()
    }
    rules, declared = list(map(renames.of_rule, old.rules)), list(map(renames.of_aggregate, old.aggregates))
    same_rules = _scoring(rules, declared) == _scoring(today.rules, today.aggregates)
    key = replace(old.key, contract_hash=today.key.contract_hash) if same_rules else old.key
    config = replace(old, slot=today.slot, key=key, baseline_key=key.id, rules=rules, aggregates=declared)
    if old.system_hash == today.system_hash and _identities(rows) == _identities(cases):
        config = replace(config, corpus_hash=today.corpus_hash)
    names = renames.rules | renames.aggregates
    figures = [replace(figure, name=names.get(figure.name, figure.name)) for figure in reference.figures]
    return replace(reference, setup=config, cases=rows, figures=figures)


def _content(case: CaseIdentity) -> str:
    """Return the hash of the variables that the suite reads."""
    return case.hash.partition("/")[0]


def _identities(cases: Mapping[str, CaseIdentity]) -> dict[str, object]:
    return {name: (_content(case), case.tags, bool(case.suspended)) for name, case in cases.items()}


def _scoring(rules: Iterable[Rule], declared: Iterable[Aggregate]) -> tuple[dict[str, Rule], dict[str, Aggregate]]:
    return {r.name: replace(r, definition={}) for r in rules}, {aggregate.name: aggregate for aggregate in declared}
