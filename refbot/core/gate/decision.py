"""The gate's decision on one target. Every verdict and exit code comes from here."""

from msgspec import Struct

from refbot.core.comparison import Comparison, Verdict
from refbot.core.errors import Exit
from refbot.core.gate.acceptance import split_accepted
from refbot.core.gate.faults import find_faults, find_missing_looks, merge_missing_looks
from refbot.core.gate.findings import (
    Effect,
    Finding,
    Kind,
    ReferenceInvalid,
    ReferenceRepaired,
    ScoresWorse,
    TargetRemoved,
)
from refbot.core.gate.inputs import GateInput
from refbot.core.gate.policy import apply_policy
from refbot.core.gate.score_losses import ScoreLosses, find_score_losses
from refbot.core.gate.suite_losses import find_suite_losses
from refbot.core.promotion.validity import InvalidPromotion
from refbot.core.records.runs import TargetId
from refbot.core.trade import Trade


class GateDecision(Struct, frozen=True):
    """What the gate found, and the verdict and exit code that follow from it."""

    findings: tuple[Finding, ...] = ()
    verdict_of_scores: Verdict = "no_reference"  # This is the verdict when nothing blocks.
    trade: Trade | None = None  # What the change fixed and broke, if there is a reference.
    balance_would_pass: bool = False  # Only `gate: strict` makes the broken cases block.
    cleared_floors: frozenset[str] = frozenset()  # These figures were under their floors by chance.

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.effect == "blocks"]

    @property
    def blocking_kinds(self) -> set[Kind]:
        return {finding.kind for finding in self.blocking}

    @property
    def effects(self) -> set[Effect]:
        return {finding.effect for finding in self.findings}

    @property
    def losses(self) -> list[Finding]:
        """The findings that a person can accept, whatever their effect."""
        return [finding for finding in self.findings if finding.is_loss]

    @property
    def exit_code(self) -> Exit:
        if not self.blocking:
            return Exit.FINE
        return Exit.UNJUDGED if all(finding.is_unjudged for finding in self.blocking) else Exit.BLOCKED

    @property
    def verdict(self) -> Verdict:
        if self.exit_code == Exit.FINE:
            return self.verdict_of_scores
        return "worse" if self.exit_code == Exit.BLOCKED else "unjudged"


def decide(given: GateInput) -> GateDecision:
    """Decide on a run: find its faults and losses, then give each its effect."""
    run, comparison = given.run, given.comparison
    findings = list(find_faults(run, given.cleared_floors))
    if comparison:
        findings += find_missing_looks(run, comparison, given.before)
    if given.invalid_promotion:
        findings.append(ReferenceInvalid(error=given.invalid_promotion))
    if given.repairs_reference:
        has_reason = given.accepted or any(one.repair for one in given.acceptances)
        findings.append(ReferenceRepaired(effect="accepted" if has_reason else "blocks"))
    if comparison is None:
        return GateDecision(tuple(findings), cleared_floors=given.cleared_floors)
    scores = find_score_losses(given, comparison)
    findings += [*scores.findings, *find_suite_losses(given, comparison)]
    parts = (part for finding in merge_missing_looks(findings) for part in split_accepted(finding, given))
    decided = tuple(apply_policy(part, accepted=given.accepted, stale=given.stale) for part in parts)
    verdict = _verdict_of_scores(comparison, scores)
    return GateDecision(decided, verdict, scores.trade, scores.balance_would_pass, given.cleared_floors)


def _verdict_of_scores(comparison: Comparison, scores: ScoreLosses) -> Verdict:
    if any(isinstance(finding, ScoresWorse) for finding in scores.findings):
        return "worse"
    if len(scores.trade.fixed) > len(scores.trade.broke):
        return "improved"
    if scores.was_weighed and comparison.verdict == "worse":  # The broken cases are made up for.
        return "improved" if comparison.counts["improved"] > comparison.counts["worse"] else "unchanged"
    return comparison.verdict


def decide_removal(
    target: TargetId,
    *,
    accepted: bool,
    inherited: bool = False,
    moved_to: str | None = None,
    invalid_promotion: InvalidPromotion | None = None,
) -> GateDecision:
    """Decide on a target that has a reference but is in no suite any more."""
    findings: list[Finding] = [ReferenceInvalid(error=invalid_promotion)] if invalid_promotion else []
    findings.append(TargetRemoved(target=target, moved_to=moved_to, effect="inherited" if inherited else "blocks"))
    return GateDecision(tuple(apply_policy(finding, accepted=accepted, stale=False) for finding in findings), "worse")
