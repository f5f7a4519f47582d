"""Builds suites out of two versions of one suite, so that a change can be judged piece by piece."""

from collections.abc import Iterable

from msgspec.structs import replace

from refbot.core.records.reference import Reference
from refbot.core.records.runs import same_case
from refbot.core.renames import Renames, find_renames, follow_renames
from refbot.suite.model import Case, Check, Suite, Target


def reference_under_todays_names(reference: Reference | None, target: Target) -> Reference | None:
    """Return the reference with the names that the target's cases and checks have now."""
    return reference and follow_renames(reference, target.setup, target.suite.cases)


def under_todays_names(earlier: Target, today: Target) -> tuple[Target, Renames]:
    """Return an earlier version of a target with the names that its cases and checks have now, and the renames."""
    renames = find_renames(earlier.setup, earlier.suite.cases, today.setup, today.suite.cases)

    def renamed(check: Check) -> Check:
        rule = renames.of_rule(check.rule)
        # A judge finds its verdicts by its name, so it takes today's scorer, which has the same definition.
        source = today.suite.checks_by_name[rule.name] if check.judging and rule.name != check.rule.name else check
        return replace(source, rule=rule)

    if renames:
        cases = {}
        for case in earlier.suite.cases.values():
            name = renames.cases.get(case.id, case.id)
            cases[name] = replace(case, id=name, checks=tuple(map(renamed, case.checks)))
        checks, declared = (
            list(map(renamed, earlier.suite.checks)),
            list(map(renames.of_aggregate, earlier.suite.aggregates)),
        )
        earlier = earlier.in_suite(replace(earlier.suite, cases=cases, checks=checks, aggregates=declared))
    config = replace(earlier.setup, slot=today.setup.slot)
    return Target(earlier.suite, earlier.spec, config, earlier.paths.slot), renames


def redefined_rules(earlier: Suite, today: Suite) -> list[tuple[Check, Check]]:
    """Return the old and the new version of each check and contract whose definition or imported code differs."""
    pairs = ((earlier.checks_by_name.get(name), check) for name, check in today.checks_by_name.items())
    return [
        (old, new)
        for old, new in pairs
        if old and old.rule.kind == new.rule.kind
        if old.rule.hash != new.rule.hash or list(old.imports.values()) != list(new.imports.values())
    ]


def edited_cases(earlier: Suite, today: Suite) -> list[tuple[Case, Case]]:
    """Return the old and the new version of each case that kept its id and not its content."""
    pairs = ((earlier.cases.get(case.id), case) for case in today.active())
    return [(old, new) for old, new in pairs if old and not old.suspended and not same_case(old.hash, new.hash)]


def with_old_tests(today: Target, earlier: Suite, *, cases: bool = True) -> Target | None:
    """Return today's system with the old version of each redefined check and, with `cases`, of each edited case.

    Return None if the old checks cannot be run apart from the change. That is so when it edits a module outside the
    check's own folder, because Python would import the new version.
    """
    suite = today.suite
    redefined = [(old, new) for old, new in redefined_rules(earlier, suite) if new.rule.kind == "check"]
    if any(
        old.imports.get(path) != text and path not in old.own_modules
        for old, new in redefined
        for path, text in new.imports.items()
    ):
        return None
    old_checks = {old.rule.name: old for old, _ in redefined}
    old_cases = {old.id: old for old, _ in edited_cases(earlier, suite)} if cases else {}

    def restored(checks: Iterable[Check]) -> list[Check]:
        return [old_checks.get(check.rule.name, check) for check in checks]

    mixed = {
        name: replace(
            old_cases.get(name, case), tags=case.tags, checks=tuple(restored(old_cases.get(name, case).checks))
        )
        for name, case in suite.cases.items()
    }
    judge_prompts = suite.judge_prompts | earlier.judge_prompts
    return today.in_suite(replace(suite, cases=mixed, checks=restored(suite.checks), judge_prompts=judge_prompts))
