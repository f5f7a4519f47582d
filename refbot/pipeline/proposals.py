"""Builds a new reference, and judges it against the one that it would replace."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from refbot.core.errors import UsageError
from refbot.core.files import Changes
from refbot.core.gate.decision import decide_removal
from refbot.core.outcome import ChangeSummary, LaneResult, Proposal, TargetOutcome
from refbot.core.promotion.build import build_reference, carried_over, tombstone
from refbot.core.promotion.candidate import Candidate
from refbot.core.promotion.validity import find_promotion_error
from refbot.core.records.acceptances import AcceptedLosses, join_reasons
from refbot.core.records.reference import FORMAT, Acceptance, Reference
from refbot.core.records.runs import Run
from refbot.core.secrets import Secrets
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.change_analysis import program_edited
from refbot.pipeline.explanation import Explainer
from refbot.pipeline.lane_a import ci_lookup, decide_on_change, looks_beyond_merge_base, replay_merge_base
from refbot.pipeline.run_history import RunHistory
from refbot.project.console import Clock
from refbot.project.selection import Selection
from refbot.project.spending import Spending
from refbot.report import formatting
from refbot.report.messages import describe_finding
from refbot.report.reasons import describe_failure, describe_invalid_promotion, describe_passed_over
from refbot.runner.evaluate import Evaluation, Evaluator
from refbot.runner.replies import RecordMissing, ReplayOnly, Replies
from refbot.store import references
from refbot.store.acceptances import read_acceptances
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target
from refbot.wording import code_span, pluralize

MAX_REASONS = 15


@dataclass(frozen=True)
class Proposer:
    base: BaseBranch
    evaluator: Evaluator
    spending: Spending
    explainer: Explainer
    secrets: Secrets
    clock: Clock

    def from_runs(self, history: RunHistory, candidate: Candidate, accepted: Acceptance | None) -> Proposal:
        """Propose the candidate's median run as the new reference.

        The run is replayed as Lane A will replay it on the promotion, and any second looks that it lacks are made.
        """
        target = history.target
        new = build_reference(candidate.qualifying, candidate.failed, self.clock(), accepted, target.setup.gate)
        run_id = new.runs[new.median].id
        recorded = history.stored[run_id].recordings()
        replies: Replies = ReplayOnly(recorded, share=False)
        replay = self.evaluator.evaluate(target, replies, history.reference)
        proposal = self._judge(target, new, replay, replies)
        lacks_looks = proposal.outcome.decision.blocking_kinds & {"outdated"} or (
            replay.comparison and replay.comparison.undecided
        )
        if lacks_looks and not replay.run.errors:
            with self.spending.live_calls(target, "promote", run_id) as calls:
                replies = RecordMissing(recorded, calls.caller(), share=False)
                replay = self.evaluator.evaluate(target, replies, history.reference)
                proposal = self._judge(target, new, replay, replies)
        _require_promotable(proposal, replay.run)
        return replace(proposal, candidate=candidate, outcome=replace(proposal.outcome, drift=history.drift))

    def without_new_runs(self, target: Target, accepted: Acceptance) -> Proposal | None:
        """Propose a new reference from the present one's scores, with no live calls.

        This works only if the change just removed, suspended or loosened cases or checks. Otherwise return None.
        """
        old = self.base.reference(target.paths)
        if old is None or not old.intact or old.setup.system_hash != target.setup.system_hash:
            return None
        replies = ReplayOnly(
            RecordingStore(self.base.head.files).load(target.paths), ci_lookup(self.base.ci_recordings)
        )
        replay = self.evaluator.evaluate(target, replies, old)
        edits = replay.comparison.edits if replay.comparison else []
        needs_runs = any(e.subject in ("case", "check") and e.what in ("new", "edited", "redefined") for e in edits)
        if needs_runs or replay.run.status != "succeeded":
            return None
        proposal = self._judge(target, carried_over(old, replay.run, self.clock(), accepted), replay, replies)
        return proposal if proposal.losses and not find_promotion_error(proposal.reference, replay.run) else None

    def for_removed(self, removed: Iterable[TargetOutcome], accepted: Acceptance) -> list[Proposal]:
        """Propose, for each removed target, a reference file that only records why it was removed."""
        proposals = []
        for outcome in removed:
            if outcome.reference and not outcome.change.accepted:
                marker = references.without_secrets(tombstone(outcome.reference, self.clock(), accepted), self.secrets)
                decision = decide_removal(outcome.paths.slot, accepted=True)
                change = replace(outcome.change, promoted=marker)
                proposals.append(Proposal(marker, [], replace(outcome, decision=decision, change=change)))
        return proposals

    def _judge(self, target: Target, new: Reference, replay: Evaluation, replies: Replies) -> Proposal:
        """Decide on the new reference as Lane A will. It takes in the waiting acceptances, if they cover it."""
        old, waiting = self.base.reference(target.paths), read_acceptances(self.base.head.files, target.paths)
        open_replies = partial(ReplayOnly, lookup=ci_lookup(self.base.ci_recordings))
        committed = RecordingStore(self.base.head.files).load(target.paths, salvage=True)
        before, replies_before = replay_merge_base(
            target, self.base, old, self.evaluator, Selection(), open_replies, committed
        )
        change = ChangeSummary(edits_program=program_edited(self.base, target), promoted=new, acceptances=waiting)
        decision = decide_on_change(target, old, change, replay, before)
        if waiting and (new.accepted or all(loss.effect == "accepted" for loss in decision.losses)):
            given = [AcceptedLosses(FORMAT, new.accepted.reason, new.accepted.by)] if new.accepted else []
            new = msgspec.structs.replace(new, accepted=join_reasons([*waiting.values(), *given]))
        new = references.without_secrets(new, self.secrets)
        lane = LaneResult(replay.run, replay.comparison, decision)
        outcome = TargetOutcome(target.paths, decision, old, recorded=lane, change=ChangeSummary(promoted=new))
        # The gate may have asked the base branch's system again. Lane A needs those looks on the promotion too.
        used = replies.used
        requests = {one.request for one in used}
        base_looks = [
            one for one in looks_beyond_merge_base(self.base, target, replies_before) if one.request not in requests
        ]
        explained = self.explainer.explain(target, outcome, replay.run)
        return Proposal(new, [*base_looks, *used], explained, acceptance_files=list(waiting))


def _require_promotable(proposal: Proposal, replay: Run) -> None:
    """Raise an error if Lane A would block the promotion for something that no reason can accept."""
    obstacles = [describe_finding(finding) for finding in proposal.outcome.decision.blocking if not finding.is_loss]
    error = find_promotion_error(proposal.reference, replay)
    if error:
        cause = describe_failure(replay) or describe_invalid_promotion(error)
        obstacles = [f"Its median run no longer replays as it ran: {cause}. Make new runs."]
    if obstacles:
        raise UsageError(f"{formatting.title(replay.setup.slot)} cannot be promoted. {' '.join(obstacles)}")


def proposal_changes(*proposals: Proposal) -> Changes:
    """Return the changes to the reference and recordings files that carry out these proposals."""
    changes: dict[str, bytes | None] = {}
    for proposal in proposals:
        paths, reference = proposal.outcome.paths, proposal.reference
        changes |= RecordingStore.changes(paths, None if reference.removed else proposal.recordings)
        changes[paths.reference] = references.encode(reference)
        changes |= dict.fromkeys(proposal.acceptance_files)
    return changes


def describe_too_few_runs(target: Target, candidate: Candidate) -> str:
    """Return the message for a candidate that is not ready, with the reason for each run that did not count."""
    first = (
        f"{formatting.title(target.setup.slot)} cannot be promoted: "
        f"it has {pluralize(len(candidate.qualifying), 'qualifying run')} "
        f"and needs {candidate.needed}. Run `refbot run --runs {candidate.runs_lacking}`."
    )
    reasons = (f"- {code_span(run.id)}: {why}." for run, why in describe_passed_over(candidate)[-MAX_REASONS:])
    return "\n".join([first, *reasons])
