"""Which runs may become a reference, and whether a reference file came from a promotion."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run, RunConfig, same_case
from refbot.wording import code_span, format_names, format_score_pair, pluralize

MIN_RUNS = 3
# More runs than this add little to the measure of noise, and each widens every line of the reference.
ENOUGH_RUNS = 10


@dataclass(frozen=True)
class Candidate:
    """Today's system, and the runs that speak for it."""

    qualifying: list[Run]  # oldest first
    failed: list[Run]  # they do not count, but leaving them out would flatter the measure of noise
    passed_over: list[tuple[Run, str]]  # with the reason; the failed ones too
    needed: int

    @property
    def ready(self) -> bool:
        return len(self.qualifying) >= self.needed


def failure_reason(run: Run) -> str:
    """Why a run did not succeed."""
    if run.judged_nothing:
        return "it had no case to judge"
    if errors := run.errors:
        first = min(errors)
        return (
            f"{pluralize(len(errors), 'case')} could not be judged, "
            f"such as {code_span(first)}: {code_span(errors[first].error, 300)}"
        )
    for breach in run.breaches:
        if breach.too_many:
            return f"it broke the contract {code_span(breach.contract)} on {format_names(breach.cases, 3)}"
    for figure in run.figures:
        if figure.under_floor:
            check = next((a.of for a in run.setup.aggregates if figure.name.startswith(a.name)), "")
            failing = [case for case, result in run.cases.items() if check in (result.notes or {})]
            culprits = f", as {code_span(check)} failed on {format_names(sorted(failing), 3)}" if failing else ""
            value, floor = format_score_pair(figure.value, figure.threshold)
            return f"{code_span(figure.name)} was {value}, under its floor of {floor}{culprits}"
    return ""


def _mismatch(run: Run, setup: RunConfig) -> str:
    if run.setup.slot.tenant != setup.slot.tenant:
        return f"it belongs to the tenant {code_span(run.setup.slot.tenant)}"
    if run.setup.slot != setup.slot:
        return f"it belongs to {code_span(run.setup.slot)}"
    if not run.live:
        return "it is a replay"
    if run.narrowed:
        return "it covered only some cases"
    if run.setup.key.contract_hash != setup.key.contract_hash:
        return "it was scored by other rules than today's"
    if run.setup.baseline_key != setup.baseline_key:
        return "it used another model or other settings than today's"
    if run.setup.corpus_hash != setup.corpus_hash:
        return "it used other prompts or cases than today's"
    return ""


def select_qualifying_runs(
    runs: Sequence[Run],
    setup: RunConfig,
    min_runs: int,
    window_days: int,
    now: datetime,
    *,
    for_bot: bool,
    since: datetime | None = None,
    sent_hash: str | None = None,
) -> Candidate:
    """`since` is when the provider drifted, and `sent_hash` the prompts that an application sends today."""

    def foreign(run: Run) -> str:
        if mismatch := _mismatch(run, setup):
            return mismatch
        if run.origin.at < now - timedelta(days=window_days):
            return f"it is older than {pluralize(window_days, 'day')}"
        if since and run.origin.at < since:
            return "it was made before the provider drifted"
        if for_bot and not (run.origin.ci and run.origin.clean):
            return "it was not made from a clean commit of the default branch; an earlier step changed files"
        if run.status == "non-reproducible":
            return failure_reason(run)
        return "the application sent other prompts than today's" if sent_hash not in (None, run.sent_hash) else ""

    ordered = sorted(runs, key=lambda run: (run.origin.at, run.id))
    reasons = {run.id: foreign(run) for run in ordered}
    own = [run for run in ordered if not reasons[run.id]]
    for run in own:
        if run.answered_by != own[-1].answered_by:
            reasons[run.id] = (
                f"{format_names(run.answered_by)} answered, and now {format_names(own[-1].answered_by)} does"
            )
        elif run.sent_hash != own[-1].sent_hash:
            reasons[run.id] = "the application sent other prompts than in the latest run"
    own = [run for run in own if not reasons[run.id]]
    failed = [run for run in own if run.status == "failed"]
    reasons |= {run.id: failure_reason(run) for run in failed}
    qualifying = [run for run in own if run.status == "succeeded"][-max(min_runs, ENOUGH_RUNS) :]
    passed_over = [(run, reasons[run.id]) for run in ordered if reasons[run.id]]
    return Candidate(qualifying, failed[-ENOUGH_RUNS:], passed_over, min_runs if for_bot else MIN_RUNS)


def promotion_error(reference: Reference, replay: Run | None) -> str:
    """Why this is no valid promotion of what `replay` ran, if it is not. With no replay, the target is gone."""
    if not reference.intact:
        return "it was edited by hand"
    if replay is None:
        return "" if reference.removed and reference.accepted else "no suite has its target"
    if reference.removed:
        return "it marks the target as removed, but the suite still has it"
    if mismatch := _mismatch(reference.run(reference.median), replay.setup):
        return mismatch
    if _rules(reference.setup) != _rules(replay.setup) or reference.setup.system_hash != replay.setup.system_hash:
        return "its rules are not today's"
    if reference.qualifying < MIN_RUNS:
        return f"it rests on fewer than {MIN_RUNS} runs"
    if different := unlike_replay(reference, replay):
        return f"the recordings do not replay to it, at {format_names(different, 3)}"
    return ""


def _rules(setup: RunConfig) -> tuple[dict[str, object], dict[str, object]]:
    """Without the definitions, in which a secret may have been masked; their hashes stand for them."""
    return {r.name: replace(r, definition={}) for r in setup.rules}, {a.name: a for a in setup.aggregates}


def unlike_replay(reference: Reference, replay: Run) -> list[str]:
    """The cases on which the replay is not exactly the reference's median run."""
    live_only = {rule.name for rule in reference.setup.rules if rule.type == "latency"}

    def same(case: str) -> bool:
        row, result = reference.cases.get(case), replay.cases.get(case)
        if row is None or result is None or result.error:
            return False
        held = row.result(reference.median)
        scores = {name: score for name, score in held.scores.items() if name not in live_only}
        stated = all(cell.score == held.scores[name] for name, cell in row.checks.items())
        found = (result.tags, bool(result.suspended), result.fingerprint, result.scores)
        stated = stated and same_case(held.hash, result.hash)
        return stated and found == (held.tags, bool(held.suspended), held.fingerprint, scores)

    return [case for case in sorted(reference.cases.keys() | replay.cases.keys()) if not same(case)]
