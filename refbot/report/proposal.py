"""The promotion pull request, and the issue that stands in its place when scores fell."""

from refbot.core.median import median
from refbot.core.outcome import Proposal, TargetOutcome
from refbot.core.promotion.candidate import Candidate
from refbot.report import formatting, sections, summary
from refbot.report.markdown import SizeLimits, alert, blocks, bullets, details, fitted, table
from refbot.report.messages import describe_finding
from refbot.report.reasons import describe_passed_over
from refbot.report.selection import shown_lane
from refbot.wording import code_span, format_score, pluralize


def title(proposal: Proposal) -> str:
    """Plain text. A slot's names are letters, digits and `._-`."""
    slot, reference = proposal.outcome.paths.slot, proposal.reference
    what = "Retire the" if reference.removed else "Promote a new" if proposal.outcome.reference else "Promote the first"
    loss = ", accepting a loss" * bool(reference.accepted and not reference.removed)
    return f"{what} reference for {formatting.title(slot).replace('`', '')}{loss}"


def why_median(candidate: Candidate) -> str:
    found = median(candidate.qualifying)
    if not found.contested:
        reason = f"All {len(candidate.qualifying)} runs scored every case alike"
    else:
        reason = (
            f"The runs differ on {pluralize(found.contested, 'case-and-check pair')}, "
            f"and this one holds the middle value on {found.points[found.run.id]:,} of them"
        )
    tie = {"cost": "; of those that tie, it is the cheapest", "time": "; of those that tie, it is the earliest"}
    return f"Run {code_span(found.run.id)} is the median. {reason}{tie.get(found.tiebreak, ', more than any other')}."


def _runs(candidate: Candidate, sizes: SizeLimits) -> str:
    found = median(candidate.qualifying)
    rows = [
        [
            code_span(run.id) + " **← median**" * (run is found.run),
            formatting.moment(run.origin.at),
            f"{format_score(run.figures[0].value)} ({formatting.ratio(run.figures[0])})" if run.figures else "",
            f"{found.points[run.id]:,}",
            formatting.money(run.spend.cost),
        ]
        for run in candidate.qualifying
    ]
    figure = formatting.name(found.run.figures[0].name) if found.run.figures else "score"
    header = ["Run", "When (UTC)", figure[0].upper() + figure[1:], "Middle values", "Cost"]
    skipped = [f"{code_span(run.id)}: {why}" for run, why in reversed(describe_passed_over(candidate))]
    return blocks(
        "#### The runs considered",
        why_median(candidate),
        table(header, rows, (2, 3, 4)),
        details(f"{pluralize(len(skipped), 'run')} did not count", bullets(skipped, sizes.rows)),
    )


def _since_the_first(proposal: Proposal) -> str:
    if not proposal.first:
        return ""
    first, comparison = proposal.first
    changes = ", ".join(
        f"{formatting.name(moved.after.name)} {formatting.scores(moved.before.value, moved.after.value)}"
        for moved in comparison.movements[:3]
    )
    return (
        f"**Since the first reference** ({first.promoted:%Y-%m-%d}): {changes or 'no figure is comparable'}. "
        f"Cases: {formatting.counts(comparison)}."
    )


def _occasion(target: TargetOutcome) -> str:
    if target.reference is None:
        return "Once this merges, every pull request is compared with it, and a regression is blocked."
    if target.drift:
        return f"The present reference is STALE: {target.drift.detail}. Merging retires it, and the gate blocks again."
    return "Merging retires the present reference, and pull requests are compared with this one."


def body(proposal: Proposal) -> str:
    target, reference, candidate = proposal.outcome, proposal.reference, proposal.candidate
    accepted = (
        [formatting.accepted(reference.accepted), *(describe_finding(f) for f in proposal.losses)]
        if reference.accepted
        else []
    )
    facts = [
        formatting.name(reference.setup.key.provider),
        ", ".join(map(code_span, reference.answered_by[:3])) or code_span(reference.setup.key.model_id),
        f"consistency {reference.consistency:.0%}",
        f"baseline key {code_span(reference.setup.baseline_key)}",
    ]

    def render(sizes: SizeLimits) -> str:
        return blocks(
            f"### 📌 A {'new' if target.reference else 'first'} reference for {formatting.title(target.paths.slot)}"
            + summary.figure(target, shown_lane(target)),
            f"This is the median of {reference.qualifying} qualifying runs. {_occasion(target)}",
            alert("WARNING", accepted + summary.unguarded(target)),
            sections.diff_table(target, sizes, "proposed"),
            _since_the_first(proposal),
            _runs(candidate, sizes) if candidate else "",
            sections.case_lists(target, sizes),
            "**Next:** merge this if these scores are the ones to hold on to. It also replaces the recordings with "
            "the median run's replies. If you close it, refbot waits for a whole new set of runs.",
            f"<sub>{' · '.join(facts)}</sub>",
        )

    return fitted(render)


def issue_title(target: TargetOutcome) -> str:
    return f"refbot: {formatting.title(target.paths.slot).replace('`', '')} scores worse on the default branch"


def issue(target: TargetOutcome, cause: str) -> str:
    options = [
        "**Wait.** If the provider recovers, refbot closes this issue.",
        "**Fix it** in a pull request: edit the prompt, or pin another model version.",
        "**Accept it:** comment `/refbot accept <reason>`, and refbot opens the promotion pull request.",
    ]

    def render(sizes: SizeLimits) -> str:
        return blocks(
            f"### ⚠️ {formatting.title(target.paths.slot)} scores worse on the default branch"
            + summary.figure(target, shown_lane(target)),
            f"{cause} refbot proposes no promotion.",
            bullets(
                [describe_finding(finding) for finding in target.decision.findings]
                + [f"{d.detail}." for d in [target.drift] if d]
            ),
            sections.diff_table(target, sizes, "now"),
            sections.case_lists(target, sizes),
            "#### Your options",
            bullets(options),
        )

    return fitted(render)
