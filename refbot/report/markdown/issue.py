"""Renders the issue that refbot opens when scores fall on the default branch."""

from refbot.report import formatting
from refbot.report.markdown.sections import diff_table, render_sections
from refbot.report.markdown.syntax import SizeLimits, blocks, bullets, fitted
from refbot.report.model import TargetReport

_OPTIONS = (
    "**Wait.** If the provider recovers, refbot closes this issue.",
    "**Fix it** in a pull request: edit the prompt, or pin another model version.",
    "**Accept it:** comment `/refbot accept <reason>`, and refbot opens the promotion pull request.",
)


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
