"""`refbot check`: replays the recordings, and lets the gate decide."""

from refbot.core.outcome import Outcome
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.lane_a import check_target
from refbot.pipeline.removed_targets import find_removed_targets
from refbot.workspace import Workspace


def check(workspace: Workspace, base: BaseBranch) -> Outcome:
    """Run Lane A on every selected target. No model is called."""
    targets = workspace.targets()
    outcomes = find_removed_targets(base, workspace.checkout.git)
    for target in targets:
        checked = check_target(target, base, workspace.evaluator, workspace.selection)
        outcomes.append(workspace.explainer(base).explain_checked(checked, checked.outcome))
    return Outcome(outcomes, workspace.clock())
