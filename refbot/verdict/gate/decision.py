"""The gate's decision on one target. Every verdict and exit code comes from here."""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.errors import Exit
from refbot.core.records.reference import FORMAT, Acceptance, AcceptedLosses, Reference
from refbot.core.records.runs import Run, TargetId, failed_rules
from refbot.references.validity import InvalidPromotion
from refbot.verdict.aggregates import scoring_rules
from refbot.verdict.comparison import COMPARED, Comparison, Verdict
from refbot.verdict.gate.findings import (
    DEFAULT_SLACK,
    BaseUnknown,
    ContractBroken,
    Effect,
    EffectHidden,
    Finding,
    Kind,
    Loss,
    MustPassFails,
    NothingToJudge,
    Outage,
    RecordingsMissing,
    ReferenceInvalid,
    ReferenceRepaired,
    ScoresWorse,
    SuiteWeakened,
    TargetRemoved,
    UnderFloor,
    accepted_losses,
    cases_of,
    uncovered,
    unjudged_cases,
)
from refbot.verdict.gate.inputs import Base, GateInput
from refbot.verdict.gate.rules import breach_is_confirmed, clear_floors, failing_must_pass, failing_on_both_sides
from refbot.verdict.gate.scores import ScoreLosses, find_score_losses, slack_of
from refbot.verdict.systems import sends_other_prompts, system_id


class GateDecision(Struct, frozen=True):
    """What the gate found, and the verdict and exit code that follow from it."""

    findings: tuple[Finding, ...] = ()
    verdict_of_scores: Verdict = "no_reference"  # This is the verdict when nothing blocks.
    comparison: Comparison | None = None  # With the reference, or with the base branch if there is no reference.
    trade: Comparison | None = None  # What the change itself fixed and broke.
    edits_system: bool = False  # The change alters what is sent to the model.
    balance_would_pass: bool = False  # Only `gate: strict` makes the broken cases block.
    cleared_floors: frozenset[str] = frozenset()  # These figures were under their floors by chance.

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.effect == "blocks"]

    @property
    def blocking_kinds(self) -> set[Kind]:
        return {finding.kind for finding in self.blocking}

    @property
    def is_outage(self) -> bool:
        """Whether this job's replies are not worth storing."""
        return any(isinstance(finding, Outage) for finding in self.findings)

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
    """Decide on a run: find its faults and its losses, and then take out what a person has accepted."""
    run, base, accepted = given.side.run, given.base, accepted_losses(given.acceptances)
    scores = find_score_losses(given, accepted)
    if (
        base
        and scores.trade
        and (down := failing_on_both_sides(base.side, base.on_same_tests, base.steady, scores.trade))
    ):
        return GateDecision((Outage(cases=tuple(down)),))
    cleared = clear_floors(given.side) if _asks_again(given) else frozenset()
    findings = [*given.untested, *_faults(given, cleared), *_unanswered_on_base(given)]
    if given.is_change and _asks_again(given) and not given.promotion:
        failing, lacking = failing_must_pass(given.side)
        told = {case for finding in scores.findings if finding.effect == "blocks" for case in finding.cases}
        failing = {pair for pair in failing if pair[0] not in told}
        scores.lacking |= lacking
        if failing:
            scores.findings.append(MustPassFails(cases=cases_of(failing), broke=frozenset(failing)))
    findings += unjudged_cases(scores.lacking, second_look=True)
    if given.invalid_promotion:
        findings.append(ReferenceInvalid(error=given.invalid_promotion))
    if given.repairs_reference:
        findings.append(ReferenceRepaired())
    findings += [*scores.findings, *_suite_losses(given, scores.since_reference)]
    comparison = scores.since_reference or (scores.trade if base and _shows_anything(base, scores.trade) else None)
    return GateDecision(
        findings=_with_acceptances(findings, accepted, given.promotion, slack_of(scores.since_reference)),
        verdict_of_scores=_verdict_of_scores(scores) if comparison else "no_reference",
        comparison=comparison,
        trade=scores.trade if comparison else None,
        edits_system=base.sends_other_requests if base else _edits_system(given.reference, run),
        balance_would_pass=scores.balance_would_pass,
        cleared_floors=cleared,
    )


def _edits_system(reference: Reference | None, run: Run) -> bool:
    return reference is not None and not run.live and sends_other_prompts(reference, run)


def _shows_anything(base: Base, trade: Comparison | None) -> bool:
    """Return True if cases were compared with the base branch, and not only each reply with itself."""
    if trade is None or not (base.sends_other_requests or trade.moves):
        return False
    return any(trade.counts[status] for status in COMPARED)


def _asks_again(given: GateInput) -> bool:
    return given.repeats_faults and (given.base is None or given.base.is_altered)


def _faults(given: GateInput, cleared_floors: Collection[str]) -> Iterator[Finding]:
    """Yield the broken contracts, the figures under their floors, and the cases that could not be judged.

    A change that alters nothing inherits these, unless a case ended in an error.
    """
    run, base = given.side.run, given.base
    effect: Effect = "inherited" if base and not base.is_altered else "blocks"
    for breach in run.breaches:
        if breach.too_many:
            tested = given.is_change and _asks_again(given)
            is_chance = tested and not breach_is_confirmed(breach, given.side, base, given.alarm_share)
            yield ContractBroken(breach=breach, cases=tuple(breach.cases), effect="advisory" if is_chance else effect)
    for figure in run.figures:
        if figure.under_floor and not run.narrowed and figure.name not in cleared_floors:
            yield UnderFloor(figure=figure, effect=effect)
    if run.judged_nothing:
        yield NothingToJudge()
    for finding in unjudged_cases(run.errors, second_look=False):
        yield replace(finding, effect=effect) if isinstance(finding, RecordingsMissing) else finding


def _unanswered_on_base(given: GateInput) -> Iterator[Finding]:
    """Yield what is lacking to compare the two sides, apart from second looks and the change's own replies."""
    run, base = given.side.run, given.base
    if run.errors or (given.promotion and given.promotion.accepted):
        return
    for side in filter(None, (base.on_same_tests if base else None, given.on_promoted_tests)):
        missing = tuple(sorted(case for case, result in side.run.errors.items() if result.unrecorded))
        if missing:
            yield RecordingsMissing(cases=missing, second_look=False, old_tests=True)
    rules = scoring_rules(run.setup.rules)
    # A case that passes with the change cannot have been broken by it.
    failing = (
        [c for c in sorted(base.unanswered) if failed_rules(base.on_same_tests.run.cases[c], rules)] if base else []
    )
    if base and failing:
        first = base.unanswered[failing[0]]
        if first.unrecorded:
            yield RecordingsMissing(cases=tuple(failing), second_look=False, on_base=True)
        else:
            yield BaseUnknown(cases=tuple(failing), cause=first.error)


def _suite_losses(given: GateInput, since_reference: Comparison | None) -> Iterator[Finding]:
    """Yield the edits that weaken the suite or hide the change's effect. Those that the base has are inherited."""
    own = {edit.key: edit for edit in given.edits}
    has_base = given.base and given.is_change
    earlier = [edit for edit in since_reference.edits if edit.key not in own] if has_base and since_reference else []
    if weaker := tuple(edit for edit in own.values() if edit.effect == "weaker"):
        yield SuiteWeakened(edits=weaker)
    if weaker := tuple(edit for edit in earlier if edit.effect == "weaker"):
        yield SuiteWeakened(edits=weaker, effect="inherited")
    if given.hides_effect:
        redefined = [
            edit for edit in earlier if (edit.subject, edit.what) == ("check", "redefined") and given.promotion
        ]
        if hiding := (*(edit for edit in own.values() if edit.effect == "incomparable"), *redefined):
            effect: Effect = "advisory" if given.stored_scores_advise and not given.base else "blocks"
            yield EffectHidden(edits=hiding, system=system_id(given.side.run), effect=effect)


def _with_acceptances(
    findings: Sequence[Finding], accepted: set[Loss], promotion: Reference | None, slack: float = DEFAULT_SLACK
) -> tuple[Finding, ...]:
    """Split each finding into the part that is accepted and the rest.

    A promotion is valid only for exactly one suite and one set of replies, so its reason accepts what they show.
    """
    if promotion and promotion.accepted:
        accepted = accepted.union(*(finding.losses for finding in findings))
    parts = []
    for finding in findings:
        rest = uncovered(finding.losses, accepted, slack)
        if rest == finding.losses or (finding.effect == "inherited" and not promotion):
            parts.append(finding)
            continue
        if rest:
            parts.append(finding.only(rest))
        parts.append(replace(finding.only(finding.losses - rest), effect="accepted"))
    return tuple(parts)


def _verdict_of_scores(scores: ScoreLosses) -> Verdict:
    trade = scores.trade or Comparison({})
    if any(isinstance(finding, ScoresWorse) for finding in scores.findings):
        return "worse"
    if trade.counts["could not judge"]:
        return "unjudged"
    return "improved" if trade.risen or len(trade.fixed) > len(trade.broke) else "unchanged"


def decide_removal(
    target: TargetId,
    marker: Reference | None,
    *,
    inherited: bool = False,
    moved_to: str | None = None,
    invalid_promotion: InvalidPromotion | None = None,
) -> GateDecision:
    """Decide on a target that has a reference but is in no suite any more. `marker` holds the reason for that."""
    findings: list[Finding] = [ReferenceInvalid(error=invalid_promotion)] if invalid_promotion else []
    findings.append(TargetRemoved(target=target, moved_to=moved_to, effect="inherited" if inherited else "blocks"))
    return GateDecision(_with_acceptances(findings, set(), marker), "worse")


def list_losses(decision: GateDecision, acceptance: Acceptance) -> AcceptedLosses:
    """Return the file that accepts every loss that blocks, and every other case that the change broke."""
    findings = [finding for finding in decision.blocking if finding.losses]
    losses = {loss for finding in findings for loss in finding.losses}
    losses |= {Loss("case", *pair) for pair in (decision.trade.broke if decision.trade else ())}
    cases: dict[str, list[str]] = {}
    for check, case in sorted((loss.check, loss.name) for loss in losses if loss.kind == "case"):
        cases.setdefault(check, []).append(case)
    return AcceptedLosses(
        FORMAT,
        acceptance.reason,
        acceptance.by,
        in_doubt=cases.pop("", []),
        broke=cases,
        fell=dict(sorted((loss.name, loss.value or 0) for loss in losses if loss.kind == "figure")),
        edits=[edit for one in findings if isinstance(one, SuiteWeakened | EffectHidden) for edit in one.edits],
        hidden=sorted(loss.name for loss in losses if loss.kind == "hidden"),
        repair=Loss("repair") in losses,
        system=next((one.system for one in findings if isinstance(one, EffectHidden)), ""),
    )
