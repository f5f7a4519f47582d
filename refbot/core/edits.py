"""How the cases and rules of a suite differ from those that an earlier run was made under."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from refbot.core.records.reference import Reference, ReferenceCase
from refbot.core.records.runs import Aggregate, CaseResult, Rule, Run, same_case
from refbot.wording import code_span, format_names, pluralize

RunOrReference = Reference | Run


class Edit(Struct, frozen=True):
    subject: Literal["case", "check", "contract", "aggregate"]
    name: str
    what: str
    # weaker: the suite now asks for less. incomparable: the old scores say nothing about the new ones.
    effect: Literal["weaker", "incomparable", "neutral"] = "neutral"
    detail: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.subject, self.name, self.what)


def describe(edits: list[Edit]) -> list[str]:
    """One line for each kind of edit."""
    groups: dict[tuple[str, str, str], list[str]] = {}
    for edit in edits:
        groups.setdefault((edit.subject, edit.what, edit.detail), []).append(edit.name)
    return [
        f"{subject} {code_span(names[0])}: {what}{detail}"
        if len(names) == 1
        else f"{pluralize(len(names), subject)} {what}{detail}: {format_names(names)}"
        for (subject, what, detail), names in groups.items()
    ]


def edits(old: RunOrReference, new: RunOrReference) -> list[Edit]:
    return [*_cases(old, new), *_rules(old, new), *_aggregates(old, new)]


def _cases(old: RunOrReference, new: RunOrReference) -> Iterator[Edit]:
    for case in sorted(old.cases.keys() | new.cases.keys()):
        was, now = old.cases.get(case), new.cases.get(case)
        if was is None or was.suspended:
            if now and not now.suspended:
                yield Edit("case", case, "new")
        elif now is None:
            yield Edit("case", case, "removed", "weaker")
        elif now.suspended:
            yield Edit("case", case, "suspended", "weaker", f" ({code_span(now.suspended)})")
        elif not same_case(was.hash, now.hash):
            # A case that scored nothing has nothing to lose, so its edit hides nothing.
            lost = not isinstance(was, ReferenceCase) or not was.checks or any(any(c.runs) for c in was.checks.values())
            yield Edit("case", case, "edited", "incomparable" if lost else "neutral")


def _left_out(old: RunOrReference, new: RunOrReference, before: tuple[str, ...], after: tuple[str, ...]) -> list[str]:
    """The cases that one set of tags selected and the other does not. No tags select every case."""

    def selected(tags: tuple[str, ...], case: ReferenceCase | CaseResult) -> bool:
        return not case.suspended and (not tags or not set(tags).isdisjoint(case.tags))

    if not after:
        return []
    return sorted(
        case
        for case, was in old.cases.items()
        if (now := new.cases.get(case)) and not now.suspended and selected(before, was) and not selected(after, now)
    )


def _moved(was: float | None, now: float | None) -> str:
    return " from " + " to ".join("none" if value is None else f"{value:.4g}" for value in (was, now))


def _limits(
    subject: Literal["check", "contract", "aggregate"], was: Rule | Aggregate, now: Rule | Aggregate
) -> Iterator[Edit]:
    if (now.threshold or 0) < (was.threshold or 0):
        yield Edit(subject, was.name, "floor lowered", "weaker", _moved(was.threshold, now.threshold))
    elif (now.threshold or 0) > (was.threshold or 0):
        yield Edit(subject, was.name, "floor raised", "neutral", _moved(was.threshold, now.threshold))
    if now.tolerance > was.tolerance:
        yield Edit(subject, was.name, "tolerance widened", "weaker", _moved(was.tolerance, now.tolerance))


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
            yield Edit(was.kind, was.name, "allowance raised", "weaker", _moved(was.allow, now.allow))
        if cases := _left_out(old, new, was.tags, now.tags):
            yield Edit(was.kind, was.name, "narrowed", "weaker", f" to leave out {format_names(cases)}")
    yield from (Edit(rule.kind, rule.name, "new") for rule in today.values() if not rule.case or rule.case in old.cases)


def _aggregates(old: RunOrReference, new: RunOrReference) -> Iterator[Edit]:
    today = {aggregate.name: aggregate for aggregate in new.setup.aggregates}
    for was in old.setup.aggregates:
        now = today.pop(was.name, None)
        if now is None:
            yield Edit("aggregate", was.name, "removed", "weaker")
            continue
        if now.meaning != was.meaning:  # the floor under the old figure is gone with it
            yield Edit("aggregate", was.name, "redefined", "weaker" if was.threshold else "neutral")
        yield from _limits("aggregate", was, now)
        every_tag = {tag for case in old.cases.values() for tag in case.tags} if was.per == "tag" else set()
        tags = [was.tag] if was.tag else every_tag
        if cases := sorted({case for tag in tags for case in _left_out(old, new, (tag,), (tag,))}):
            yield Edit("aggregate", was.name, "narrowed", "weaker", f" to leave out {format_names(cases)}")
    yield from (Edit("aggregate", name, "new") for name in today)
