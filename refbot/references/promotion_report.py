"""Describes a new reference, for the terminal and for the body of the promotion pull request."""

from refbot.core.paths import TargetPaths
from refbot.core.wording import code_span, pluralize
from refbot.references.candidate import Candidate, median
from refbot.report import formatting
from refbot.report.build import build_findings, build_target_report
from refbot.report.markdown.sections import diff_table, render_sections, render_table
from refbot.report.markdown.syntax import SizeLimits, alert, blocks, bullets, details, fitted, small_print
from refbot.report.model import CandidateReport, PromotionReport, ReportContext, Table
from refbot.report.outcome import Proposal, TargetOutcome
from refbot.report.reasons import describe_passed_over

_TIEBREAKS = {
    "cost": " It is the cheapest of the equally typical runs.",
    "time": " It is the earliest of the equally typical runs.",
    "": "",
}
_NEXT_STEP = (
    "**Next:** merge this if these scores are the ones to hold on to. It also replaces the recordings with "
    "the median run's replies. If you close it, refbot waits for a whole new set of runs."
)
_IF_IT_WAITS = (
    "If the checks are waiting, click **Approve workflows to run** in the merge box, or close this pull request and "
    "reopen it. You do not need **Update branch**: refbot keeps this branch up to date."
)


def build_promotion_report(proposal: Proposal) -> PromotionReport:
    """Return what the promotion pull request and `refbot promote` say about a new reference."""
    outcome, reference = proposal.outcome, proposal.reference
    target = build_target_report(outcome, ReportContext())
    losses = build_findings(proposal.losses, outcome)
    warnings = []
    if reference.accepted:
        warnings = [formatting.accepted(reference.accepted), *(loss.message for loss in losses)]
    return PromotionReport(
        target=target,
        title=_title(proposal),
        headline=f"A {'new' if outcome.reference else 'first'} reference for {target.name}{target.headline_scores}",
        introduction=f"This is the median of {reference.qualifying} qualifying runs. {_effect_of_merging(outcome)}",
        warnings=warnings,
        since_first=_since_first(proposal),
        candidate=_candidate_report(proposal.candidate) if proposal.candidate else None,
        footer=[
            formatting.name(reference.setup.key.provider),
            ", ".join(map(code_span, reference.answered_by[:3])) or code_span(reference.setup.key.model_id),
            f"consistency {reference.consistency:.0%}",
            f"baseline key {code_span(reference.setup.baseline_key)}",
        ],
        path=TargetPaths(outcome.paths.folder, outcome.target_id).reference,
        median_run=reference.runs[reference.median].id,
        losses=losses,
    )


def why_median(candidate: Candidate) -> str:
    """Return the sentences that name the median run and say why it was picked."""
    found = median(candidate.qualifying)
    runs = len(candidate.qualifying)
    if found.contested:
        reason = (
            f"The runs disagree on {pluralize(found.contested, 'score')}, "
            f"and this run has the median score for {found.points[found.run.id]:,} of them."
        )
    else:
        reason = "All the runs gave every case the same scores."
    choice = f"Run {code_span(found.run.id)} is the median, the most typical of the {runs}."
    return f"{choice} {reason}{_TIEBREAKS[found.tiebreak]}"


def _title(proposal: Proposal) -> str:
    name = formatting.plain_title(proposal.outcome.target_id)
    if proposal.reference.removed:
        return f"Retire the reference for {name}"
    title = f"Promote {'a new' if proposal.outcome.reference else 'the first'} reference for {name}"
    if proposal.reference.accepted:
        title += ", accepting a loss"
    return title


def _effect_of_merging(target: TargetOutcome) -> str:
    if target.reference is None:
        return "Once this merges, it shows how the scores move over time, and when the provider changes."
    if target.drift:
        return f"The present reference is STALE: {target.drift.detail}. Merging retires it."
    return "Merging retires the present reference, and pull requests are compared with this one."


def _since_first(proposal: Proposal) -> str:
    if not proposal.first:
        return ""
    first, comparison = proposal.first
    changes = ", ".join(map(formatting.figure_change, comparison.movements[:3]))
    return (
        f"**Since the first reference** ({first.promoted:%Y-%m-%d}): {changes or 'no figure is comparable'}. "
        f"Cases: {', '.join(formatting.counts(comparison))}."
    )


def _candidate_report(candidate: Candidate) -> CandidateReport:
    found = median(candidate.qualifying)
    rows = [
        [
            f"{code_span(run.id)} **← median**" if run is found.run else code_span(run.id),
            formatting.moment(run.origin.at),
            formatting.score_with_ratio(run.figures[0]) if run.figures else "",
            f"{found.points[run.id]:,} of {found.contested:,}" if found.contested else "all",
            formatting.money(run.spend.cost),
        ]
        for run in candidate.qualifying
    ]
    figure = found.run.figures[0].name if found.run.figures else "score"
    header = ["Run", "When (UTC)", formatting.column_title(figure), "Median scores", "Cost"]
    passed_over = [f"{code_span(run.id)}: {why}" for run, why in reversed(describe_passed_over(candidate))]
    return CandidateReport(why_median(candidate), Table(header, rows, (2, 3, 4)), passed_over)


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
