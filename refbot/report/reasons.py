"""Says in words why a run failed or does not count, why a promotion is invalid, and what drifted."""

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run, TargetId
from refbot.core.wording import code_span, format_names, format_score_pair, pluralize
from refbot.references.candidate import MIN_RUNS, Candidate, Exclusion
from refbot.references.lifecycle import DriftSign
from refbot.references.validity import InvalidCause, InvalidPromotion
from refbot.verdict.systems import find_version_change

_CAUSES: dict[Exclusion | InvalidCause, str] = {
    "replay": "it is a replay",
    "narrowed": "it covered only some cases",
    "other rules": "it was scored by other rules than today's",
    "other model": "it used another model or other settings than today's",
    "other corpus": "it used other prompts or cases than today's",
    "before drift": "it was made before the provider drifted",
    "unclean": "it was not made from a clean commit of the default branch; an earlier step changed files",
    "old prompts": "it had other prompts or tests than today's",
    "other patterns": "it was made with another `ignore`",
    "other prompts": "it had other prompts or tests than the latest run",
    "edited": "it was edited by hand",
    "unreadable": "it can no longer be read",
    "deleted": "it was deleted",
    "no target": "no suite has its target",
    "not removed": "it marks the target as removed, but the suite still has it",
    "old rules": "its rules are not today's",
    "too few runs": f"it was made from fewer than {MIN_RUNS} runs",
}


def _describe_cause(cause: Exclusion | InvalidCause, owner: TargetId | None) -> str:
    if owner and cause == "other tenant":
        return f"it belongs to the tenant {code_span(owner.tenant)}"
    if cause == "other target":
        return f"it belongs to {code_span(owner)}"
    return _CAUSES[cause]


def describe_invalid_promotion(error: InvalidPromotion) -> str:
    """Return the reason why a reference file is not a valid promotion."""
    if error.cause == "no replay":
        return f"replaying the recordings does not give its scores for {format_names(error.cases, 3)}"
    return _describe_cause(error.cause, error.owner)


def describe_passed_over(candidate: Candidate) -> list[tuple[Run, str]]:
    """Return each run that does not count towards a promotion, with the reason."""

    def reason(run: Run, cause: Exclusion) -> str:
        if cause == "failed":
            return describe_failure(run)
        if cause == "expired":
            return f"it is older than {pluralize(candidate.window_days, 'day')}"
        if cause == "other version" and run.answered_by == candidate.answered_by:
            return "another version of the model or of a judge gave most of its replies"
        if cause == "other version":
            return (
                f"it was answered by {format_names(run.answered_by)}, "
                f"but {format_names(candidate.answered_by)} answers now"
            )
        return _describe_cause(cause, run.setup.slot)

    return [(run, reason(run, cause)) for run, cause in candidate.passed_over]


def describe_failure(run: Run) -> str:
    """Return the reason why a run did not succeed. It is empty if the run succeeded."""
    if run.judged_nothing:
        return "it had no case to judge"
    errors = run.errors
    if errors:
        first = min(errors)
        example = f"{code_span(first)}: {code_span(errors[first].error, 300)}"
        return f"{pluralize(len(errors), 'case')} could not be judged, such as {example}"
    for breach in run.breaches:
        if breach.too_many:
            return f"it broke the contract {code_span(breach.contract)} on {format_names(breach.cases, 3)}"
    for figure in run.figures:
        if figure.under_floor:
            check = next((a.of for a in run.setup.aggregates if figure.name.startswith(a.name)), "")
            failing = [case for case, result in run.cases.items() if check in (result.notes or {})]
            cause = f", as {code_span(check)} failed on {format_names(sorted(failing), 3)}" if failing else ""
            value, floor = format_score_pair(figure.value, figure.threshold)
            return f"{code_span(figure.name)} was {value}, under its floor of {floor}{cause}"
    return ""


def describe_drift(sign: DriftSign, reference: Reference) -> str:
    """Return what the provider does now, beside what it did when the reference was made."""
    change = find_version_change(reference, sign.run)
    if change:
        verb = "judges" if change.is_judge else "answers"
        return f"{format_names(change.now)} {verb} now, where {format_names(change.before)} did"
    return f"the median reply takes {sign.run.spend.latency_ms:,} ms, where it took {reference.spend.latency_ms:,} ms"
