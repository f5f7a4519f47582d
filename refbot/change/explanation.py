"""Adds what a reader needs to a target's outcome: the prompt diff and the old replies. Redaction happens here."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.change.case_details import whole_reply
from refbot.change.evidence import (
    EarlierReply,
    collect_evidence,
    differs_from_base,
    records_in_full,
    replies_at_promotion,
    replies_on_base,
    with_other_replies,
)
from refbot.change.lane_a import CheckedTarget
from refbot.core.calls import Step
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.targets import ModelTarget
from refbot.git.checkout import Checkout
from refbot.replies.evaluate import Evaluation, Evaluator
from refbot.report.case_record import CaseRecord
from refbot.report.outcome import Explanation, LaneResult, TargetOutcome
from refbot.report.prompt_edits import PromptEdit, first_prompts, prompt_edits
from refbot.report.redaction import RedactionPolicy, redact
from refbot.report.selection import shown_changes, shown_lane
from refbot.suite.model import Target
from refbot.suite.user_code import same_code

_SOURCE_FILES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".go", ".java", ".kt", ".cs", ".rs")
_COMMENT = re.compile(r"\s*(//.*|/\*.*|\*/)?| +\* .*")
MAX_OLD_REPLIES = 50  # Without an HTML report, only so many are looked for in git.


class Explainer(Struct, frozen=True):
    base: BaseBranch
    evaluator: Evaluator
    checkout: Checkout
    redaction: RedactionPolicy

    def explain(
        self,
        target: Target,
        outcome: TargetOutcome,
        run: Run,
        before: Evaluation | None = None,
        *,
        steps: Mapping[str, Sequence[Step]] | None = None,
        in_full: bool = False,
    ) -> TargetOutcome:
        """Return the outcome ready to be reported. `run` is used if neither lane is shown.

        `in_full` adds the whole text of the cases, for an HTML report.
        """
        shown = shown_lane(outcome)
        edits = _prompt_edits(outcome, before.run if before else None, shown.run if shown else run)
        edits = [edit for edit in edits if not _only_edits_comments(edit, target)]
        edits += [
            redefined.diff for redefined in outcome.suite_changes.redefined if redefined.diff.old != redefined.diff.new
        ]
        named = {case for finding in outcome.decision.findings for case in finding.cases[:MAX_OLD_REPLIES]}
        named.update(outcome.decision.trade.broken_cases[:MAX_OLD_REPLIES] if outcome.decision.trade else ())
        records = {case: CaseRecord(case, target.suite.cases[case].place) for case in named & target.suite.cases.keys()}
        outcome = replace(
            outcome,
            suite_path=self.checkout.display_path(target.suite.path),
            unsent_files=_unsent_files(target, edits),
            new_id=target.setup.slot if target.renamed_from else None,
        )

        def with_steps() -> dict[str, CaseRecord]:
            old, own = before.runner.steps if before else {}, steps or {}
            return {case: one.with_steps(own.get(case, ()), old.get(case, ())) for case, one in records.items()}

        if self.redaction.applies_to(target):
            records = with_steps()
            return redact(replace(outcome, explanation=Explanation(edits, records)), target.suite.tags)
        suite, evidence, personal = target.suite, None, self.evaluator.providers.personal_data(target.suite)
        lacks_history = False
        if shown:
            earlier = self._earlier_replies(target, outcome.reference, shown, before, in_full=in_full)
            moved = {shift.case for shift in shown.comparison.shifts} if in_full and shown.comparison else set()
            tip = self.base.history() if outcome.reference and moved - earlier.keys() else None
            lacks_history = bool(tip and tip.git is self.checkout.git and tip.git.is_shallow)
            if in_full:
                base = before.run if before and differs_from_base(shown.run, before) else None
                evidence = collect_evidence(suite, outcome, shown, earlier, base)
                records |= records_in_full(suite, outcome, shown)
            for case, old in earlier.items():
                new = whole_reply(suite, case, shown.run.cases[case], shown.samples.get(case, ()))
                record = records.get(case) or CaseRecord(case, suite.cases[case].place)
                records[case] = replace(record, old_reply=personal.replace(old.text), new_reply=personal.replace(new))
        return replace(outcome, explanation=Explanation(edits, with_steps(), evidence, lacks_history))

    def explain_checked(self, checked: CheckedTarget, outcome: TargetOutcome) -> TargetOutcome:
        """Explain an outcome that started from Lane A's result. It is in full if whole replies were kept."""
        in_full = self.evaluator.keeps_samples
        now, before = checked.now, checked.judged.before
        return self.explain(checked.target, outcome, now.run, before, steps=now.runner.steps, in_full=in_full)

    def _earlier_replies(
        self,
        target: Target,
        reference: Reference | None,
        shown: LaneResult,
        before: Evaluation | None,
        *,
        in_full: bool,
    ) -> dict[str, EarlierReply]:
        """Return the old replies of the cases whose scores moved. `in_full` adds those of the other cases."""
        on_base = in_full and differs_from_base(shown.run, before)
        found = replies_on_base(target, shown, reference, before, only_moved=not on_base) if before else {}
        if not (reference and shown.comparison):
            return found
        if in_full:
            wanted = [shift.case for shift in shown.comparison.shifts]
            if not (on_base or target.setup.runs_program):  # Replaying an app for every case would be slow.
                wanted += with_other_replies(shown.run, reference)
        else:
            # For these checks the old answer was the expected label, which the report already has.
            labelled = {rule.name for rule in reference.setup.rules if rule.compares_labels}
            wanted = [shift.case for shift in shown_changes(shown, "worse") if shift.check not in labelled]
        lacking = [case for case in dict.fromkeys(wanted) if case not in found and case in reference.cases]
        lacking = lacking if in_full else lacking[:MAX_OLD_REPLIES]
        return found | replies_at_promotion(target, reference, lacking, self.base, self.evaluator)


def _prompt_edits(outcome: TargetOutcome, before: Run | None, run: Run) -> list[PromptEdit]:
    reference, change = outcome.reference, outcome.change
    if before:
        inherited = prompt_edits(reference, before, on_base=True) if reference else []
        return prompt_edits(before, run) + inherited
    if change.adopting and change.touched:
        return first_prompts(run)
    return prompt_edits(reference, run, on_base=not change.touched) if reference else []


def _only_edits_comments(edit: PromptEdit, target: Target) -> bool:
    """Return True if an edit to a watched source file changes nothing but its comments."""
    if not (edit.name in target.suite.only_watched and edit.old and edit.new):
        return False
    if edit.name.endswith(".py"):
        return same_code("\n".join(edit.old), "\n".join(edit.new))
    old, new = ([line for line in lines if not _COMMENT.fullmatch(line)] for lines in (edit.old, edit.new))
    return old == new and edit.name.endswith(_SOURCE_FILES)


def _unsent_files(target: Target, edits: Sequence[PromptEdit]) -> tuple[str, ...]:
    """Return the edited files that are only watched. An app may read them, so this is known only for a model."""
    if not isinstance(target.spec, ModelTarget):
        return ()
    return tuple(e.name for e in edits if e.name in target.suite.only_watched and e.old and not e.on_base)
