"""Adds what a reader needs to a target's outcome: the prompt diff and the old replies. Redaction happens here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from refbot.core.comparison import Comparison
from refbot.core.errors import RefbotError
from refbot.core.outcome import Explanation, TargetOutcome
from refbot.core.prompt_edits import PromptEdit, first_prompts, prompt_edits
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.redaction import redact
from refbot.core.targets import ModelTarget
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.lane_a import CheckedTarget
from refbot.project.checkout import Checkout
from refbot.project.redaction import RedactionPolicy
from refbot.report.selection import shown_changes, shown_lane
from refbot.runner.evaluate import Evaluator
from refbot.runner.replies import ReplayOnly
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target

MAX_OLD_REPLIES = 50


@dataclass(frozen=True)
class Explainer:
    base: BaseBranch
    evaluator: Evaluator
    checkout: Checkout
    redaction: RedactionPolicy

    def explain(self, target: Target, outcome: TargetOutcome, run: Run, before: Run | None = None) -> TargetOutcome:
        """Return the outcome ready to be reported. `run` is used if neither lane is shown."""
        shown = shown_lane(outcome)
        edits = _prompt_edits(outcome, before, shown.run if shown else run)
        edits += [
            redefined.diff for redefined in outcome.suite_changes.redefined if redefined.diff.old != redefined.diff.new
        ]
        named = {case for finding in outcome.decision.findings for case in finding.cases[:MAX_OLD_REPLIES]}
        locations = {case: target.suite.cases[case].place for case in named}
        outcome = replace(
            outcome,
            suite_path=self.checkout.display_path(target.suite.path),
            unsent_files=_unsent_files(target, edits),
            new_id=target.setup.slot if target.renamed_from else None,
        )
        if self.redaction.applies_to(target):
            return redact(replace(outcome, explanation=Explanation(edits, {}, locations)))
        return replace(outcome, explanation=Explanation(edits, self._old_replies(target, outcome, before), locations))

    def explain_checked(self, checked: CheckedTarget, outcome: TargetOutcome) -> TargetOutcome:
        """Explain an outcome that started from Lane A's result."""
        return self.explain(
            checked.target, outcome, checked.now.run, checked.judged.before.run if checked.judged.before else None
        )

    def _old_replies(self, target: Target, outcome: TargetOutcome, before: Run | None) -> dict[str, str]:
        """Return what the reference's median run replied to the cases whose scores moved."""
        shown, reference = shown_lane(outcome), outcome.reference
        if not (shown and shown.comparison and reference):
            return {}
        comparison = shown.comparison
        found = _median_replies(before, comparison, reference) if before else {}
        if before and shown.decision.trade:  # Where the reference has another verdict, the base branch's reply counts.
            changes = (*shown.decision.trade.fixed, *shown.decision.trade.broke)
            known = {(shift.case, shift.status) for shift in comparison.shifts}
            found |= {
                c.case: before.cases[c.case].reply
                for c in changes
                if c.case in before.cases and (c.case, c.status) not in known
            }
        # For these checks the old answer was the expected label, which the report already has.
        labelled = {rule.name for rule in reference.setup.rules if rule.compares_labels}
        broken = shown_changes(shown, "worse")[:MAX_OLD_REPLIES]
        lacking = [shift.case for shift in broken if shift.case not in found and shift.check not in labelled]
        if lacking:
            with suppress(RefbotError):  # The verdict does not depend on the old replies.
                run = self._replay_at_promotion(target, reference, lacking)
                found |= _median_replies(run, comparison, reference) if run else {}
        return found

    def _replay_at_promotion(self, target: Target, reference: Reference, cases: Sequence[str]) -> Run | None:
        """Replay these cases at the commit that promoted the reference, if git still has it."""
        found = self.base.target_at_promotion(target, reference)
        if found is None:
            return None
        then, files = found
        replies = ReplayOnly(RecordingStore(files).load(then.paths))
        return self.evaluator.evaluate(then, replies, None, cases=[c for c in cases if c in then.suite.cases]).run


def _prompt_edits(outcome: TargetOutcome, before: Run | None, run: Run) -> list[PromptEdit]:
    reference, change = outcome.reference, outcome.change
    if before:
        inherited = prompt_edits(reference, before, on_base=True) if reference else []
        return prompt_edits(before, run) + inherited
    if change.adopting and change.touched:
        return first_prompts(run)
    return prompt_edits(reference, run, on_base=not change.touched) if reference else []


def _unsent_files(target: Target, edits: Sequence[PromptEdit]) -> tuple[str, ...]:
    """Return the edited files that are only watched. An app may read them, so this is known only for a model."""
    if not isinstance(target.spec, ModelTarget):
        return ()
    return tuple(e.name for e in edits if e.name in target.suite.only_watched and e.old and not e.on_base)


def _median_replies(run: Run, comparison: Comparison, reference: Reference) -> dict[str, str]:
    """Return the run's replies to the cases that moved, where they are the same as in the reference's median run."""
    results = {shift.case: run.cases[shift.case] for shift in comparison.shifts if shift.case in run.cases}
    return {
        case: result.reply
        for case, result in results.items()
        if result.fingerprint == reference.cases[case].replies[reference.median]
    }
