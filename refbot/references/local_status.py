"""`refbot status` and `refbot history`: reads the References page from a local clone."""

from contextlib import closing
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.core.records.reference import Reference
from refbot.core.records.runs import TargetId
from refbot.core.records.status import Overview, Progress, PromotionRecord, ReferenceSummary, TargetStatus
from refbot.git.checkout import Checkout, find_default_branch
from refbot.git.repository import same_file
from refbot.references import trend
from refbot.references.page.health import build_overview
from refbot.references.past_promotions import Promotions, read_promotions
from refbot.references.run_history import RunHistory, find_latest_loss
from refbot.references.target_status import build_status, redact_status, summarize_reference
from refbot.report.messages import describe_finding
from refbot.store import references
from refbot.store import references as promotion_history
from refbot.store.ledger import LedgerState
from refbot.store.references import read_acceptances
from refbot.store.runs import LocalRuns
from refbot.suite.model import Target
from refbot.workspace import Workspace


class StatusReader(Struct, frozen=True):
    checkout: Checkout
    working_tree: BaseBranch
    default_branch: BaseBranch | None  # None if nothing is committed yet. Outside git, it is the working tree.
    local_runs: LocalRuns
    now: datetime

    def read(self, target: Target) -> TargetStatus:
        """Return the entry. It describes the bot's runs, unless there are only local ones."""
        merged, state = self.default_branch, self.working_tree.ledger.state(target.paths)
        enforced = merged.reference(target) if merged else None
        unmerged = self._unmerged(target, enforced)
        acceptances = read_acceptances(merged.tip, merged.paths_on_base(target.paths)) if merged else {}
        shared = RunHistory.from_ledger(target, enforced, self.working_tree.ledger, self.now)
        shared = replace(shared, acceptances=acceptances)
        local = replace(shared, stored=self.local_runs.read(target.paths, excerpts=False), for_bot=False)
        # Local runs count towards whatever comes after the checkout's own reference.
        next_local = replace(local, reference=unmerged, acceptances={}) if unmerged else local
        promotions = self._promotions(target, enforced, state)
        if state and (shared.stored or not local.stored):
            status = _bot_status(shared, promotions, state)
            points = [*status.trend, *trend.points(local.whole_runs, status.figure, "local")]
            progress = _local_progress(next_local)
            own = progress if progress and progress.qualifying_runs else None
            status = replace(status, trend=sorted(points, key=lambda point: point.at), local_candidate=own)
        else:
            status, progress = build_status(local, "local", promotions), _local_progress(next_local)
            if state and progress and state.standing.candidate:  # The bot has yet to make its first run.
                progress = replace(progress, expected=state.standing.candidate.expected)
                status = replace(status, scheduled_on=state.standing.scheduled_on)
            status = replace(status, retirements=target.still_uses(state.standing.retirements) if state else [])
            status = replace(status, candidate=progress, trouble=self._local_fall(local))
        return replace(
            status,
            suite_path=self.checkout.display_path(target.suite.path),
            unmerged=self._summarize_unmerged(target, unmerged) if unmerged else None,
        )

    def _local_fall(self, history: RunHistory) -> str:
        """Describe the losses of the latest local run, or return "". An edit that is being tried out is no fall."""
        target, reference, merged = history.target, history.reference, self.default_branch
        if reference is None or merged is None:
            return ""
        is_merged = all(same_file(self.checkout.files, merged.tip, path) for path in target.suite.files)
        lane = find_latest_loss(history) if is_merged or reference.setup.matches(target.setup) else None
        if lane is None:
            return ""
        cause = "The latest live run on this machine is worse than the reference."
        return " ".join([cause, *map(describe_finding, lane.decision.findings)])

    def _unmerged(self, target: Target, enforced: Reference | None) -> Reference | None:
        """Return the checkout's reference if it is newer than the default branch's."""
        own = self.working_tree.reference(target)
        if own is None or (enforced and own.seal == enforced.seal):
            return None
        start = self.default_branch.merge_base if self.default_branch else None
        is_behind = start is not None and same_file(self.checkout.files, start, target.paths.reference)
        return None if is_behind else own

    def _summarize_unmerged(self, target: Target, reference: Reference) -> ReferenceSummary:
        tip = self.working_tree.history()
        versions = promotion_history.promotions(tip, target.paths) if tip else ()
        committed = next((record for record, version in versions if version.seal == reference.seal), None)
        return replace(summarize_reference(reference, None, committed), state="UNMERGED")

    def _promotions(self, target: Target, enforced: Reference | None, state: LedgerState | None) -> Promotions:
        merged, git = self.default_branch, self.checkout.git
        if merged is None or git is None:
            return Promotions(None, [])
        found = read_promotions(merged.history(), merged.paths_on_base(target.paths), enforced)
        if not git.is_shallow:
            return found
        if state and enforced and state.reference == enforced.seal:
            return Promotions.stored_in(state.standing)
        # In a shallow clone, the oldest commit seems to have written every file.
        return found if found.retired else Promotions(None, [])


def _local_progress(history: RunHistory) -> Progress | None:
    progress = history.progress()
    return replace(progress, is_worse=True) if progress and find_latest_loss(history) else progress


def _bot_status(history: RunHistory, promotions: Promotions, state: LedgerState) -> TargetStatus:
    """Return the entry for the bot's runs. The bot's own view of its candidate holds, whatever the checkout edits."""
    seal = history.reference.seal if history.reference else ""
    status = replace(build_status(history, "bot", promotions, state.standing), links=state.links_for(seal))
    if state.reference != seal:  # No job has run since the reference was merged.
        return status
    return replace(status, candidate=state.standing.candidate, trouble=state.standing.trouble)


def read_status(workspace: Workspace, base: str = "", *, all_suites: bool = False) -> Overview:
    """Return the References page. The references are those of `base`, or else of the default branch.

    With `all_suites`, a suite that does not load is only reported, and the ledger's other targets are added.
    """
    git, working_tree, errors = workspace.checkout.git, workspace.base_branch(), workspace.suites.errors
    base = base or (find_default_branch(git) if git else "")
    merged = workspace.base_branch(base) if base or git is None else None
    reader = StatusReader(workspace.checkout, working_tree, merged, workspace.local_runs, workspace.clock())
    can_go_on = all_suites and bool(workspace.suites.targets)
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
    if git and git.is_shallow:
        workspace.console.log("This clone is shallow, so older promotions may be missing. Run `git fetch --unshallow`.")
    return [(target.setup.slot, references.records(tip, target.paths)) for target in workspace.targets()]


def read_current_status(workspace: Workspace, base: str, *, all_suites: bool) -> Overview:
    """Return the status from the files and the commit as they are now, for a process that outlives a commit."""
    checkout = workspace.checkout
    current = replace(checkout, commit=checkout.git.resolve("HEAD") if checkout.git else "")
    with closing(workspace.on_checkout(current)) as reopened:
        return read_status(reopened, base, all_suites=all_suites)
