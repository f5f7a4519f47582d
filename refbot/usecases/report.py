"""`refbot report`: Lane A now, beside the latest stored live run of the same system."""

from refbot.core.outcome import LaneResult, Outcome, Skipped
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.lane_a import check_target
from refbot.pipeline.live_runs import decide_on_scores
from refbot.pipeline.removed_targets import find_removed_targets
from refbot.pipeline.run_history import RunHistory
from refbot.runner.evaluate import compare_stored_run
from refbot.workspace import Workspace


def report(workspace: Workspace, base: BaseBranch) -> Outcome:
    """Run Lane A on every selected target, and add its latest live run. No model is called."""
    targets = workspace.targets()
    outcomes = find_removed_targets(base, workspace.checkout.git)
    for target in targets:
        checked = check_target(target, base, workspace.evaluator, workspace.selection)
        reference = checked.outcome.reference
        history = RunHistory.with_local_runs(target, reference, base.ledger, workspace.local_runs, workspace.clock())
        live = _latest_live_run(history, stale=bool(checked.outcome.drift))
        outcomes.append(workspace.explainer(base).explain_checked(checked, checked.outcome.with_live(live)))
    return Outcome(outcomes, workspace.clock())


def _latest_live_run(history: RunHistory, *, stale: bool) -> LaneResult | Skipped:
    for run in reversed(history.runs):
        if run.setup.matches(history.target.setup) and not run.narrowed:
            return decide_on_scores(compare_stored_run(history.target, history.reference, run), stale=stale)
    return Skipped("no live run is stored")
