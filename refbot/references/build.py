"""Builds a reference from runs."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from refbot.core.records.reference import (
    FORMAT,
    Acceptance,
    Number,
    Reference,
    ReferenceCase,
    ReferenceRun,
    ReferenceScore,
)
from refbot.core.records.runs import CaseResult, Gate, Run
from refbot.references.candidate import median


def _short(score: float) -> Number:
    return int(score) if score == int(score) else score


def build_reference(
    qualifying: Sequence[Run],
    failed: Sequence[Run],
    now: datetime,
    accepted: Acceptance | None = None,
    gate: Gate | None = None,
) -> Reference:
    """Build a reference from the median of the qualifying runs. Failed runs are used only to measure noise."""
    chosen = median(qualifying).run
    if gate:  # Runs under another gate still qualify, so the reference takes today's.
        chosen = replace(chosen, setup=replace(chosen.setup, gate=gate))
    runs = sorted([*qualifying, *failed], key=lambda run: (run.origin.at, run.id))
    ids = {run.id for run in qualifying}
    columns = [ReferenceRun(run.id, run.origin.at, run.id in ids) for run in runs]
    return _tabulate(chosen, runs, columns, now, accepted)


def _tabulate(
    chosen: Run, runs: Sequence[Run], columns: list[ReferenceRun], now: datetime, accepted: Acceptance | None
) -> Reference:
    rules = {rule.name: rule for rule in chosen.setup.rules}

    def cell(case: str, check: str, result: CaseResult) -> ReferenceScore:
        score = result.scores[check]
        verdict: Literal["pass", "fail"] = "pass" if rules[check].passes(score) else "fail"
        scores = tuple(_short(run.cases[case].scores.get(check, 0)) for run in runs)
        pairs = [(run.cases[case].labels or {}).get(check) for run in runs]
        labelled = [pair for pair in pairs if pair]
        if len(labelled) < len(pairs):
            return ReferenceScore(verdict, _short(score), scores)
        return ReferenceScore(verdict, _short(score), scores, labelled[0][0], tuple(pair[1] for pair in labelled))

    def row(case: str, result: CaseResult) -> ReferenceCase:
        if result.suspended:
            return ReferenceCase(result.hash, result.tags, result.suspended)
        replies = tuple(run.cases[case].fingerprint for run in runs)
        return ReferenceCase(
            result.hash, result.tags, "", replies, {c: cell(case, c, result) for c in sorted(result.scores)}
        )

    return Reference(
        format=FORMAT,
        seal="",
        promoted=now,
        accepted=accepted,
        removed=False,
        origin=chosen.origin,
        answered_by=chosen.answered_by,
        versions=chosen.versions,
        spend=chosen.spend,
        figures=chosen.figures,
        setup=chosen.setup,
        sent_prompts=chosen.sent_prompts,
        sent_hash=chosen.sent_hash,
        median=[column.id for column in columns].index(chosen.id),
        runs=columns,
        cases={case: row(case, chosen.cases[case]) for case in sorted(chosen.cases)},
    ).sealed()


def carried_over(reference: Reference, replay: Run, now: datetime, accepted: Acceptance) -> Reference:
    """Build a new reference from the current one's scores, with no live calls.

    This is for a suite whose cases or rules were only removed or loosened. `replay` is Lane A's run of that suite.
    """
    runs = [reference.run(index) for index in range(len(reference.runs))]
    kept = {rule.name for rule in replay.setup.rules if rule.type == "latency"}  # A replay cannot score latency.

    def today(case: str, result: CaseResult) -> CaseResult:
        past = runs[reference.median].cases.get(case, result)
        return replace(result, scores={c: s for c, s in past.scores.items() if c in result.scores or c in kept})

    cases = {case: today(case, result) for case, result in replay.cases.items()}
    chosen = replace(runs[reference.median], setup=replay.setup, figures=replay.figures, cases=cases)
    return _tabulate(chosen, runs, reference.runs, now, accepted)


def tombstone(reference: Reference, now: datetime, accepted: Acceptance) -> Reference:
    """Return an emptied reference that only records that its target was removed, and why."""
    setup = replace(reference.setup, rules=[], aggregates=[], prompts={})
    emptied = replace(reference, setup=setup, figures=[], sent_prompts={}, cases={})
    return replace(emptied, promoted=now, accepted=accepted, removed=True).sealed()
