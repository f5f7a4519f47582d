"""`refbot status` and `refbot history`: what git and the ledger say about each target's references."""

import dataclasses
from contextlib import closing

from refbot.core.records.runs import TargetId
from refbot.core.records.status import Overview, PromotionRecord
from refbot.pipeline.run_history import RunHistory
from refbot.report.overview import build_overview
from refbot.store import history
from refbot.workspace import Workspace


def read_status(workspace: Workspace) -> Overview:
    """Return each target's reference, candidate and retired references."""
    base, statuses = workspace.base_branch(), []
    for target in workspace.targets():
        reference, state = base.reference(target), base.ledger.state(target.paths)
        seal = reference.seal if reference else ""
        regression = state.standing.trouble if state and state.reference == seal else ""
        runs = RunHistory.with_local_runs(target, reference, base.ledger, workspace.local_runs, workspace.clock())
        statuses.append(runs.status(history.retired(base.history(), target.paths, reference), regression))
    return build_overview(statuses, workspace.clock())


def list_promotions(workspace: Workspace) -> list[tuple[TargetId, list[PromotionRecord]]]:
    """Return every committed promotion of each target, newest first."""
    tip, git = workspace.base_branch().history(), workspace.checkout.git
    if git and git.try_run("rev-parse", "--is-shallow-repository") == "true":
        workspace.console.log("This clone is shallow, so older promotions may be missing. Run `git fetch --unshallow`.")
    return [(target.setup.slot, history.retired(tip, target.paths, None)) for target in workspace.targets()]


def read_current_status(workspace: Workspace) -> Overview:
    """Return the status from the files and the commit as they are now, for a process that outlives a commit."""
    checkout = workspace.checkout
    current = dataclasses.replace(checkout, commit=checkout.git.resolve("HEAD") if checkout.git else "")
    with closing(workspace.on_checkout(current)) as reopened:
        return read_status(reopened)
