"""Builds one target's entry on the References page, and redacts it."""

from msgspec.structs import replace

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.records.status import Drift, LatestRun, PromotionRecord, ReferenceSummary, Source, TargetStatus
from refbot.references import trend
from refbot.references.past_promotions import Promotions
from refbot.references.run_history import RunHistory
from refbot.report.reasons import describe_failure
from refbot.report.redaction import redact
from refbot.verdict.aggregates import scoring_rules
from refbot.verdict.noise.limits import limits, noise_band


def build_status(
    history: RunHistory, source: Source, promotions: Promotions, stored: TargetStatus | None = None
) -> TargetStatus:
    """Return the entry for runs that all come from one source. `stored` is the ledger's entry, if it has one."""
    target, reference, runs = history.target, history.reference, history.whole_runs
    latest = [run for run in history.runs if not run.narrowed or source == "bot"]
    figures = next((one.figures for one in (*reversed(runs), reference) if one and one.figures), [])
    figure = figures[0].name if figures else ""
    return TargetStatus(
        slot=target.paths.slot,
        folder=target.paths.folder,
        reference=summarize_reference(reference, history.drift, promotions.current) if reference else None,
        candidate=history.progress(),
        retired=promotions.retired,
        figure=figure,
        trend=trend.with_earlier_points(trend.points(runs, figure, source), figure, stored),
        suite_path=target.suite.path,
        shares_suite=len(target.suite.spec.targets) > 1,
        source=source,
        latest_run=_describe_run(latest[-1], reference) if latest else None,
        versions=trend.version_switches(runs, reference, stored),
        acceptances=list(history.acceptances.values()),
        scheduled_on=stored.scheduled_on if stored else None,
        retirements=target.still_uses(stored.retirements) if stored else [],
        spent=stored.spent if stored else [],
    )


def summarize_reference(
    reference: Reference, drift: Drift | None = None, promotion: PromotionRecord | None = None
) -> ReferenceSummary:
    """Return what the References page says about a reference."""
    unstable = limits(reference.cases, scoring_rules(reference.setup.rules), len(reference.runs), 1).unstable
    key = reference.setup.key
    return ReferenceSummary(
        state="STALE" if drift else "ACTIVE",
        provider=key.provider,
        model=key.model_id,
        answered_by=reference.answered_by,
        baseline_key=key.id,
        qualifying_runs=reference.qualifying,
        consistency=round(reference.consistency, 4),
        promoted=reference.promoted,
        figures=reference.figures,
        unstable=unstable,
        drift=drift,
        accepted=reference.accepted,
        noise=promotion.details.noise if promotion and promotion.details else noise_band(reference),
        promotion=promotion,
    )


def _describe_run(run: Run, reference: Reference | None) -> LatestRun:
    after_edit = reference is not None and not run.setup.matches(reference.setup)
    if run.narrowed:  # It is stored only if it agreed with the reference.
        return LatestRun(run.origin.at, "succeeded", [], "", after_edit, part=len(run.cases))
    return LatestRun(run.origin.at, run.status, run.figures[:1], describe_failure(run), after_edit)


def redact_status(status: TargetStatus) -> TargetStatus:
    """Return the entry without prompts and labels, and without the reasons that can quote an input or a reply."""
    cause, stop, _ = status.trouble.partition(". ")
    kept = {name: getattr(status, name) for name in ("links", "health")}
    return replace(redact(status), trouble=cause + stop.strip(), **kept)
