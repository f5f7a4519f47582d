"""Builds the References page's model from its targets, and sums them up in one posture."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from refbot.core.records.status import Health, Overview, Posture, TargetStatus
from refbot.report import formatting
from refbot.report.target_health import choose_next_step, is_quiet, judge_health
from refbot.wording import pluralize

# What is wrong, with the worst first. The names of the targets go in the braces.
_PROBLEMS: dict[Health, str] = {
    "worse": "Live scores fell in {}.",
    "stale": "The provider has drifted for {}, so a new reference is due.",
    "unjudged": "The latest live run of {} could not be judged.",
    "unguarded": "No reference is enforced for {}.",
}
MAX_NAMES = 3


def build_overview(statuses: Sequence[TargetStatus], now: datetime, errors: Sequence[str] = ()) -> Overview:
    """Return the page's model, with each target's health and next step. `errors` are of suites that did not load."""
    targets = [
        replace(status, health=judge_health(status), next_step=choose_next_step(status, now))
        for status in sorted(statuses, key=lambda status: (status.slot, status.folder))
    ]
    latest = max((target.latest_run.at for target in targets if target.latest_run), default=None)
    posture = "Action needed" if errors else _posture(targets)
    return Overview(posture, _advice(targets, len(errors), now), now, targets, latest, errors=list(errors))


def worst_first(targets: Sequence[TargetStatus]) -> list[TargetStatus]:
    """Return the targets with those that need attention first."""
    order = [*_PROBLEMS, "holding"]
    return sorted(targets, key=lambda target: order.index(target.health))


def _posture(targets: Sequence[TargetStatus]) -> Posture:
    healths = {target.health for target in targets}
    if "worse" in healths:
        return "Action needed"
    if healths == {"holding"}:
        return "Healthy"
    if healths & {"holding", "unjudged"}:
        return "Partially degraded"
    return "Action needed" if any(map(_waits_for_a_person, targets)) else "Building confidence"


def _waits_for_a_person(target: TargetStatus) -> bool:
    """Return True if more runs alone will not give a reference to this target, which has none enforced."""
    candidate = target.candidate
    if target.unmerged or (candidate and candidate.ready):
        return True
    return target.health == "stale" and not (candidate and candidate.qualifying_runs)


def _advice(targets: Sequence[TargetStatus], errors: int, now: datetime) -> str:
    sentences = [f"{pluralize(errors, 'suite')} could not be loaded."] if errors else []
    for health, problem in _PROBLEMS.items():
        if affected := [target for target in targets if target.health == health]:
            sentences.append(problem.format(_names(affected)))
    if not sentences:
        sentences.append("Every target has an enforced reference, and no drift or fall in scores has been seen.")
    if quiet := [target for target in targets if target.health == "holding" and is_quiet(target, now)]:
        sentences.append(f"There is no recent live run of {_names(quiet)}, so a change there would go unseen.")
    return " ".join(sentences)


def _names(targets: Sequence[TargetStatus]) -> str:
    names = [formatting.title(target.slot) for target in targets[:MAX_NAMES]]
    if len(targets) > MAX_NAMES:
        names.append(f"{len(targets) - MAX_NAMES} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
