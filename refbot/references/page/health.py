"""Says how each target on the References page is doing and what to do next, and sums them up."""

import posixpath
import shlex
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from refbot.core.records.status import Health, NextStep, Overview, Posture, Progress, TargetStatus
from refbot.core.wording import pluralize
from refbot.report import formatting

QUIET_AFTER = timedelta(days=7)
SCHEDULE_GAP = timedelta(days=7)
LABELS: dict[Health, str] = {
    "worse": "Scores fell",
    "stale": "Needs refresh",
    "unjudged": "Could not judge",
    "unguarded": "No reference",
    "holding": "Holding",
}
# What is wrong, with the worst first. The names of the targets go in the braces.
_PROBLEMS: dict[Health, str] = {
    "worse": "Live scores fell in {}.",
    "stale": "The provider has drifted for {}, so a new reference is due.",
    "unjudged": "The latest live run of {} could not be judged.",
    "unguarded": "No reference is enforced for {}.",
}
MAX_NAMES = 3


def judge_health(status: TargetStatus) -> Health:
    """Return the worst thing that is true of the target."""
    if status.trouble:
        return "worse"
    if status.reference is None:
        return "unguarded"
    if status.reference.drift:
        return "stale"
    if status.latest_run and status.latest_run.status == "non-reproducible":
        return "unjudged"
    return "holding"


def is_quiet(status: TargetStatus, now: datetime) -> bool:
    """Return True if neither a live run nor a promotion is recent."""
    times = [status.latest_run and status.latest_run.at, status.reference and status.reference.promoted]
    return all(now - at > QUIET_AFTER for at in times if at)


def has_schedule(status: TargetStatus, now: datetime | None) -> bool:
    """Return True if a scheduled job has run, and not long before `now`."""
    return status.scheduled_on is not None and (now is None or now.date() - status.scheduled_on <= SCHEDULE_GAP)


def web_address(url: str) -> str:
    """Return the address if it is safe to link to, or else "". Anyone who can push can write the ledger."""
    is_plain = url.isprintable() and set(url).isdisjoint(" <>()\"'`\\|")
    return url if url.startswith(("https://", "http://")) and is_plain else ""


def choose_next_step(status: TargetStatus, now: datetime) -> NextStep:
    """Return the one thing that is most worth doing for the target."""
    candidate, promotion = status.candidate, web_address(status.links.promotion)
    if status.trouble and not (status.unmerged or promotion):  # Either of these already accepts the fall.
        return _after_a_fall(status)
    if status.unmerged and status.unmerged.promotion:
        return NextStep("Push the new reference, and merge it into the default branch.", "git push origin HEAD")
    if status.unmerged:
        folder = posixpath.join(posixpath.dirname(status.suite_path), ".refbot")
        text = "Commit the new reference with its recordings, and merge it into the default branch."
        return NextStep(text, f"git add {shlex.quote(folder)}")
    if promotion:
        return NextStep("Review and merge the promotion pull request.", url=promotion)
    if any(one and one.is_worse for one in (candidate, status.local_candidate)):
        return NextStep(
            "These runs are worse than the reference. See which cases broke.",
            _command(status, "compare reference latest"),
        )
    if any(one and one.ready for one in (candidate, status.local_candidate)):
        return NextStep("Promote the median run, and merge the files that this writes.", _command(status, "promote"))
    if status.latest_run and status.latest_run.status != "succeeded":
        return _make_runs(status, "Fix what stopped the latest live run, and make another.")
    if candidate and candidate.expected and has_schedule(status, now):
        return _make_runs(status, f"Wait until {candidate.expected}, or have the runs made now.", candidate.lacking)
    if candidate:
        return _collect_runs(status, candidate)
    if is_quiet(status, now):
        return _make_runs(status, "Make a live run, to see whether the provider has changed.")
    return NextStep("Nothing is due. Check your next change before you push it.", _command(status, "check"))


def _after_a_fall(status: TargetStatus) -> NextStep:
    if issue := web_address(status.links.issue):
        return NextStep("Read the issue, and then fix the fall or accept it.", url=issue)
    return NextStep("Run the suite again, to see which cases are worse.", _command(status, "run"))


def _collect_runs(status: TargetStatus, candidate: Progress) -> NextStep:
    return _make_runs(status, f"Collect {pluralize(candidate.lacking, 'more qualifying run')}.", candidate.lacking)


def _make_runs(status: TargetStatus, text: str, runs: int = 1) -> NextStep:
    if repository := web_address(status.links.repository):
        return NextStep(f"{text} Start the refbot workflow on the default branch.", url=f"{repository}/actions")
    return NextStep(text, _command(status, "run" if runs == 1 else f"run --runs {runs}"))


def _command(status: TargetStatus, words: str) -> str:
    command = f"refbot {words}"
    if status.suite_path not in ("refbot.yml", ""):
        command += f" --suite {shlex.quote(status.suite_path)}"
    if status.shares_suite:
        command += f" --target {shlex.quote(status.slot.target)}"
    return command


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
