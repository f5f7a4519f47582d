"""Runs the base branch, and the new system on the old tests, so that the gate can tell what a change itself did."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.analysis import find_untested
from refbot.change.base_branch import BaseBranch
from refbot.change.base_side import BaseSideMaker, can_be_asked
from refbot.change.by_files import (
    edited_test_files,
    edits_of_files,
    only_cases_of,
    steady_cases,
    with_error_for_each_test,
    with_old_test_files,
)
from refbot.change.suite_changes import changes_since_base, changes_since_reference, find_file_edits
from refbot.change.suites import Selection
from refbot.core.errors import RefbotError, UsageError
from refbot.core.records.reference import Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import CaseResult, Run, failed_rules, same_case
from refbot.core.targets import CommandTarget, is_stored_by_files
from refbot.core.text import digest
from refbot.providers.app.misses import describe_difference
from refbot.replies.evaluate import Evaluation, Evaluator, ProgressDisplay, SecondLooks
from refbot.replies.store import Replies, key_of
from refbot.report.outcome import AppWarning, ChangeSummary, SuiteChanges
from refbot.store.references import read_acceptances
from refbot.suite.model import Suite, Target
from refbot.suite.versions import edited_cases, redefined_rules, under_todays_names, with_new_cases, with_old_tests
from refbot.verdict.aggregates import scoring_rules
from refbot.verdict.edits import edits
from refbot.verdict.gate.decision import GateDecision, decide
from refbot.verdict.gate.inputs import Base, GateInput
from refbot.verdict.sides import Side, other_runs
from refbot.verdict.systems import answers_differently, sends_other_prompts


class JudgedChange(Struct, frozen=True):
    given: GateInput
    decision: GateDecision
    suite_changes: SuiteChanges
    scope: str  # The name of this pair of systems, under which its second looks are stored.
    looks: SecondLooks  # at the new system
    before: Evaluation | None = None  # The merge base's first look, if it was needed and could be taken.
    app_changed: bool = False  # The application asks or answers differently than at the merge base.
    sources: Sequence[Replies] = ()  # Where the replies of the further runs came from.
    on_base: Sequence[Recording] = ()  # The merge base's committed recordings.
    warning: AppWarning | None = None

    def further_replies(self) -> list[Recording]:
        """Return the replies that the further runs used and that the merge base does not hold."""
        held = {key_of(one)[1:] for one in self.on_base}
        return [one for source in self.sources for one in source.used if key_of(one)[1:] not in held]


def gate_input(target: Target, reference: Reference | None, side: Side, **about_the_change: Any) -> GateInput:
    """Return what the gate needs to decide on a side. The further arguments are fields of `GateInput`."""
    share = 1 / len(target.suite.spec.targets)
    return GateInput(side, reference, alarm_share=share, labels=target.suite.expected_labels, **about_the_change)


@dataclass
class ChangeJudge:
    """Builds the two sides of one change to one target, and lets the gate decide."""

    base: BaseBranch
    evaluator: Evaluator
    selection: Selection
    target: Target
    reference: Reference | None
    change: ChangeSummary
    now: Evaluation
    progress: ProgressDisplay | None = None

    def __post_init__(self) -> None:
        self._original = self.base.target_before_change(self.target, self.reference)
        self._sources: list[Replies] = []
        self._on_base: list[Recording] = []
        self._without_scope = self.now.replies.cases_without_scope()
        earlier = self._original or self.reference
        # An app's code is in no hash, so its requests stand for it.
        requests = sorted(set().union(*self.now.requests.values())) if self.target.setup.runs_program else []
        self._scope = digest([earlier and earlier.setup.system_hash, self.target.setup.system_hash, requests], 8)

    def judge(self, *, stale: bool = False, on_promoted_tests: bool = False) -> JudgedChange:
        """Decide on the change. With no earlier version of the target, the reference stands for it.

        `on_promoted_tests` also scores the system by the reference's checks, so a promotion takes in no unseen loss.
        """
        change, reference, run = self.change, self.reference, self.now.run
        looks = SecondLooks(self.now, self._scope, self.progress)
        given = gate_input(
            self.target,
            reference,
            self._with_other_runs(self._side(looks)),
            stored_looks=looks.stored,
            stored_scores_advise=stale or (reference is None and bool(self._without_scope)),
            acceptances=list(change.acceptances.values()),
            promotion=change.promoted,
            invalid_promotion=change.invalid_promotion,
            repairs_reference=change.repairs_reference,
            is_change=self.base.merge_base is not None,
            untested=find_untested(self._original, self.target, reference, self.now),
        )
        judged = JudgedChange(given, GateDecision(), SuiteChanges(), self._scope, looks)
        if self._original:
            judged = self._with_base(judged, self._original, stale=stale)
        elif reference:
            given = replace(given, edits=edits(reference, run), hides_effect=sends_other_prompts(reference, run))
            changes = changes_since_reference(reference, run) if change.touched else SuiteChanges()
            judged = replace(judged, given=given, suite_changes=changes)
        given = self._with_promoted_tests(judged.given, reference) if on_promoted_tests and reference else judged.given
        return replace(judged, given=given, decision=decide(given), sources=self._sources, on_base=self._on_base)

    def _side(self, looks: SecondLooks, *, requires_looks: bool = True) -> Side:
        """Return the new system's side. A second look that is not recorded leaves its case undecided.

        Looks that were taken for another comparison are judged as they are. Those are the ones without a scope, and
        all of them if there is no base branch. A case that always passed in the reference still needs one look.
        """
        has_no_base = self.base.merge_base is None and not self.change.promoted
        if has_no_base and self.now.replies.store.looked_up:  # CI has judged these replies against their base branch.
            requires_looks = False

        def is_required(case: str, number: int) -> bool:
            if not (has_no_base or case in self._without_scope):
                return requires_looks
            row = self.reference.cases.get(case) if self.reference and number == 1 else None
            result, rules = looks.first.run.cases[case], scoring_rules(looks.first.run.setup.rules)
            if not (requires_looks and row and same_case(row.hash, result.hash)):
                return False
            return any(name in row.checks and min(row.checks[name].runs) == 1 for name in failed_rules(result, rules))

        def ask(cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
            results = looks(cases, number).items()
            return {case: one for case, one in results if not one.unrecorded or is_required(case, number)}

        return Side(looks.first.run, ask)

    def _with_other_runs(self, side: Side) -> Side:
        """Let a promotion's other runs be the first of its median run's second looks, as they are paid for."""
        promoted = self.change.promoted
        if promoted is None:
            return side

        def ask(cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
            known = other_runs(promoted)([case for case in cases if case not in self._without_scope], number)
            return {**known, **side.ask([case for case in cases if case not in known], number)}

        return replace(side, ask=ask)

    def _with_base(self, judged: JudgedChange, original: Target, *, stale: bool) -> JudgedChange:
        target, now, given = self.target, self.now, judged.given
        may_ignore_an_edit = isinstance(target.spec, CommandTarget) and target.spec.ignore
        if not (self.change.touched or may_ignore_an_edit) and is_as_in_reference(now.run, self.reference):
            side = Side(now.run)
            base = Base(side, side, now.run.cases, sends_other_requests=False, is_altered=False)
            return replace(judged, given=replace(given, base=base))

        earlier, renames = under_todays_names(original, target)
        assert self.base.merge_base
        self._on_base = self.base.recordings(earlier, self.base.merge_base, salvage=True)
        before = self._first_look_at_base(earlier)
        own_cases = dict(before.run.cases) if earlier.setup.runs_tests else _own_cases(before.run, earlier.suite)
        as_it_was = replace(before.run, setup=earlier.setup, cases=own_cases)
        system_differs = self.change.edits_program or answers_differently(as_it_was, now.run)

        on_old_tests, is_needed = now, _needs_old_tests(earlier.suite, target, system_differs=system_differs)
        is_needed = bool(edited_test_files(earlier, target)) if target.setup.runs_tests else is_needed
        if is_needed and not now.run.errors:
            on_old_tests = self._run_on_old_tests(earlier, cases=True) or now
        could_not_run = is_needed and not now.run.errors and on_old_tests is now
        looks = judged.looks if on_old_tests is now else SecondLooks(on_old_tests, self._scope)
        old_rules_run = on_old_tests.run if is_needed else as_it_was  # Today's replies, scored by the old checks.
        changes = changes_since_base(earlier, target, renames, None if could_not_run else old_rules_run, now.run)

        maker = BaseSideMaker(self.base, self.evaluator, target, self.reference, before.run, self._on_base)
        made = maker.side(on_old_tests.run, SecondLooks(before, self._scope), stale=stale)
        old, new = made.side.run.cases, on_old_tests.run.cases
        common = [case for case in new if case in old and same_case(old[case].hash, new[case].hash)]
        asked_alike = common if earlier.address == target.address else ()
        same_requests = {case for case in asked_alike if before.requests.get(case) == on_old_tests.requests.get(case)}
        same_replies = {case for case in same_requests if old[case].fingerprint == new[case].fingerprint}
        new_cases, by_files = set(changes.new_cases), is_stored_by_files(target.spec)
        accepted = list(read_acceptances(self.base.merge_base, earlier.paths).values())
        base = Base(
            made.side,
            # A promotion brings several runs, which the comparison with the reference reads.
            self._side(looks, requires_looks=not self.change.promoted),
            same_replies,
            sends_other_requests=len(same_replies) < len(common) or sends_other_prompts(as_it_was, now.run),
            is_altered=bool(made.warning)
            or len(same_requests) < len(common)
            or own_cases != now.run.cases
            or earlier.setup.key.contract_hash != target.setup.key.contract_hash
            or ((target.setup.runs_program or self.base.is_head) and bool(now.run.errors)),
            new_cases=new_cases,
            unanswered={
                case: result
                for case, result in made.unanswered.items()
                if case in common and (result.unrecorded or case not in new_cases)
                if not (result.unrecorded and case in self._without_scope)
            },
            accepted=accepted,
            steady=steady_cases(before, self.reference, accepted, now.run) if by_files and not same_replies else (),
        )
        given = replace(given, side=_with_misses_explained(given.side, now, before))
        all_edits = [*edits(as_it_was, now.run), *find_file_edits(earlier, target, changes)]
        all_edits += (
            edits_of_files(earlier, target, self.base.head.files.content_ids()) if earlier.suite.depends else ()
        )
        return replace(
            judged,
            given=replace(given, base=base, edits=all_edits, hides_effect=could_not_run and system_differs),
            suite_changes=changes,
            before=None if made.warning == "base cannot run" else replace(before, run=as_it_was),
            app_changed=target.setup.runs_program and (system_differs or before.runner.ignored != now.runner.ignored),
            warning=made.warning,
        )

    def _first_look_at_base(self, earlier: Target) -> Evaluation:
        """Run the base branch's system on its own cases, and on the new ones unless its checks cannot read them."""
        replies = self._open(may_call=can_be_asked(earlier, self.target))
        replies.is_base = True
        if earlier.setup.runs_tests:
            made = self.evaluator.evaluate(earlier, replies, cases=self.selection.case_ids(earlier))
            return with_error_for_each_test(made, self.now.run, self.reference)
        with suppress(UsageError):
            widened = with_new_cases(earlier, self.target.suite)
            return self.evaluator.evaluate(widened, replies, cases=self.selection.case_ids(widened))
        return self.evaluator.evaluate(earlier, replies, cases=self.selection.case_ids(earlier))

    def _open(self, *, may_call: bool = True) -> Replies:
        """Open the replies for a further run. An identical request gets the reply that the new system got."""
        own = self.now.replies
        self._sources.append(own.store.open([*self._on_base, *own.recorded.values(), *own.used], may_call=may_call))
        return self._sources[-1]

    def _run_on_old_tests(self, earlier: Target, *, cases: bool) -> Evaluation | None:
        """Run today's system on the old tests. Return None if they cannot be run with it."""
        target = self.target
        with suppress(UsageError):
            if target.setup.runs_tests:
                mixed = with_old_test_files(target, earlier, self.base)
            else:
                mixed = with_old_tests(target, earlier.suite, cases=cases)
            if mixed:
                replies = self._open()
                replies.is_on_old_tests = True
                made = self.evaluator.evaluate(mixed, replies, cases=self.selection.case_ids(mixed))
                if all(result.unrecorded for result in made.run.errors.values()):
                    return only_cases_of(self.now.run, made) if target.setup.runs_tests else made
        return None

    def _with_promoted_tests(self, given: GateInput, reference: Reference) -> GateInput:
        run = self.now.run
        redefined = any((edit.subject, edit.what) == ("check", "redefined") for edit in edits(reference, run))
        if run.errors or not (redefined and sends_other_prompts(reference, run)):
            return given
        made = None
        with suppress(RefbotError):
            found = self.base.target_at_promotion(self.target, reference)
            made = found and self._run_on_old_tests(found[0], cases=False)
        if made:
            return replace(given, on_promoted_tests=self._side(SecondLooks(made, self._scope)))
        return replace(given, hides_effect=True)


def is_as_in_reference(run: Run, reference: Reference | None) -> bool:
    """Return True if the run repeats the reference's median run, so that running the base branch would show nothing."""
    if reference is None or run.breaches or not reference.setup.matches(run.setup):
        return False
    column = reference.median
    for case, result in run.cases.items():
        row = reference.cases.get(case)
        if result.suspended:
            continue
        if row is None or not row.replies or row.replies[column] != result.fingerprint:
            return False
        if any(name not in row.checks or row.checks[name].score != score for name, score in result.scores.items()):
            return False
    return True


def _own_cases(run: Run, suite: Suite) -> dict[str, CaseResult]:
    """Return a run's results as they are without the cases that a change adds or takes out of suspension."""
    suspended = {c.id: CaseResult(c.hash, c.tags, c.suspended) for c in suite.cases.values() if c.suspended}
    return {case: result for case, result in run.cases.items() if case in suite.cases} | suspended


def _needs_old_tests(earlier: Suite, target: Target, *, system_differs: bool) -> bool:
    """Return True if the change edits the tests, and may edit the system too. Only running an app shows that."""
    today = target.suite
    if earlier.spec.samples != today.spec.samples:
        return True
    if any(new.rule.kind == "check" for _, new in redefined_rules(earlier, today)) and system_differs:
        return True
    return (system_differs or target.setup.runs_program) and bool(edited_cases(earlier, today))


def _with_misses_explained(side: Side, now: Evaluation, before: Evaluation) -> Side:
    """Add to the first missing recording of an app how its request differs from the base branch's."""
    case = min((case for case, result in side.run.errors.items() if result.unrecorded), default="")
    difference = describe_difference(before.runner.requests.get(case, ()), now.runner.requests.get(case, ()))
    if not difference:
        return side
    result = replace(side.run.cases[case], error=now.runner.personal.replace(difference))
    return replace(side, run=replace(side.run, cases=side.run.cases | {case: result}))
