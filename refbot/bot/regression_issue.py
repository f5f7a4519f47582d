"""Finds scores that fell on the default branch, and keeps one issue about them for each target."""

from msgspec import Struct

from refbot.core.outcome import Proposal, TargetOutcome
from refbot.core.paths import TargetPaths
from refbot.github.client import GitHubClient
from refbot.pipeline.explanation import Explainer
from refbot.pipeline.latest_loss import find_latest_loss
from refbot.pipeline.run_history import RunHistory
from refbot.report.build import build_target_report
from refbot.report.markdown.issue import issue_body, issue_title
from refbot.report.markdown.syntax import alert
from refbot.report.messages import describe_finding
from refbot.report.model import ReportContext

RESOLVED = "**Resolved:** the latest runs show no loss against the reference."


class Regression(Struct, frozen=True):
    cause: str
    outcome: TargetOutcome

    @property
    def summary(self) -> str:
        return " ".join([self.cause, *map(describe_finding, self.outcome.decision.findings)])


def issue_marker(paths: TargetPaths) -> str:
    """Return the hidden first line by which refbot knows a target's issue."""
    return f"<!-- refbot:trouble {paths.key} -->"


def find_regression(history: RunHistory, proposal: Proposal | None, explainer: Explainer) -> Regression | None:
    """Return the regression that the proposal, or else the latest run, shows.

    Only the ledger is read, so every job comes to the same view. A run that could not be judged is left out.
    """
    target, reference = history.target, history.reference
    if proposal and proposal.needs_reason:
        return Regression("The candidate's median run cannot be promoted without a reason.", proposal.outcome)
    lane = None if proposal else find_latest_loss(history)
    if lane is None or reference is None:
        return None
    cause = "The latest live run is worse, and nothing that the suite depends on has changed."
    if not reference.setup.matches(target.setup):
        cause = "The candidate's latest live run is worse than the reference."
    outcome = TargetOutcome(target.paths, lane.decision, reference, history.drift, live=lane)
    return Regression(cause, explainer.explain(target, outcome, lane.run))


def sync_regression_issue(
    github: GitHubClient, paths: TargetPaths, regression: Regression | None, *, ongoing: bool = False, warning: str = ""
) -> int | None:
    """Open, update or close the target's issue. Return its number, or None if there is no regression.

    While a regression is `ongoing`, an issue that was closed by hand stays closed.
    """
    marker = issue_marker(paths)
    issues = github.issues(marker)
    if regression is None:
        for issue in issues:
            body = (issue.body or "").replace("\n", f"\n{RESOLVED}\n\n", 1)
            github.edit_issue(issue.number, state="closed", body=body)
        return None
    reference = regression.outcome.reference
    if ongoing and reference and not issues:
        closed = github.issues(marker, closed_since=reference.promoted)
        issues = [issue for issue in closed if RESOLVED not in (issue.body or "")]
    report = build_target_report(regression.outcome, ReportContext())
    body = f"{marker}\n{issue_body(report, regression.cause)}"
    if warning:
        body += f"\n\n{alert('WARNING', [warning])}"
    if not issues:
        return github.open_issue(issue_title(report), body).number
    if issues[0].body != body:
        github.edit_issue(issues[0].number, body=body)
    return issues[0].number
