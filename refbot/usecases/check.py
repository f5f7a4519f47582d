"""`refbot check`, `report` and `accept`: each replays the recordings, and lets the gate decide."""

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.change.lane_a import check_target
from refbot.change.lane_b import judge_stored_run
from refbot.change.removed_targets import find_removed_targets
from refbot.core.errors import RefbotError
from refbot.core.records.reference import Acceptance
from refbot.references.proposals import Proposer, proposal_changes
from refbot.references.run_history import RunHistory
from refbot.replies.evaluate import Evaluator
from refbot.replies.store import replay
from refbot.report import formatting
from refbot.report.outcome import LaneResult, Outcome, Skipped
from refbot.report.redaction import redact
from refbot.store.references import acceptance_changes
from refbot.verdict.gate.decision import list_losses
from refbot.verdict.gate.findings import Finding
from refbot.workspace import Workspace


def check(workspace: Workspace, base: BaseBranch) -> Outcome:
    """Run Lane A on every selected target. No model is called."""
    targets = workspace.targets()
    outcomes = find_removed_targets(base, workspace.checkout.git)
    for target in targets:
        checked = check_target(target, base, workspace.evaluator, workspace.selection)
        outcomes.append(workspace.explainer(base).explain_checked(checked, checked.outcome))
    return Outcome(outcomes, workspace.clock())


class AcceptResult(Struct, frozen=True):
    written: dict[str, bytes | None]
    losses: list[Finding]  # What was accepted.
    obstacles: list[Finding]  # What still blocks, because no reason can accept it.


def accept(workspace: Workspace, base: BaseBranch, acceptance: Acceptance) -> AcceptResult:
    """Accept every loss that blocks the selected targets. If replies are missing, nothing is written."""
    targets = workspace.targets()
    removals = Proposer.of(workspace, base).for_removed(find_removed_targets(base, workspace.checkout.git), acceptance)
    changes = dict(proposal_changes(*removals))
    losses, obstacles = [loss for proposal in removals for loss in proposal.losses], []
    for target in targets:
        checked = check_target(target, base, workspace.evaluator, workspace.selection)
        decision = checked.outcome.decision
        if workspace.redaction.applies_to(target):
            decision = redact(decision, target.suite.tags)
        if "outdated" in decision.blocking_kinds:
            raise RefbotError(
                f"{formatting.title(target.setup.slot)} lacks recordings, so its losses are not known and nothing was "
                "accepted. Run `refbot record` first, or push and let CI record them."
            )
        acceptable = [finding for finding in decision.blocking if finding.losses]
        obstacles += [finding for finding in decision.blocking if finding not in acceptable]
        if acceptable:
            listed = list_losses(checked.outcome.decision, acceptance)
            changes |= acceptance_changes(target.paths, listed, workspace.clock(), workspace.console.secrets)
            losses += acceptable
    return AcceptResult(workspace.checkout.files.apply(changes), losses, obstacles)


def report(workspace: Workspace, base: BaseBranch) -> Outcome:
    """Run Lane A on every selected target, and add its latest live run. No model is called."""
    targets = workspace.targets()
    outcomes = find_removed_targets(base, workspace.checkout.git)
    for target in targets:
        checked = check_target(target, base, workspace.evaluator, workspace.selection)
        reference = checked.outcome.reference
        history = RunHistory.with_local_runs(target, reference, base.ledger, workspace.local_runs, workspace.clock())
        live = _latest_live_run(history, workspace.evaluator, stale=bool(checked.outcome.drift))
        outcomes.append(workspace.explainer(base).explain_checked(checked, checked.outcome.with_live(live)))
    return Outcome(outcomes, workspace.clock())


def _latest_live_run(history: RunHistory, evaluator: Evaluator, *, stale: bool) -> LaneResult | Skipped:
    for run in reversed(history.runs):
        if run.setup.matches(history.target.setup) and not run.narrowed:
            lane = judge_stored_run(history.target, history.reference, run, stored_scores_advise=stale)
            return _with_replies(lane, history, evaluator)
    return Skipped("no live run is stored")


def _with_replies(lane: LaneResult, history: RunHistory, evaluator: Evaluator) -> LaneResult:
    """Return a stored run's result with its whole replies, which come from replaying it."""
    run = lane.run
    replies = replay(history.stored[run.id].recordings())
    replayed = evaluator.evaluate(history.target, replies)
    same = {c: one for c, one in replayed.run.cases.items() if one.fingerprint == run.cases[c].fingerprint}
    texts = {case: replace(run.cases[case], input=one.input, reply=one.reply) for case, one in same.items()}
    samples = {case: kept for case, kept in replayed.samples.items() if case in same}
    return replace(lane, run=replace(run, cases=run.cases | texts), samples=samples)
