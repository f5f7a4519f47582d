"""`refbot accept`: writes down a change's losses with the reason for them. No model is called."""

from msgspec import Struct

from refbot.core.errors import RefbotError
from refbot.core.gate.decision import list_losses
from refbot.core.gate.findings import Finding
from refbot.core.records.reference import Acceptance
from refbot.core.redaction import redact
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.lane_a import check_target
from refbot.pipeline.proposals import Proposer, proposal_changes
from refbot.pipeline.removed_targets import find_removed_targets
from refbot.report import formatting
from refbot.store.acceptances import acceptance_changes
from refbot.workspace import Workspace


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
