"""What is particular to judging a program by its files: its old tests, and when its base branch can be trusted."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.core.records.reference import AcceptedLosses, Edit, Reference
from refbot.core.records.runs import ALL_TESTS, CaseResult, Run, failed_rules
from refbot.git.working_tree import OverlayFiles
from refbot.replies.evaluate import Evaluation
from refbot.suite.depends import changed_files
from refbot.suite.model import Target
from refbot.verdict.aggregates import scoring_rules
from refbot.verdict.gate.findings import accepted_losses


def edited_test_files(earlier: Target, target: Target) -> list[str]:
    """Return the base branch's test files that the change edits or removes, if it edits the system too."""
    changed = changed_files(earlier.suite.depends, target.suite.depends)
    tests = earlier.suite.test_files | (target.suite.test_files - earlier.suite.depends.keys())
    edits_system = not tests.issuperset(changed) or earlier.spec.behaviour() != target.spec.behaviour()
    return [path for path in changed if path in earlier.suite.test_files] if edits_system else []


def with_old_test_files(target: Target, earlier: Target, base: BaseBranch) -> Target | None:
    """Return today's system under the base branch's test files."""
    assert base.merge_base
    old = {path: base.merge_base.read(path) for path in edited_test_files(earlier, target)}
    added = dict.fromkeys(target.suite.test_files - earlier.suite.depends.keys())
    files = OverlayFiles(base.head.files, old | added, on_disk=True)
    loaded = base.loader.load(files, target.suite.path).targets()
    return next((one for one in loaded if one.setup.slot == target.setup.slot), None)


def only_cases_of(run: Run, other: Evaluation) -> Evaluation:
    """Return an evaluation without the tests that this run lacks or skips. Each of those is a loss by itself."""
    active = {ALL_TESTS, *(case for case, result in run.cases.items() if not result.suspended)}
    return replace(other, run=replace(other.run, cases={c: one for c, one in other.run.cases.items() if c in active}))


def with_error_for_each_test(before: Evaluation, now: Run, reference: Reference | None) -> Evaluation:
    """If the base branch's command gave no results, give its error to each test that it may have."""
    failure = before.run.cases.get(ALL_TESTS)
    if failure is None or ALL_TESTS in now.cases:
        return before
    known = now.cases | (reference.run(reference.median).cases if reference else {})
    cases = {name: replace(failure, hash=one.hash, tags=one.tags) for name, one in known.items() if not one.suspended}
    return replace(before, run=replace(before.run, cases=cases))


def steady_cases(
    before: Evaluation, reference: Reference | None, accepted: Iterable[AcceptedLosses], now: Run
) -> set[str]:
    """Return the cases that have always passed, as far as is known from before this job.

    If nothing is known and every case fails on both sides, all count, since that too looks like an outage.
    """
    run, rules = before.run, scoring_rules(before.run.setup.rules)
    judged = {case: result for case, result in run.cases.items() if result.scores}
    passing = {case for case, result in judged.items() if not failed_rules(result, rules)}
    if reference is None:
        return passing or (
            set(judged) if all(failed_rules(one, rules) for one in now.cases.values() if one.scores) else set()
        )
    asked_now = {one.case for one in before.replies.used if before.replies.is_new(one)}
    asked_now -= {loss.name for loss in accepted_losses(accepted)}

    def past(case: str) -> list[CaseResult]:
        return (reference.cases[case].results() if case in reference.cases else []) or [judged[case]]

    return {c for c in (passing | asked_now) & judged.keys() if not any(failed_rules(one, rules) for one in past(c))}


def edits_of_files(earlier: Target, target: Target, present: Iterable[str]) -> Iterator[Edit]:
    """Yield an edit for each old test file that changed with the system, and one if `depends` lost files."""
    for path in edited_test_files(earlier, target):
        yield Edit("case", path, "edited", "incomparable")
    dropped = sorted((earlier.suite.depends.keys() - target.suite.depends.keys()).intersection(present))
    if dropped and (target.suite.depends or not target.setup.runs_program):
        yield Edit("target", target.setup.slot.target, "`depends` narrowed", "weaker", left_out=tuple(dropped))
