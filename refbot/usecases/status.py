"""`refbot status` and `refbot history`: what git and the ledger say about each target's references."""

from contextlib import closing

from msgspec.structs import replace

from refbot.core.records.runs import TargetId
from refbot.core.records.status import Overview, PromotionRecord
from refbot.pipeline.local_status import StatusReader
from refbot.pipeline.target_status import redact_status
from refbot.project.default_branch import find_default_branch
from refbot.report.overview import build_overview
from refbot.store import history
from refbot.workspace import Workspace


def read_status(workspace: Workspace, base: str = "", *, all_suites: bool = False) -> Overview:
    """Return the References page. The references are those of `base`, or else of the default branch.

    With `all_suites`, a further suite that does not load is only reported, and the ledger's other targets are added.
    """
    git, working_tree, errors = workspace.checkout.git, workspace.base_branch(), workspace.suites.errors
    base = base or (find_default_branch(git) if git else "")
    merged = workspace.base_branch(base) if base or git is None else None
    reader = StatusReader(workspace.checkout, working_tree, merged, workspace.local_runs, workspace.clock())
    can_go_on = all_suites and workspace.patterns[0] not in errors
    targets = workspace.selection.targets(workspace.suites) if can_go_on else workspace.targets()
    states, statuses, redaction = working_tree.ledger.states(), [], workspace.redaction
    for target in targets:
        state, status = states.pop(target.paths, None), reader.read(target)
        must_redact = redaction.applies_to(target) or (redaction.published and state and state.redacted)
        statuses.append(redact_status(status) if must_redact else status)
    if all_suites:
        others = [one.status for paths, one in states.items() if workspace.selection.target in ("", paths.slot.target)]
        statuses += map(redact_status, others) if redaction.always else others
    overview = build_overview(statuses, workspace.clock(), [str(error) for error in errors.values()])
    lacks_ledger = working_tree.ledger.files is None and base.startswith("origin/")
    return replace(overview, base=base, lacks_ledger=lacks_ledger)


def list_promotions(workspace: Workspace) -> list[tuple[TargetId, list[PromotionRecord]]]:
    """Return every committed promotion of each target, newest first."""
    tip, git = workspace.base_branch().history(), workspace.checkout.git
    if git and git.try_run("rev-parse", "--is-shallow-repository") == "true":
        workspace.console.log("This clone is shallow, so older promotions may be missing. Run `git fetch --unshallow`.")
    return [(target.setup.slot, history.records(tip, target.paths)) for target in workspace.targets()]


def read_current_status(workspace: Workspace, base: str, *, all_suites: bool) -> Overview:
    """Return the status from the files and the commit as they are now, for a process that outlives a commit."""
    checkout = workspace.checkout
    current = replace(checkout, commit=checkout.git.resolve("HEAD") if checkout.git else "")
    with closing(workspace.on_checkout(current)) as reopened:
        return read_status(reopened, base, all_suites=all_suites)
