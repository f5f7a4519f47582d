"""`refbot run` and `refbot merge`: make live runs, store them, and compare them with the reference."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.change.case_details import describe_case
from refbot.change.explanation import Explainer
from refbot.change.lane_b import Decide, against_reference, join_shards, representative_run, save_each_run, save_runs
from refbot.change.latest_results import LatestResults
from refbot.change.suite_changes import changes_since_reference
from refbot.change.suites import Selection
from refbot.core.errors import RefbotError
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run, Shard, ShardResult, TargetId
from refbot.replies.estimates import Estimate, estimate_cost
from refbot.report import formatting
from refbot.report.case_record import CaseDetail
from refbot.report.outcome import LaneResult, Outcome, SuiteChanges, TargetOutcome
from refbot.report.ranking import Ranking, rank
from refbot.store.references import read_acceptances
from refbot.suite.model import Target
from refbot.workspace import Workspace

Selected = Sequence[tuple[Target, Selection]]


class LiveResults(Struct, frozen=True):
    outcome: Outcome
    cases: list[CaseDetail]  # The cases that `--case` names, in full.
    runs: list[tuple[TargetId, list[Run]]]
    rankings: list[Ranking]  # One for each suite with several targets.


def select_cases(workspace: Workspace, base: BaseBranch, *, failing: bool) -> Selected:
    """Return each target with the cases to ask. With `failing`, a target on which nothing fails is left out."""
    if not failing:
        return [(target, workspace.selection) for target in workspace.targets()]
    selected = []
    for target in workspace.targets():
        latest = LatestResults(target, base, workspace.local_runs, workspace.evaluator)
        cases, title = latest.failing(workspace.selection.case_ids(target)), formatting.title(target.setup.slot)
        if cases is None:
            raise RefbotError(f"{title} has no results yet, so no case is known to fail. Run `refbot run` first.")
        if cases:
            selected.append((target, Selection(cases=cases)))
        else:
            workspace.console.log(f"No case of {title} fails in its latest results, so none is asked.")
    return selected


def run_live(workspace: Workspace, base: BaseBranch, selected: Selected, runs: int) -> LiveResults:
    """Make this many live runs of every selected target."""
    outcomes, details, runs_by_target = [], [], []
    by_suite: dict[tuple[str, str, frozenset[str]], dict[str, list[Run]]] = {}
    for target, selection in selected:
        slot, reference = target.setup.slot, base.reference(target)
        with replace(workspace.live_runner, selection=selection).runs(
            target, _against_reference(workspace, base, target, reference, runs), runs
        ) as live:
            made = save_each_run(target, live, workspace.local_runs, workspace.clock())
        outcomes.append(_live_outcome(target, reference, representative_run(made), workspace.explainer(base)))
        details += _describe_named_cases(workspace, target, made, reference)
        finished = [lane.run for lane in made]
        runs_by_target.append((slot, finished))
        # Targets can be ranked only on the same cases, and `--failing` may give each its own.
        by_suite.setdefault((target.suite.path, slot.suite, frozenset(finished[0].cases)), {})[slot.target] = finished
    rankings = [rank(suite, entries) for (_, suite, _), entries in by_suite.items() if len(entries) > 1]
    return LiveResults(Outcome(outcomes, workspace.clock()), details, runs_by_target, rankings)


def _describe_named_cases(
    workspace: Workspace, target: Target, made: Sequence[LaneResult], reference: Reference | None
) -> list[CaseDetail]:
    named = [target.suite.cases[case] for case in dict.fromkeys(workspace.selection.cases) if case in made[0].run.cases]
    details = [describe_case(target, case, made, reference, "this run") for case in named]
    return [detail.redacted() for detail in details] if workspace.redaction.applies_to(target) else details


def merge_shards(workspace: Workspace, base: BaseBranch, shards: Mapping[str, ShardResult]) -> Outcome:
    """Join the shards' files into whole runs. Every target's files are checked before any run is stored."""
    joined = [(target, join_shards(target, shards, workspace.checkout.commit)) for target in workspace.targets()]
    outcomes = []
    for target, prepaid in joined:
        reference = base.reference(target)
        with workspace.live_runner.merged_runs(
            target, _against_reference(workspace, base, target, reference, len(prepaid)), prepaid
        ) as made:
            shown = save_runs(target, made, workspace.local_runs, workspace.clock())
        outcomes.append(_live_outcome(target, reference, shown, workspace.explainer(base)))
    return Outcome(outcomes, workspace.clock())


def run_one_shard(workspace: Workspace, shard: Shard, runs: int, folder: Path) -> list[Path]:
    """Ask one shard's cases of every selected target, and return the files that hold the replies."""
    commit = workspace.checkout.commit
    return [workspace.live_runner.run_shard(target, shard, runs, commit, folder) for target in workspace.targets()]


def estimate_runs(workspace: Workspace, selected: Selected, shard: Shard | None, runs: int) -> list[Estimate]:
    """Estimate what the runs would cost, without making a call."""
    estimates = []
    for target, selection in selected:
        active = target.suite.active(selection.case_ids(target))
        cases = [case for case in active if shard is None or shard.holds(case.id)]
        estimates.append(estimate_cost(target, cases, runs, workspace.recordings, workspace.providers))
    return estimates


def _against_reference(
    workspace: Workspace, base: BaseBranch, target: Target, reference: Reference | None, runs: int
) -> Decide:
    return against_reference(
        target,
        reference,
        stored_scores_advise=bool(base.drift(target.paths, reference)),
        acceptances=list(read_acceptances(workspace.checkout.files, target.paths).values()),
        repeats_faults=runs == 1,
    )


def _live_outcome(target: Target, reference: Reference | None, lane: LaneResult, explainer: Explainer) -> TargetOutcome:
    drift = explainer.base.drift(target.paths, reference)
    changes = changes_since_reference(reference, lane.run) if reference else SuiteChanges()
    outcome = TargetOutcome(target.paths, lane.decision, reference, drift, live=lane, suite_changes=changes)
    return explainer.explain(target, outcome, lane.run)
