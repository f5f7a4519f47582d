"""Builds a new reference, and judges it against the one that it would replace."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from refbot.core.errors import UsageError
from refbot.core.files import Changes
from refbot.core.gate.decision import GateInput, decide, decide_removal
from refbot.core.outcome import ChangeSummary, LaneResult, Proposal, TargetOutcome
from refbot.core.promotion.build import build_reference, carried_over, tombstone
from refbot.core.promotion.candidate import Candidate
from refbot.core.promotion.validity import find_promotion_error
from refbot.core.records.reference import Acceptance, Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run
from refbot.core.secrets import Secrets
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.change_analysis import program_edited
from refbot.pipeline.explanation import Explainer
from refbot.pipeline.lane_a import pre_change_state, replay_merge_base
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
        new = build_reference(candidate.qualifying, candidate.failed, self.clock(), accepted)
        run_id = new.runs[new.median].id
        recorded = history.stored[run_id].recordings()
        replies: Replies = ReplayOnly(recorded, share=False)
        replay = self.evaluator.evaluate(target, replies, history.reference)
        if replay.comparison and replay.comparison.undecided and not replay.run.errors:
            with self.spending.live_calls(target, "promote", run_id) as calls:
                replies = RecordMissing(recorded, calls.caller(), share=False)
                replay = self.evaluator.evaluate(target, replies, history.reference)
        proposal = self._judge(target, new, replay, replies.used)
        _require_promotable(proposal, replay.run)
        return replace(proposal, candidate=candidate, outcome=replace(proposal.outcome, drift=history.drift))

    def without_new_runs(self, target: Target, accepted: Acceptance) -> Proposal | None:
        """Propose a new reference from the present one's scores, with no live calls.

        This works only if the change just removed, suspended or loosened cases or checks. Otherwise return None.
        """
        old = self.base.reference(target.paths)
        if old is None or not old.intact or old.setup.system_hash != target.setup.system_hash:
            return None
        replies = ReplayOnly(RecordingStore(self.base.head.files).load(target.paths))
        replay = self.evaluator.evaluate(target, replies, old)
        edits = replay.comparison.edits if replay.comparison else []
        needs_runs = any(e.subject in ("case", "check") and e.what in ("new", "edited", "redefined") for e in edits)
        if needs_runs or replay.run.status != "succeeded":
            return None
        proposal = self._judge(target, carried_over(old, replay.run, self.clock(), accepted), replay, replies.used)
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

    def _judge(self, target: Target, new: Reference, replay: Evaluation, used: list[Recording]) -> Proposal:
        old = self.base.reference(target.paths)
        before = replay_merge_base(target, self.base, old, self.evaluator, Selection())
        state = pre_change_state(before, old, edits_program=program_edited(self.base, target))
        decision = decide(GateInput(replay.run, replay.comparison, state, accepted=bool(new.accepted)))
        new = references.without_secrets(new, self.secrets)
        lane = LaneResult(replay.run, replay.comparison, decision)
        outcome = TargetOutcome(target.paths, decision, old, recorded=lane, change=ChangeSummary(promoted=new))
        return Proposal(new, used, self.explainer.explain(target, outcome, replay.run))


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
