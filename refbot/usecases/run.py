"""`refbot run` and `refbot merge`: make live runs, store them, and compare them with the reference."""

from collections.abc import Mapping
from pathlib import Path

from refbot.core.outcome import Outcome, TargetOutcome
from refbot.core.records.reference import Reference
from refbot.core.records.shards import Shard, ShardResult
from refbot.core.suite_changes import SuiteChanges
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.cost_estimate import Estimate, estimate_cost
from refbot.pipeline.explanation import Explainer
from refbot.pipeline.live_runs import decide_on_scores, join_shards, save_runs
from refbot.pipeline.suite_changes import changes_since_reference
from refbot.runner.evaluate import Evaluation
from refbot.store.acceptances import read_acceptances
from refbot.suite.model import Target
from refbot.workspace import Workspace


def run_live(workspace: Workspace, base: BaseBranch, runs: int) -> Outcome:
    """Make this many live runs of every selected target."""
    outcomes = []
    for target in workspace.targets():
        reference = base.reference(target)
        with workspace.live_runner.runs(target, reference, runs) as made:
            shown = save_runs(target, made, workspace.local_runs, workspace.clock())
        outcomes.append(_live_outcome(target, reference, shown, workspace.explainer(base)))
    return Outcome(outcomes, workspace.clock())


def merge_shards(workspace: Workspace, base: BaseBranch, shards: Mapping[str, ShardResult]) -> Outcome:
    """Join the shards' files into whole runs. Every target's files are checked before any run is stored."""
    joined = [(target, join_shards(target, shards, workspace.checkout.commit)) for target in workspace.targets()]
    outcomes = []
    for target, prepaid in joined:
        reference = base.reference(target)
        with workspace.live_runner.merged_runs(target, reference, prepaid) as made:
            shown = save_runs(target, made, workspace.local_runs, workspace.clock())
        outcomes.append(_live_outcome(target, reference, shown, workspace.explainer(base)))
    return Outcome(outcomes, workspace.clock())


def run_one_shard(workspace: Workspace, shard: Shard, runs: int, folder: Path) -> list[Path]:
    """Ask one shard's cases of every selected target, and return the files that hold the replies."""
    commit = workspace.checkout.commit
    return [workspace.live_runner.run_shard(target, shard, runs, commit, folder) for target in workspace.targets()]


def estimate_runs(workspace: Workspace, shard: Shard | None, runs: int) -> list[Estimate]:
    """Estimate what the runs would cost, without making a call."""
    estimates = []
    for target in workspace.targets():
        selected = target.suite.active(workspace.selection.case_ids(target))
        cases = [case for case in selected if shard is None or shard.holds(case.id)]
        estimates.append(estimate_cost(target, cases, runs, workspace.recordings, workspace.providers))
    return estimates


def _live_outcome(
    target: Target, reference: Reference | None, shown: Evaluation, explainer: Explainer
) -> TargetOutcome:
    drift = explainer.base.drift(target.paths, reference)
    accepted = read_acceptances(explainer.checkout.files, target.paths).values()
    lane = decide_on_scores(shown, stale=bool(drift), acceptances=accepted)
    changes = changes_since_reference(reference, shown) if reference else SuiteChanges()
    outcome = TargetOutcome(target.paths, lane.decision, reference, drift, live=lane, suite_changes=changes)
    return explainer.explain(target, outcome, lane.run)
