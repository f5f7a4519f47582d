"""Builds a new reference and judges it against the one that it replaces, for the bot and `refbot promote`."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.analysis import program_edited
from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.explanation import Explainer
from refbot.change.judge import ChangeJudge
from refbot.change.removed_targets import find_removed_targets
from refbot.change.suites import Selection
from refbot.core.errors import UsageError
from refbot.core.files import Changes
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import FORMAT, Acceptance, AcceptedLosses, Reference, join_reasons
from refbot.core.records.runs import Run
from refbot.core.secrets import Secrets
from refbot.core.wording import code_span, pluralize
from refbot.references.build import build_reference, carried_over, tombstone
from refbot.references.candidate import Candidate
from refbot.references.run_history import RunHistory
from refbot.references.validity import find_promotion_error
from refbot.replies.console import Clock
from refbot.replies.evaluate import Evaluation, Evaluator
from refbot.replies.store import ReplyStore
from refbot.report import formatting
from refbot.report.messages import describe_finding
from refbot.report.outcome import ChangeSummary, LaneResult, Proposal, TargetOutcome
from refbot.report.reasons import describe_failure, describe_invalid_promotion, describe_passed_over
from refbot.store import references
from refbot.store.recordings import RecordingStore
from refbot.store.references import read_acceptances
from refbot.suite.model import Target
from refbot.verdict.edits import edits
from refbot.verdict.gate.decision import decide_removal
from refbot.verdict.gate.findings import ScoresZero
from refbot.workspace import Workspace

MAX_REASONS = 15


class Proposer(Struct, frozen=True):
    base: BaseBranch
    evaluator: Evaluator
    explainer: Explainer
    secrets: Secrets
    clock: Clock

    @classmethod
    def of(cls, workspace: Workspace, base: BaseBranch) -> "Proposer":
        explainer, secrets = workspace.explainer(base), workspace.console.secrets
        return cls(base, workspace.evaluator, explainer, secrets, workspace.clock)

    def from_runs(
        self, history: RunHistory, candidate: Candidate, accepted: Acceptance | None, store: ReplyStore
    ) -> Proposal:
        """Propose the candidate's median run as the new reference.

        The run is replayed as Lane A will replay it on the promotion. `store` gives the second looks that it lacks.
        """
        target = history.target
        new = build_reference(candidate.qualifying, candidate.failed, self.clock(), accepted, target.setup.gate)
        replies = store.open(history.stored[new.runs[new.median].id].recordings(), may_call=False)
        replay = self.evaluator.evaluate(target, replies)
        if replay.run.errors or self.evaluator.providers.why_unavailable(target):
            store.caller = None
        replies.caller = store.caller
        proposal = self._judge(target, new, replay)
        _require_promotable(proposal, replay.run)
        return replace(proposal, candidate=candidate, outcome=replace(proposal.outcome, drift=history.drift))

    def without_new_runs(self, target: Target, accepted: Acceptance) -> Proposal | None:
        """Propose a new reference from the present one's scores, with no live calls.

        This works only if the change just removed, suspended or loosened cases or checks. Otherwise return None.
        """
        stored, old = self.base.stored_reference(target.paths), self.base.reference(target)
        if not (stored and old and stored.intact) or old.setup.system_hash != target.setup.system_hash:
            return None
        recorded = self.base.recordings(target)
        replay = self.evaluator.evaluate(target, ReplyStore(ci_lookup(self.base.ci_recordings)).open(recorded))
        suite_edits = edits(old, replay.run)
        needs_runs = any(
            e.subject in ("case", "check") and e.what in ("new", "edited", "redefined") for e in suite_edits
        )
        if needs_runs or replay.run.status != "succeeded":
            return None
        new = carried_over(old, replay.run, self.clock(), accepted)
        proposal = self._judge(target, new, replay)
        return proposal if proposal.losses and not find_promotion_error(proposal.reference, replay.run) else None

    def for_removed(self, removed: Iterable[TargetOutcome], accepted: Acceptance) -> list[Proposal]:
        """Propose, for each removed target, a reference file that only records why it was removed."""
        proposals = []
        for outcome in removed:
            if outcome.reference and not outcome.change.accepted:
                marker = references.without_secrets(tombstone(outcome.reference, self.clock(), accepted), self.secrets)
                decision = decide_removal(outcome.paths.slot, marker)
                change = replace(outcome.change, promoted=marker)
                proposals.append(Proposal(marker, [], replace(outcome, decision=decision, change=change)))
        return proposals

    def _judge(self, target: Target, new: Reference, replay: Evaluation) -> Proposal:
        """Decide on the new reference as Lane A will. It takes in the waiting acceptances, if they cover it."""
        old, waiting = self.base.reference(target), read_acceptances(self.base.head.files, target.paths)
        change = ChangeSummary(edits_program=program_edited(self.base, target), promoted=new, acceptances=waiting)
        judge = ChangeJudge(self.base, self.evaluator, Selection(), target, old, change, replay)
        judged = judge.judge(on_promoted_tests=not new.accepted)
        decision = judged.decision
        if at_zero := tuple(name for name in new.at_zero if not (old and name in old.at_zero)):
            unguarded = ScoresZero(checks=at_zero, effect="accepted" if new.accepted else "blocks")
            decision = replace(decision, findings=(*decision.findings, unguarded))
        if waiting and (new.accepted or all(loss.effect == "accepted" for loss in decision.losses)):
            given = [AcceptedLosses(FORMAT, new.accepted.reason, new.accepted.by)] if new.accepted else []
            new = replace(new, accepted=join_reasons([*waiting.values(), *given]))
        new = references.without_secrets(new, self.secrets)
        lane = LaneResult(replay.run, decision, replay.samples)
        outcome = TargetOutcome(target.paths, decision, old, recorded=lane, change=ChangeSummary(promoted=new))
        # Lane A on the promotion needs the replies of the further runs too.
        used = [*judged.further_replies(), *replay.replies.used]
        return Proposal(new, used, self.explainer.explain(target, outcome, replay.run), acceptance_files=list(waiting))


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


def promote(workspace: Workspace, base: BaseBranch, accepted: Acceptance | None) -> list[Proposal]:
    """Write a new reference for each target that has enough runs. If any of them is refused, nothing is written."""
    proposer, not_ready = Proposer.of(workspace, base), []
    unguarded = False  # Some target would be left with no reference.
    proposals = proposer.for_removed(find_removed_targets(base, workspace.checkout.git), accepted) if accepted else []
    for target in workspace.targets():
        reference = base.reference(target)
        history = RunHistory.with_local_runs(target, reference, base.ledger, workspace.local_runs, workspace.clock())
        candidate = history.candidate()
        if candidate.ready:
            with workspace.spending.live_calls(target, "promote", candidate.qualifying[-1].id) as calls:
                store = ReplyStore(ci_lookup(base.ci_recordings), calls.caller())
                proposals.append(_require_reason(proposer.from_runs(history, candidate, accepted, store)))
        elif accepted and (proposal := proposer.without_new_runs(target, accepted)):
            proposals.append(proposal)
        else:
            not_ready.append(describe_too_few_runs(target, candidate))
            unguarded = unguarded or reference is None
    if any(proposal.reference.removed for proposal in proposals) and unguarded:
        hint = "Nothing was written. If the old target is meant to go without a successor, run `refbot accept`."
        raise UsageError("\n".join([*not_ready, hint]))
    if not proposals:
        raise UsageError("\n".join(not_ready))
    for message in not_ready:
        workspace.console.log(message)
    workspace.checkout.files.apply(proposal_changes(*proposals))
    return proposals


def _require_reason(proposal: Proposal) -> Proposal:
    """Return the proposal, or raise an error if it holds a loss and no reason was given."""
    if proposal.needs_reason:
        losses = "".join(f"\n- {describe_finding(loss)}" for loss in proposal.losses if loss.effect != "accepted")
        raise UsageError(
            f"{formatting.title(proposal.outcome.target_id)} cannot be promoted, as that would accept a loss. "
            f'If it is intended, say why with `--accept "the reason"`.{losses}'
        )
    return proposal
