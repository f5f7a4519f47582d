"""Runs the base branch, and the new system on the old tests, so that the gate can tell what a change itself did."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refbot.core.errors import RefbotError, UsageError
from refbot.core.gate.decision import GateDecision, decide
from refbot.core.gate.findings import Finding
from refbot.core.gate.inputs import PreChangeState
from refbot.core.outcome import AppWarning, ChangeSummary
from refbot.core.records.reference import Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run
from refbot.core.suite_changes import SuiteChanges
from refbot.core.systems import sends_other_prompts, system_changed
from refbot.core.trade import AskableRun, find_trade
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.suite_changes import changes_since_base, changes_since_reference, find_file_edits
from refbot.project.selection import Selection
from refbot.runner.evaluate import Evaluation, Evaluator, false_alarm_share
from refbot.runner.replies import ReplayOnly, Replies
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Suite, Target
from refbot.suite.versions import edited_cases, redefined_rules, under_todays_names, with_old_tests

CONTROL_CASES = 20

OpenReplies = Callable[[Iterable[Recording]], Replies]
"""Takes the committed recordings of a revision, and returns the source of its replies."""


class JudgedChange(Struct, frozen=True):
    decision: GateDecision
    suite_changes: SuiteChanges
    before: Evaluation | None = None  # Lane A at the merge base, if it was needed.
    app_changed: bool = False  # The application asks or answers differently than at the merge base.
    sources: Sequence[Replies] = ()  # Where the replies of these further runs came from.
    on_base: Sequence[Recording] = ()  # The merge base's committed recordings.
    warnings: tuple[AppWarning, ...] = ()

    def further_replies(self) -> list[Recording]:
        """Return the replies that these further runs used and that the merge base does not hold."""
        held = {(one.request, one.draw) for one in self.on_base}
        return [one for source in self.sources for one in source.used if (one.request, one.draw) not in held]


class ChangeJudge(Struct, frozen=True):
    base: BaseBranch
    evaluator: Evaluator
    selection: Selection
    open_replies: OpenReplies
    recorded: Sequence[Recording]  # The change's own recordings, which may hold replies for the further runs.

    def judge(
        self,
        target: Target,
        reference: Reference | None,
        change: ChangeSummary,
        now: Evaluation,
        *,
        stale: bool = False,
        needs_base: bool = True,
    ) -> JudgedChange:
        """Decide on a change. With no earlier version of the target, the reference stands for it."""
        original = self.base.target_before_change(target, reference) if needs_base else None
        if original is None or self.base.merge_base is None:
            decision = decide_on_change(target, reference, change, now, None, stale=stale)
            own_edits = change.touched and reference is not None
            return JudgedChange(
                decision, changes_since_reference(reference, now) if reference and own_edits else SuiteChanges()
            )
        earlier, renames = under_todays_names(original, target)
        on_base = RecordingStore(self.base.merge_base).load(earlier.paths, salvage=True)
        sources = [self.open_replies([*self.recorded, *on_base])]
        cases = self.selection.case_ids(earlier)
        before = self.evaluator.evaluate(earlier, sources[0], reference, cases=cases, repeat_floors=False)
        warning = self._doubt_about_base(target, reference, before) if reference else None
        if warning:  # Nothing is inherited from such a run.
            before = _without_losses(before)
        system_differs = change.edits_program or system_changed(before.run, now.run)

        old_rules_run: Run | None = before.run  # Today's replies, scored by the old checks.
        findings = None
        if system_differs and reference and _has_other_tests(earlier.suite, target.suite):
            sources.append(self.open_replies([*on_base, *self.recorded]))
            old_rules_run, findings = self.on_old_tests(target, earlier.suite, reference, now, before, sources[-1])
        suite_changes = changes_since_base(earlier, target, renames, old_rules_run, now.run)
        file_edits = find_file_edits(earlier, target, suite_changes)
        state = PreChangeState(before.run, before.comparison, change.edits_program, file_edits, findings)
        decision = decide_on_change(target, reference, change, now, before, state, stale=stale)
        app_changed = target.setup.runs_program and (system_differs or before.ignored != now.ignored)
        shown_before = None if warning == "base cannot run" else before
        return JudgedChange(
            decision, suite_changes, shown_before, app_changed, sources, on_base, (warning,) if warning else ()
        )

    def _doubt_about_base(self, target: Target, reference: Reference, before: Evaluation) -> AppWarning | None:
        """Return why an application's run at the merge base cannot be trusted, or None if it can.

        An installed or linked copy of the app can make that run use this change's code. To rule that out, the commit
        that promoted the reference is run in the same way. It must not show the losses that the base branch does.
        """
        if not target.setup.runs_program or before.comparison is None:
            return None
        failed = [result for result in before.run.errors.values() if not result.unrecorded]
        if failed and len(failed) == len([result for result in before.run.cases.values() if not result.suspended]):
            return "base cannot run"
        if before.comparison.verdict != "worse":
            return None
        lost = sorted({change.case for change in before.comparison.changes("worse")} or before.run.cases)
        with suppress(RefbotError):
            found = self.base.target_at_promotion(target, reference)
            if found:
                then, files = found
                cases = [case for case in lost if case in then.suite.cases and case in reference.cases][:CONTROL_CASES]
                replies = ReplayOnly(RecordingStore(files).load(then.paths))
                control = self.evaluator.evaluate(then, replies, None, cases=cases).run
                expected = {case: reference.cases[case].result(reference.median).scores for case in cases}
                if all(not r.error and r.scores.items() <= expected[case].items() for case, r in control.cases.items()):
                    return None
        return "base code unsure"

    def on_old_tests(
        self,
        target: Target,
        old_suite: Suite,
        reference: Reference,
        now: Evaluation,
        before: Evaluation | None,
        replies: Replies,
    ) -> tuple[Run | None, Sequence[Finding] | None]:
        """Run today's system on the old tests, and return the run and what blocks it. Both are None if it cannot run.

        Without `before`, only the checks are put back, and the run is judged against the reference alone.
        """
        if now.run.errors:
            return None, []  # The change cannot be judged yet, which already blocks it.
        mixed = with_old_tests(target, old_suite, cases=before is not None)
        if mixed is None:
            return None, None
        try:
            cases = self.selection.case_ids(mixed)
            result = self.evaluator.evaluate(mixed, replies, reference, cases=cases, repeat_floors=False)
        except UsageError:  # The new prompt reads a variable that the old cases lack.
            return None, None
        return result.run, decide_on_change(mixed, reference, ChangeSummary(), result, before).blocking


def _without_losses(before: Evaluation) -> Evaluation:
    comparison = before.comparison
    if comparison is None:
        return before
    shifts = [shift for shift in comparison.shifts if shift.status != "worse"]
    return replace(before, comparison=msgspec.structs.replace(comparison, shifts=shifts, fallen=[]))


def _has_other_tests(earlier: Suite, today: Suite) -> bool:
    return any(new.rule.kind == "check" for _, new in redefined_rules(earlier, today)) or bool(
        edited_cases(earlier, today)
    )


def decide_on_change(
    target: Target,
    reference: Reference | None,
    change: ChangeSummary,
    now: Evaluation,
    before: Evaluation | None,
    state: PreChangeState | None = None,
    *,
    stale: bool = False,
) -> GateDecision:
    """Find what the change fixed and broke, and let the gate decide."""
    trade = None
    if reference and now.comparison:
        if state is None:
            state = PreChangeState(before.run, before.comparison) if before else PreChangeState(reference)
        if _needs_trade(reference, change, now.run, before.run if before else None):
            old = AskableRun(before.run, before.look) if before else None
            trade = find_trade(reference, now.comparison, AskableRun(now.run, now.look), old, false_alarm_share(target))
    return decide(
        now.gate_input(
            before=state,
            trade=trade,
            stale=stale,
            invalid_promotion=change.invalid_promotion,
            repairs_reference=change.repairs_reference,
            accepted=bool(change.promoted and change.promoted.accepted),
            is_promotion=bool(change.promoted),
            acceptances=list(change.acceptances.values()),
        )
    )


def _needs_trade(reference: Reference, change: ChangeSummary, run: Run, before: Run | None) -> bool:
    if before is None:
        return change.touched and sends_other_prompts(reference, run)
    # A promotion alone only replaces one draw of the base branch's system with another.
    return not change.promoted or change.edits_program or sends_other_prompts(before, run)
