"""Scores that fell on the default branch, and the one issue that says so."""

from dataclasses import dataclass

from refbot.bot.bot import Bot
from refbot.core.outcome import Proposal, TargetOutcome
from refbot.core.paths import TargetPaths
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.explanation import explained
from refbot.pipeline.run_history import RunHistory
from refbot.report import proposal as wording
from refbot.usecases.job import Job
from refbot.usecases.look import stored_lane

RESOLVED = "**Resolved:** the latest runs show no loss against the reference."


@dataclass(frozen=True)
class Regression:
    cause: str
    outcome: TargetOutcome

    @property
    def summary(self) -> str:
        return " ".join([self.cause, *(finding.message for finding in self.outcome.findings)])


def marker(place: TargetPaths) -> str:
    return f"<!-- refbot:trouble {place.key} -->"


def find(job: Job, base: BaseBranch, evidence: RunHistory, proposal: Proposal | None) -> Regression | None:
    """From the ledger alone, so that every job comes to the same view. An outage is neither trouble nor recovery."""
    target, reference = evidence.target, evidence.reference
    if proposal:
        return (
            Regression("The candidate's median run is a loss against the reference.", proposal.outcome)
            if proposal.losses
            else None
        )
    if reference is None:
        return None
    last = max(column.at for column in reference.runs)
    own = [
        r
        for r in evidence.runs
        if r.setup.matches(target.setup) and r.origin.at > last and r.status != "non-reproducible"
    ]
    if not own:
        return None
    lane = stored_lane(job, target, reference, own[-1], stale=False)
    if not (findings := [finding for finding in lane.findings if finding.kind in ("worse", "contract", "floor")]):
        return None
    cause = "The latest live run is worse, and nothing that the suite depends on has changed."
    if not reference.setup.matches(target.setup):
        cause = "The candidate's latest live run is worse than the reference."
    outcome = TargetOutcome(target.paths, reference, evidence.drift, None, lane, findings=findings)
    return Regression(cause, explained(job, base, target, outcome, None, lane))


def keep_issue(bot: Bot, place: TargetPaths, trouble: Regression | None, *, goes_on: bool = False) -> None:
    """While the same trouble `goes_on`, an issue that a person closed stays closed."""
    issues = bot.forge.issues(marker(place))
    if trouble is None:
        for issue in issues:
            body = (issue.body or "").replace("\n", f"\n{RESOLVED}\n\n", 1)
            bot.forge.edit_issue(issue.number, state="closed", body=body)
        return
    if goes_on and not issues and (reference := trouble.outcome.reference):
        closed = bot.forge.issues(marker(place), closed_since=reference.promoted)
        issues = [issue for issue in closed if RESOLVED not in (issue.body or "")]
    body = bot.job.secrets.mask(f"{marker(place)}\n{wording.issue(trouble.outcome, trouble.cause)}")
    if not issues:
        bot.forge.open_issue(wording.issue_title(trouble.outcome), body)
    elif issues[0].body != body:
        bot.forge.edit_issue(issues[0].number, body=body)
