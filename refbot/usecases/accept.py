"""Accepts a change's losses by promoting a new reference with a reason."""

from refbot.core.errors import UsageError
from refbot.core.outcome import TargetOutcome
from refbot.core.records.reference import Acceptance
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.lane_a import check_target
from refbot.pipeline.live_runs import save_runs
from refbot.pipeline.proposals import describe_too_few_runs, proposal_changes
from refbot.pipeline.removed_targets import find_removed_targets
from refbot.pipeline.run_history import RunHistory
from refbot.workspace import Workspace


def accept(workspace: Workspace, base: BaseBranch, accepted: Acceptance) -> dict[str, bytes | None]:
    """Promote each target that a loss blocks, making new runs where the old ones do not do. Return what was written."""
    proposer = workspace.proposer(base)
    targets = workspace.targets()
    proposals = proposer.for_removed(find_removed_targets(base, workspace.checkout.git), accepted)
    for target in targets:
        outcome = check_target(target, base, workspace.evaluator, workspace.selection).outcome
        if not _needs_promotion(outcome):
            continue
        proposal = proposer.without_new_runs(target, accepted)
        if proposal is None:
            started, reference = workspace.clock(), outcome.reference
            with workspace.live_runner.runs(target, reference, target.suite.spec.promotion.min_runs) as made:
                save_runs(target, made, workspace.local_runs, started)
            history = RunHistory.with_local_runs(target, reference, base.ledger, workspace.local_runs, started)
            candidate = history.candidate(started)
            if not candidate.ready:
                raise UsageError(describe_too_few_runs(target, candidate))
            proposal = proposer.from_runs(history, candidate, accepted)
        proposals.append(proposal)
    return workspace.checkout.files.apply(proposal_changes(*proposals))


def _needs_promotion(outcome: TargetOutcome) -> bool:
    if "reference" in outcome.decision.blocking_kinds:
        return True
    return bool(outcome.reference) and any(f.is_loss or f.kind == "outdated" for f in outcome.decision.blocking)
