"""Renders the body of the promotion pull request."""

from refbot.report.markdown.sections import diff_table, render_sections, render_table
from refbot.report.markdown.syntax import SizeLimits, alert, blocks, bullets, details, fitted, small_print
from refbot.report.model import CandidateReport, PromotionReport
from refbot.wording import pluralize

_NEXT_STEP = (
    "**Next:** merge this if these scores are the ones to hold on to. It also replaces the recordings with "
    "the median run's replies. If you close it, refbot waits for a whole new set of runs."
)
_IF_IT_WAITS = (
    "If the checks are waiting, click **Approve workflows to run** in the merge box, or close this pull request and "
    "reopen it. You do not need **Update branch**: refbot keeps this branch up to date."
)


def promotion_body(promotion: PromotionReport) -> str:
    """Return the fullest body that GitHub will accept."""
    return fitted(lambda sizes: _render(promotion, sizes))


def _render(promotion: PromotionReport, sizes: SizeLimits) -> str:
    return blocks(
        f"### 📌 {promotion.headline}",
        promotion.introduction,
        alert("WARNING", promotion.warnings),
        diff_table(promotion.target, sizes, "proposed"),
        promotion.since_first,
        _runs(promotion.candidate, sizes) if promotion.candidate else "",
        render_sections(promotion.target, sizes),
        _NEXT_STEP,
        _IF_IT_WAITS,
        small_print(promotion.footer),
    )


def _runs(candidate: CandidateReport, sizes: SizeLimits) -> str:
    passed_over = candidate.passed_over
    return blocks(
        "#### The runs considered",
        candidate.why_median,
        render_table(candidate.runs),
        details(f"{pluralize(len(passed_over), 'run')} did not count", bullets(passed_over, sizes.rows)),
    )
