"""Builds suites out of two versions of one suite, so that a change can be judged piece by piece."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from refbot.core.errors import UsageError
from refbot.core.records.reference import Reference
from refbot.core.records.runs import same_case
from refbot.core.text import as_text, normalize_name
from refbot.suite.model import Case, Check, Suite, Target
from refbot.verdict.renames import Renames, find_renames, follow_renames

PLAINLY_ALIKE = 85  # Two inputs that are this alike, in per cent, are two versions of one case.
MAX_PAIRS = 1_000_000  # Past this many pairs of removed and new cases, only equal inputs are paired.


def reference_under_todays_names(
    reference: Reference | None, target: Target, edited: Mapping[str, str] | None = None
) -> Reference | None:
    """Return the reference with the names that the target's cases and checks have now."""
    return reference and follow_renames(reference, target.setup, target.suite.cases, edited or {})


def under_todays_names(earlier: Target, today: Target) -> tuple[Target, Renames]:
    """Return an earlier version of a target with the names that its cases and checks have now, and the renames."""
    edited = edited_without_id(earlier.suite, today.suite)
    renames = find_renames(earlier.setup, earlier.suite.cases, today.setup, today.suite.cases, edited)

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


def edited_without_id(earlier: Suite, today: Suite) -> dict[str, str]:
    """Return, by the id of each removed case, the case with no id of its own that is plainly an edit of it."""
    gone = [case for case in earlier.cases.values() if case.id not in today.cases]
    added = [case for case in today.cases.values() if not case.has_own_id and case.id not in earlier.cases]
    if not (gone and added):
        return {}
    from rapidfuzz import fuzz, process

    def text(case: Case, *candidates: frozenset[str]) -> str:
        """Return the case's input, from the first of these sets of variables that it has in full."""
        values = {normalize_name(name): as_text(value) for name, value in case.variables.items()}
        names = next((names for names in candidates if names and names <= values.keys()), values.keys())
        return "\n".join([*sorted(values[name] for name in names), *map(as_text, case.history), *case.turns])

    new = {case.id: text(case, earlier.input_names, today.input_names) for case in added}
    by_text, pairs = {value: case for case, value in new.items()}, {}
    old = {case.id: text(case, earlier.input_names) for case in gone}
    for case, value in old.items():
        if value in by_text:
            pairs[case] = by_text.pop(value)
            del new[pairs[case]]
    for case in [case for case in old if case not in pairs] if (len(old) - len(pairs)) * len(new) <= MAX_PAIRS else ():
        if found := process.extractOne(old[case], new, scorer=fuzz.ratio, score_cutoff=PLAINLY_ALIKE):
            pairs[case] = found[2]
            del new[found[2]]
    return pairs


def with_new_cases(earlier: Target, today: Suite) -> Target:
    """Return the earlier system with today's new cases too, as far as its prompt can be filled in from them."""
    suite, added = earlier.suite, {}
    for case in today.active():
        if case.id not in suite.cases or suite.cases[case.id].suspended:
            with suppress(UsageError):
                suite.conversation(case)
                added[case.id] = case
    if not added:
        return earlier
    widened = replace(suite, cases=suite.cases | added)
    rules = [
        *earlier.setup.rules,
        *(c.rule for case in added.values() if case.id not in suite.cases for c in case.checks),
    ]
    return replace(earlier, suite=widened, setup=replace(earlier.setup, rules=rules))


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
    """Return today's system with the old `samples` and checks and, with `cases`, the old version of each edited case.

    An old case takes the variables that it lacks from the new one.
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
    old_cases = {old.id: _with_lacking(old, new) for old, new in edited_cases(earlier, suite)} if cases else {}

    def restored(checks: Iterable[Check]) -> list[Check]:
        return [old_checks.get(check.rule.name, check) for check in checks]

    mixed = {
        name: replace(
            old_cases.get(name, case), tags=case.tags, checks=tuple(restored(old_cases.get(name, case).checks))
        )
        for name, case in suite.cases.items()
    }
    judge_prompts = suite.judge_prompts | earlier.judge_prompts
    spec = suite.spec.model_copy(update={"samples": earlier.spec.samples})
    checks = restored(suite.checks)
    return today.in_suite(replace(suite, spec=spec, cases=mixed, checks=checks, judge_prompts=judge_prompts))


def _with_lacking(old: Case, new: Case) -> Case:
    present = set(map(normalize_name, old.variables))
    lacking = {name: value for name, value in new.variables.items() if normalize_name(name) not in present}
    return replace(old, variables=old.variables | lacking)
