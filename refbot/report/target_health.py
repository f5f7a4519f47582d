"""Says how one target on the References page is doing, and what to do about it next."""

import posixpath
import shlex
from datetime import datetime, timedelta

from refbot.core.records.status import Health, NextStep, Progress, TargetStatus
from refbot.wording import pluralize

QUIET_AFTER = timedelta(days=7)
LABELS: dict[Health, str] = {
    "worse": "Scores fell",
    "stale": "Needs refresh",
    "unjudged": "Could not judge",
    "unguarded": "No reference",
    "holding": "Holding",
}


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
    if any(one and one.ready for one in (candidate, status.local_candidate)):
        return NextStep("Promote the median run, and merge the files that this writes.", _command(status, "promote"))
    if status.latest_run and status.latest_run.status != "succeeded":
        return _make_runs(status, "Fix what stopped the latest live run, and make another.")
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
    lacking = candidate.needed - candidate.qualifying_runs
    return _make_runs(status, f"Collect {pluralize(lacking, 'more qualifying run')}.", lacking)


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
