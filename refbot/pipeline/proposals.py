"""Builds a new reference, and judges it against the one that it would replace."""

from collections.abc import Iterable
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refbot.core.errors import UsageError
from refbot.core.files import Changes
from refbot.core.gate.decision import decide_removal
from refbot.core.outcome import ChangeSummary, LaneResult, Proposal, TargetOutcome
from refbot.core.paths import TargetPaths
from refbot.core.promotion.build import build_reference, carried_over, tombstone
from refbot.core.promotion.candidate import Candidate
from refbot.core.promotion.validity import find_promotion_error
from refbot.core.records.acceptances import AcceptedLosses, join_reasons
from refbot.core.records.reference import FORMAT, Acceptance, Reference
from refbot.core.records.runs import Run
from refbot.core.secrets import Secrets
from refbot.pipeline.base_branch import BaseBranch, ci_lookup
from refbot.pipeline.change_analysis import program_edited
from refbot.pipeline.change_judge import ChangeJudge, OpenReplies
from refbot.pipeline.explanation import Explainer
from refbot.pipeline.promoted_checks import loss_on_promoted_checks
from refbot.pipeline.run_history import RunHistory
from refbot.project.console import Clock
from refbot.project.selection import Selection
from refbot.project.spending import Spending
from refbot.report import formatting
from refbot.report.messages import describe_finding
from refbot.report.reasons import describe_failure, describe_invalid_promotion, describe_passed_over
from refbot.runner.evaluate import Evaluator
from refbot.runner.live_calls import Recorder
from refbot.runner.replies import RecordMissing, ReplayOnly, Replies
from refbot.store import references
from refbot.store.acceptances import read_acceptances
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target
from refbot.wording import code_span, pluralize

MAX_REASONS = 15


class Proposer(Struct, frozen=True):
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
        target, lookup = history.target, ci_lookup(self.base.ci_recordings)
        new = build_reference(candidate.qualifying, candidate.failed, self.clock(), accepted, target.setup.gate)
        run_id = new.runs[new.median].id
        recorded = history.stored[run_id].recordings()
        replies: Replies = ReplayOnly(recorded, share=False)
        proposal, replay, complete = self._judge(target, new, replies, partial(ReplayOnly, lookup=lookup))
        if not (complete or replay.errors):
            with self.spending.live_calls(target, "promote", run_id) as calls:
                recorder = Recorder(calls.caller())
                replies = RecordMissing(recorded, recorder, share=False)
                open_replies = partial(RecordMissing, caller=recorder, lookup=lookup)
                proposal, replay, _ = self._judge(target, new, replies, open_replies)
        _require_promotable(proposal, replay)
        return replace(proposal, candidate=candidate, outcome=replace(proposal.outcome, drift=history.drift))

    def without_new_runs(self, target: Target, accepted: Acceptance) -> Proposal | None:
        """Propose a new reference from the present one's scores, with no live calls.

        This works only if the change just removed, suspended or loosened cases or checks. Otherwise return None.
        """
        stored, old = self.base.stored_reference(target.paths), self.base.reference(target)
        if not (stored and old and stored.intact) or old.setup.system_hash != target.setup.system_hash:
            return None
        open_replies = partial(ReplayOnly, lookup=ci_lookup(self.base.ci_recordings))
        recorded = RecordingStore(self.base.head.files).load(target.paths)
        replay = self.evaluator.evaluate(target, open_replies(recorded), old)
        edits = replay.comparison.edits if replay.comparison else []
        needs_runs = any(e.subject in ("case", "check") and e.what in ("new", "edited", "redefined") for e in edits)
        if needs_runs or replay.run.status != "succeeded":
            return None
        new = carried_over(old, replay.run, self.clock(), accepted)
        proposal, run, _ = self._judge(target, new, open_replies(recorded), open_replies)
        return proposal if proposal.losses and not find_promotion_error(proposal.reference, run) else None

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

    def _judge(
        self, target: Target, new: Reference, replies: Replies, open_replies: OpenReplies
    ) -> tuple[Proposal, Run, bool]:
        """Decide on the new reference as Lane A will. It takes in the waiting acceptances, if they cover it.

        Return the proposal, the replayed run, and whether every reply that the decision needs was there.
        """
        old, waiting = self.base.reference(target), read_acceptances(self.base.head.files, target.paths)
        replay = self.evaluator.evaluate(target, replies, old)
        requests = {one.request for one in replies.used}
        committed = RecordingStore(self.base.head.files).load(target.paths, salvage=True)
        recorded = [*(one for one in committed if one.request not in requests), *replies.used]
        judge = ChangeJudge(self.base, self.evaluator, Selection(), open_replies, recorded)
        change = ChangeSummary(edits_program=program_edited(self.base, target), promoted=new, acceptances=waiting)
        judged = judge.judge(target, old, change, replay)
        decision = judged.decision
        complete = "outdated" not in decision.blocking_kinds and not (replay.comparison and replay.comparison.undecided)
        if old and not new.accepted:
            hidden, had_replies = loss_on_promoted_checks(target, old, replay, judge, list(waiting.values()))
            others = (finding for finding in decision.findings if not (hidden and finding.kind == "hidden"))
            decision, complete = replace(decision, findings=(*others, *hidden)), complete and had_replies
        if waiting and (new.accepted or all(loss.effect == "accepted" for loss in decision.losses)):
            given = [AcceptedLosses(FORMAT, new.accepted.reason, new.accepted.by)] if new.accepted else []
            new = msgspec.structs.replace(new, accepted=join_reasons([*waiting.values(), *given]))
        new = references.without_secrets(new, self.secrets)
        lane = LaneResult(replay.run, replay.comparison, decision, replay.samples)
        outcome = TargetOutcome(target.paths, decision, old, recorded=lane, change=ChangeSummary(promoted=new))
        # Lane A on the promotion needs the replies of the further runs too.
        used = [*(one for one in judged.further_replies() if one.request not in requests), *replies.used]
        proposal = Proposal(
            new, used, self.explainer.explain(target, outcome, replay.run), acceptance_files=list(waiting)
        )
        return proposal, replay.run, complete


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
        old, reference = proposal.outcome.paths, proposal.reference
        paths = TargetPaths(old.folder, proposal.outcome.target_id)
        if paths != old:  # The target was renamed, and its files now follow.
            changes |= {**RecordingStore.changes(old, None), old.reference: None}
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
