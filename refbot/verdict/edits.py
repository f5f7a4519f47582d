"""Finds how a suite's cases and rules differ from those of an earlier run."""

from collections.abc import Iterator
from typing import Literal

from refbot.core.records.reference import Edit, Reference, ReferenceCase
from refbot.core.records.runs import (
    ALL_TESTS,
    KNOWN_FAILURE,
    MUST_PASS,
    Aggregate,
    CaseResult,
    Rule,
    Run,
    failed_rules,
    same_case,
)

RunOrReference = Reference | Run


def edits(old: RunOrReference, new: RunOrReference) -> list[Edit]:
    """List the differences in cases, checks, contracts and aggregates."""
    if ALL_TESTS in old.cases or ALL_TESTS in new.cases:  # Nothing is known of that side's tests.
        return []
    return [*_cases(old, new), *_tags(old, new), *_rules(old, new), *_aggregates(old, new), *_gate(old, new)]


def _cases(old: RunOrReference, new: RunOrReference) -> Iterator[Edit]:
    for case in sorted({**old.cases, **new.cases}):  # Both are nearly always sorted, and a set would not be.
        was, now = old.cases.get(case), new.cases.get(case)
        if was is None or was.suspended:
            if now and not now.suspended:
                yield Edit("case", case, "new")
        elif now is None:
            if not (isinstance(new, Run) and new.narrowed):
                yield Edit("case", case, "removed", "weaker")
        elif now.suspended:
            yield Edit("case", case, "skipped" if new.setup.runs_tests else "suspended", "weaker", reason=now.suspended)
        elif not same_case(was.hash, now.hash):
            # A case that always scored 0 cannot get worse, so editing it cannot hide a regression.
            lost = not isinstance(was, ReferenceCase) or not was.checks or any(any(c.runs) for c in was.checks.values())
            yield Edit("case", case, "edited", "incomparable" if lost else "neutral")


def _tags(old: RunOrReference, new: RunOrReference) -> Iterator[Edit]:
    """Yield the edits that take a guard off a case by its tags."""
    for case, now in new.cases.items():
        was = old.cases.get(case)
        if was is None or was.tags == now.tags or was.suspended or now.suspended:
            continue
        if MUST_PASS in was.tags and MUST_PASS not in now.tags:
            yield Edit("case", case, f"no longer tagged {MUST_PASS}", "weaker")
        if KNOWN_FAILURE in now.tags and KNOWN_FAILURE not in was.tags and _passed(old, case):
            yield Edit("case", case, f"tagged {KNOWN_FAILURE} although passing", "weaker")


def _passed(tested: RunOrReference, case: str) -> bool:
    result = tested.cases[case] if isinstance(tested, Run) else tested.cases[case].result(tested.median)
    return not failed_rules(result, {rule.name: rule for rule in tested.setup.rules})


def _left_out(old: RunOrReference, new: RunOrReference, before: tuple[str, ...], after: tuple[str, ...]) -> list[str]:
    """Return the cases that one set of tags selected and the other does not. No tags select every case."""

    def selected(tags: tuple[str, ...], case: ReferenceCase | CaseResult) -> bool:
        return not case.suspended and (not tags or not set(tags).isdisjoint(case.tags))

    if not after:
        return []
    return sorted(
        case
        for case, was in old.cases.items()
        if (now := new.cases.get(case)) and not now.suspended and selected(before, was) and not selected(after, now)
    )


def _limits(
    subject: Literal["check", "contract", "aggregate"], was: Rule | Aggregate, now: Rule | Aggregate
) -> Iterator[Edit]:
    if (now.threshold or 0) < (was.threshold or 0):
        yield Edit(subject, was.name, "floor lowered", "weaker", (was.threshold, now.threshold))
    elif (now.threshold or 0) > (was.threshold or 0):
        yield Edit(subject, was.name, "floor raised", "neutral", (was.threshold, now.threshold))
    if now.tolerance > was.tolerance:
        yield Edit(subject, was.name, "tolerance widened", "weaker", (was.tolerance, now.tolerance))


def _rules(old: RunOrReference, new: RunOrReference) -> Iterator[Edit]:
    today = {rule.name: rule for rule in new.setup.rules}
    for was in old.setup.rules:
        now = today.pop(was.name, None)
        if now is None or now.kind != was.kind:
            if not was.case or was.case in new.cases:
                yield Edit(was.kind, was.name, "removed", "weaker")
            continue
        if now.hash != was.hash:
            yield Edit(was.kind, was.name, "redefined", "incomparable")
        yield from _limits(was.kind, was, now)
        if now.allow > was.allow:
            yield Edit(was.kind, was.name, "allowance raised", "weaker", (was.allow, now.allow))
        if cases := _left_out(old, new, was.tags, now.tags):
            yield Edit(was.kind, was.name, "narrowed", "weaker", left_out=tuple(cases))
    yield from (Edit(rule.kind, rule.name, "new") for rule in today.values() if not rule.case or rule.case in old.cases)


def _aggregates(old: RunOrReference, new: RunOrReference) -> Iterator[Edit]:
    today = {aggregate.name: aggregate for aggregate in new.setup.aggregates}
    for was in old.setup.aggregates:
        now = today.pop(was.name, None)
        if now is None:
            yield Edit("aggregate", was.name, "removed", "weaker")
            continue
        if now.meaning != was.meaning:  # Redefining a figure also removes the floor of the old one.
            yield Edit("aggregate", was.name, "redefined", "weaker" if was.threshold else "neutral")
        yield from _limits("aggregate", was, now)
        every_tag = {tag for case in old.cases.values() for tag in case.tags} if was.per == "tag" else set()
        tags = [was.tag] if was.tag else every_tag
        if cases := sorted({case for tag in tags for case in _left_out(old, new, (tag,), (tag,))}):
            yield Edit("aggregate", was.name, "narrowed", "weaker", left_out=tuple(cases))
    yield from (Edit("aggregate", name, "new") for name in today)


def _gate(old: RunOrReference, new: RunOrReference) -> Iterator[Edit]:
    if (old.setup.gate, new.setup.gate) == ("strict", "balance"):
        yield Edit("gate", "strict", "loosened to balance", "weaker")
