"""Adds to a judged target what its reader needs: the prompt diff, and the old replies."""

from contextlib import suppress
from dataclasses import replace

from refbot.core.errors import RefbotError
from refbot.core.outcome import LaneResult, PromptEdit, TargetOutcome, first_prompts, prompt_edits
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.redaction import redacted_edit
from refbot.pipeline.base_branch import BaseBranch
from refbot.store import history, recordings
from refbot.suite.model import Target
from refbot.usecases import lanes
from refbot.usecases.job import Job

MAX_OLD_REPLIES = 50


def explained(
    job: Job, base: BaseBranch, target: Target, outcome: TargetOutcome, before: LaneResult | None, own: LaneResult
) -> TargetOutcome:
    run, reference = (outcome.shown or own).run, outcome.reference
    edits = _edits(reference, before.run if before else None, run, outcome.touched)
    if outcome.adopting and outcome.touched and before is None:
        edits = first_prompts(run)
    blamed = {case for finding in outcome.findings for case in finding.cases[:MAX_OLD_REPLIES]}
    places = {case: target.suite.cases[case].place for case in blamed}
    if job.redacts(target):
        return replace(outcome, prompt_edits=list(map(redacted_edit, edits)), case_places=places)
    old = _old_replies(job, base, outcome, reference, before) if reference else {}
    return replace(outcome, prompt_edits=edits, case_places=places, old_replies=old)


def _edits(reference: Reference | None, before: Run | None, run: Run, touched: bool) -> list[PromptEdit]:
    if before is None:
        return prompt_edits(reference, run, on_base=not touched) if reference else []
    return prompt_edits(before, run) + (prompt_edits(reference, before, on_base=True) if reference else [])


def _old_replies(
    job: Job, base: BaseBranch, outcome: TargetOutcome, reference: Reference, before: LaneResult | None
) -> dict[str, str]:
    """The median run's replies, from the recordings as they were when it was promoted."""
    if not (outcome.shown and (comparison := outcome.shown.comparison)):
        return {}

    def medians(run: Run) -> dict[str, str]:
        return {
            shift.case: result.reply
            for shift in comparison.shifts
            if (result := run.cases.get(shift.case))
            and result.fingerprint == reference.cases[shift.case].replies[reference.median]
        }

    found = medians(before.run) if before else {}
    told = {rule.name for rule in reference.setup.rules if rule.compares_labels}  # the old answer is the expected one
    lacking = [
        s.case for s in comparison.leading("worse")[:MAX_OLD_REPLIES] if s.case not in found and s.check not in told
    ]
    with suppress(RefbotError):  # the verdict does not depend on them
        if lacking and (files := history.at_promotion(base.history(), home := base.home(outcome.paths), reference)):
            suite = job.load(files, home.inside(reference.setup.suite_file))
            for then in (target for target in suite.targets() if target.paths == home):
                cases = [case for case in lacking if case in suite.cases]
                found |= medians(lanes.replay(job, then, recordings.read(files, home), None, cases).run)
    return found
