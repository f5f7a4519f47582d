"""`refbot report`: Lane A now, beside the latest stored live run of the same system."""

from msgspec.structs import replace

from refbot.core.outcome import LaneResult, Outcome, Skipped
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.lane_a import check_target
from refbot.pipeline.live_runs import judge_stored_run
from refbot.pipeline.removed_targets import find_removed_targets
from refbot.pipeline.run_history import RunHistory
from refbot.runner.evaluate import Evaluator
from refbot.runner.replies import replay
from refbot.workspace import Workspace


def report(workspace: Workspace, base: BaseBranch) -> Outcome:
    """Run Lane A on every selected target, and add its latest live run. No model is called."""
    targets = workspace.targets()
    outcomes = find_removed_targets(base, workspace.checkout.git)
    for target in targets:
        checked = check_target(target, base, workspace.evaluator, workspace.selection)
        reference = checked.outcome.reference
        history = RunHistory.with_local_runs(target, reference, base.ledger, workspace.local_runs, workspace.clock())
        live = _latest_live_run(history, workspace.evaluator, stale=bool(checked.outcome.drift))
        outcomes.append(workspace.explainer(base).explain_checked(checked, checked.outcome.with_live(live)))
    return Outcome(outcomes, workspace.clock())


def _latest_live_run(history: RunHistory, evaluator: Evaluator, *, stale: bool) -> LaneResult | Skipped:
    for run in reversed(history.runs):
        if run.setup.matches(history.target.setup) and not run.narrowed:
            lane = judge_stored_run(history.target, history.reference, run, stored_scores_advise=stale)
            return _with_replies(lane, history, evaluator)
    return Skipped("no live run is stored")


def _with_replies(lane: LaneResult, history: RunHistory, evaluator: Evaluator) -> LaneResult:
    """Return a stored run's result with its whole replies, which come from replaying it."""
    run = lane.run
    replies = replay(history.stored[run.id].recordings())
    replayed = evaluator.evaluate(history.target, replies)
    same = {c: one for c, one in replayed.run.cases.items() if one.fingerprint == run.cases[c].fingerprint}
    texts = {case: replace(run.cases[case], input=one.input, reply=one.reply) for case, one in same.items()}
    samples = {case: kept for case, kept in replayed.samples.items() if case in same}
    return replace(lane, run=replace(run, cases=run.cases | texts), samples=samples)
