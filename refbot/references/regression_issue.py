"""Finds scores that fell on the default branch, and keeps one issue open for each such target."""

from msgspec import Struct

from refbot.change.explanation import Explainer
from refbot.core.paths import TargetPaths
from refbot.github.client import GitHubClient
from refbot.references.run_history import RunHistory, find_latest_loss
from refbot.report import formatting
from refbot.report.build import build_target_report
from refbot.report.markdown.sections import diff_table, render_sections
from refbot.report.markdown.syntax import SizeLimits, alert, blocks, bullets, fitted
from refbot.report.messages import describe_finding
from refbot.report.model import ReportContext, TargetReport
from refbot.report.outcome import Proposal, TargetOutcome

RESOLVED = "**Resolved:** the latest runs show no loss against the reference."
_OPTIONS = (
    "**Wait.** If the provider recovers, refbot closes this issue.",
    "**Fix it** in a pull request: edit the prompt, or pin another model version.",
    "**Accept it:** comment `/refbot accept <reason>`, and refbot opens the promotion pull request.",
)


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


def issue_title(target: TargetReport) -> str:
    """Return the title, as plain text."""
    return f"refbot: {formatting.plain_title(target.id)} {_what_happened(target)}"


def issue_body(target: TargetReport, cause: str) -> str:
    """Return the fullest body that GitHub will accept. `cause` is its first sentence."""
    return fitted(lambda sizes: _render(target, cause, sizes))


def _render(target: TargetReport, cause: str, sizes: SizeLimits) -> str:
    facts = [finding.message for finding in target.findings]
    if target.reference and target.reference.drift:
        facts.append(f"{target.reference.drift}.")
    return blocks(
        f"### ⚠️ {target.name} {_what_happened(target)}{target.headline_scores}",
        f"{cause} refbot proposes no promotion.",
        bullets(facts),
        diff_table(target, sizes, "now"),
        render_sections(target, sizes),
        "#### Your options",
        bullets(_OPTIONS),
    )


def _what_happened(target: TargetReport) -> str:
    return "scores worse on the default branch" if target.reference else "has a check that scores 0 on every case"
