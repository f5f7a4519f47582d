"""Builds the References page's model, which the terminal, the ledger's README and the dashboard show."""

from collections.abc import Sequence
from datetime import datetime

from refbot.core.aggregates import scoring_rules
from refbot.core.noise.limits import limits
from refbot.core.promotion.candidate import Candidate
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.records.status import (
    Drift,
    Overview,
    Point,
    Posture,
    Progress,
    ReferenceSummary,
    SkippedRun,
    TargetStatus,
)
from refbot.report.reasons import describe_passed_over


def summarize_reference(reference: Reference, drift: Drift | None) -> ReferenceSummary:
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
    )


def describe_progress(candidate: Candidate, model: str, baseline_key: str, needed: int) -> Progress:
    """Return how many of the needed runs a candidate has, and which runs did not count."""
    skipped = [SkippedRun(run.id, run.origin.at, why) for run, why in describe_passed_over(candidate)]
    return Progress(model, baseline_key, min(len(candidate.qualifying), needed), needed, skipped)


def find_trend(runs: Sequence[Run]) -> tuple[str, list[Point]]:
    """Return the name of the latest run's first figure, and its value in every run that has it."""
    ordered = sorted((run for run in runs if run.figures and not run.narrowed), key=lambda run: run.origin.at)
    name = ordered[-1].figures[0].name if ordered else ""
    return name, [
        Point(run.origin.at, figure.value)
        for run in ordered
        for figure in run.figures
        if figure.name == name and figure.value is not None
    ]


def build_overview(standings: Sequence[TargetStatus], now: datetime) -> Overview:
    """Return the References page's model: the overall state, advice, and the targets in order."""
    posture, advice = _posture(standings)
    return Overview(posture, advice, now, sorted(standings, key=lambda standing: (standing.slot, standing.folder)))


def _posture(standings: Sequence[TargetStatus]) -> tuple[Posture, str]:
    active = [s for s in standings if s.reference and s.reference.state == "ACTIVE"]
    stale = [s for s in standings if s.reference and s.reference.state == "STALE"]
    if active and stale:
        return (
            "Partially degraded",
            "A provider has drifted. Lower scores do not block until a new reference is merged.",
        )
    if active:
        advice = "References are enforced, and none has drifted."
        if any(standing.trouble for standing in standings):
            advice += " See the warning below."
        return "Healthy", advice
    if any(s.candidate and s.candidate.ready for s in standings):
        return ("Action needed", "No reference is enforced, and a candidate is ready to be promoted.")
    if any(not (s.candidate and s.candidate.qualifying_runs) for s in stale):
        return "Action needed", "No reference is enforced, and no run qualifies to replace the drifted one."
    return "Building confidence", "No reference is enforced yet. Candidates are still collecting runs."
