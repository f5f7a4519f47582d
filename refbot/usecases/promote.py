"""`refbot promote`: makes the median run the reference."""

from refbot.core.errors import UsageError
from refbot.core.outcome import Proposal
from refbot.core.records.reference import Acceptance
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.proposals import Proposer, describe_too_few_runs, proposal_changes
from refbot.pipeline.removed_targets import find_removed_targets
from refbot.pipeline.run_history import RunHistory
from refbot.report import formatting
from refbot.report.messages import describe_finding
from refbot.workspace import Workspace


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
            proposals.append(_require_reason(proposer.from_runs(history, candidate, accepted)))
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
