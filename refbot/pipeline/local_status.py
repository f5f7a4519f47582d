"""Reads a target's entry on the References page from a local clone, and keeps local work apart from the bot's."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.reference import Reference
from refbot.core.records.status import ReferenceSummary, TargetStatus
from refbot.git.repository import same_file
from refbot.pipeline import trend
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.latest_loss import find_latest_loss
from refbot.pipeline.past_promotions import Promotions, read_promotions
from refbot.pipeline.run_history import RunHistory
from refbot.pipeline.target_status import build_status, summarize_reference
from refbot.project.checkout import Checkout
from refbot.report.messages import describe_finding
from refbot.store import history as promotion_history
from refbot.store.acceptances import read_acceptances
from refbot.store.ledger import LedgerState
from refbot.store.runs import LocalRuns
from refbot.suite.model import Target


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
            progress = next_local.progress()
            own = progress if progress and progress.qualifying_runs else None
            status = replace(status, trend=sorted(points, key=lambda point: point.at), local_candidate=own)
        else:
            status = build_status(local, "local", promotions)
            status = replace(status, candidate=next_local.progress(), trouble=self._local_fall(local))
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
        if git.try_run("rev-parse", "--is-shallow-repository") != "true":
            return found
        if state and enforced and state.reference == enforced.seal:
            return Promotions.stored_in(state.standing)
        # In a shallow clone, the oldest commit seems to have written every file.
        return found if found.retired else Promotions(None, [])


def _bot_status(history: RunHistory, promotions: Promotions, state: LedgerState) -> TargetStatus:
    """Return the entry for the bot's runs. The bot's own view of its candidate holds, whatever the checkout edits."""
    seal = history.reference.seal if history.reference else ""
    status = replace(build_status(history, "bot", promotions, state.standing), links=state.links_for(seal))
    if state.reference != seal:  # No job has run since the reference was merged.
        return status
    return replace(status, candidate=state.standing.candidate, trouble=state.standing.trouble)
