"""The gate's decision on one target. Every verdict and exit code comes from here."""

from dataclasses import dataclass

from refbot.core.compare import Comparison, Verdict
from refbot.core.errors import Exit
from refbot.core.gate.attribution import PreChangeState, attribute_losses
from refbot.core.gate.faults import find_faults, find_missing_looks
from refbot.core.gate.findings import Effect, Finding, Kind, ReferenceInvalid, TargetRemoved
from refbot.core.gate.policy import apply_policy
from refbot.core.promotion.validity import InvalidPromotion
from refbot.core.records.runs import Run, TargetId


@dataclass(frozen=True)
class GateDecision:
    """What the gate found, and the verdict and exit code that follow from it."""

    findings: tuple[Finding, ...] = ()
    verdict_of_scores: Verdict = "no_reference"  # This is the verdict when nothing blocks.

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


@dataclass(frozen=True)
class GateInput:
    """All that the gate needs to know about a run."""

    run: Run
    comparison: Comparison | None  # None if there is no reference.
    before: PreChangeState | None = None
    stale: bool = False
    invalid_promotion: InvalidPromotion | None = None
    accepted: bool = False  # The change carries a valid promotion with a reason.


def decide(given: GateInput) -> GateDecision:
    """Decide on a run: find its faults and losses, then give each its effect."""
    run, comparison = given.run, given.comparison
    findings = list(find_faults(run))
    if comparison:
        findings += find_missing_looks(run, comparison, given.before)
    if given.invalid_promotion:
        findings.append(ReferenceInvalid(error=given.invalid_promotion))
    if comparison:
        findings += attribute_losses(run, comparison, given.before)
    decided = tuple(apply_policy(finding, accepted=given.accepted, stale=given.stale) for finding in findings)
    return GateDecision(decided, comparison.verdict if comparison else "no_reference")


def decide_removal(
    target: TargetId, *, accepted: bool, inherited: bool = False, invalid_promotion: InvalidPromotion | None = None
) -> GateDecision:
    """Decide on a target that has a reference but is in no suite any more."""
    findings: list[Finding] = [ReferenceInvalid(error=invalid_promotion)] if invalid_promotion else []
    findings.append(TargetRemoved(target=target, effect="inherited" if inherited else "blocks"))
    return GateDecision(tuple(apply_policy(finding, accepted=accepted, stale=False) for finding in findings), "worse")
