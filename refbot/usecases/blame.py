"""`refbot blame`: finds which hunks of a change broke and fixed which cases, and offers a patch."""

from msgspec.structs import replace

from refbot.core.outcome import Outcome
from refbot.pipeline.base_branch import BaseBranch, ci_lookup
from refbot.pipeline.blame import Blamer
from refbot.pipeline.lane_a import check_target
from refbot.pipeline.variants import Variants
from refbot.project.console import ConsoleProgress
from refbot.project.selection import Selection
from refbot.runner.replies import ReplyStore
from refbot.workspace import Workspace


def blame(workspace: Workspace, base: BaseBranch) -> Outcome:
    """Blame the change on each selected target. Missing replies are asked for, and kept outside git for next time."""
    outcomes = []
    for target in workspace.targets():
        saved = workspace.local_runs.read_blame_replies(target.paths, workspace.clock())
        from_ci = ci_lookup(base.ci_recordings)
        with workspace.spending.live_calls(target, "blame") as calls:
            store = ReplyStore(from_ci, calls.caller(), dict(saved))
            progress = ConsoleProgress(workspace.console, "Asking", workspace.spending.limit(target))
            checked = check_target(target, base, workspace.evaluator, Selection(), store, progress=progress)
            asked_before, found = calls.limit.calls, None
            variants, trade = Variants(target, base), checked.outcome.decision.trade
            if variants.hunks and trade and not checked.now.run.errors:
                found = Blamer(checked, base, workspace.evaluator, variants, store).blame()
                found = replace(found, calls=calls.limit.calls - asked_before)
            if new := {asked: one for asked, one in store.new.items() if asked not in saved}:
                workspace.local_runs.save_blame_replies(target.paths, new)
        outcome = replace(checked.outcome, blame=found, job_spend=(calls.limit.calls, calls.limit.cost()))
        outcomes.append(workspace.explainer(base).explain_checked(checked, outcome))
    return Outcome(outcomes, workspace.clock())
