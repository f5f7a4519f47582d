"""Runs the comparisons that the gate needs, and finds the losses in them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from msgspec.structs import replace

from refbot.core.records.reference import Edit, Reference
from refbot.core.records.runs import CaseResult, Run
from refbot.verdict import aggregates
from refbot.verdict.compare import Measures, compare, compare_with_reference
from refbot.verdict.comparison import CaseAndCheck, Comparison
from refbot.verdict.gate.balance import Imbalance, count_trades, find_imbalances, tolerance_used
from refbot.verdict.gate.findings import (
    DEFAULT_SLACK,
    Effect,
    EffectHidden,
    Finding,
    Loss,
    ScoresWorse,
    accepted_losses,
    cases_of,
    uncovered,
)
from refbot.verdict.gate.inputs import Base, GateInput
from refbot.verdict.noise.series import OWN_CHECKS
from refbot.verdict.sides import Side
from refbot.verdict.systems import sends_other_prompts, system_id


@dataclass
class ScoreLosses:
    """The comparisons of one decision, and what they found."""

    findings: list[Finding] = field(default_factory=list)
    lacking: dict[str, CaseResult] = field(default_factory=dict)  # The second looks on which the verdict depends.
    since_reference: Comparison | None = None
    trade: Comparison | None = None  # What the change itself fixed and broke.
    balance_would_pass: bool = False  # Only `gate: strict` makes the broken cases block.


def find_score_losses(given: GateInput, accepted: set[Loss]) -> ScoreLosses:
    """Compare a change with its base branch, and a promotion or a run with the reference."""
    found, reference, base = ScoreLosses(), given.reference, given.base
    if base:
        _judge_change(given, base, found)
    if reference is None:
        if base and found.trade:
            found.findings += _inherited(given, found.trade, ())
    elif base and found.trade and not given.promotion:
        _look_back(given, reference, base, found.trade, found)
    else:
        _judge_whole_system(given, reference, accepted, found)
    return found


def _judge_change(given: GateInput, base: Base, found: ScoreLosses) -> None:
    """Find what the change did, by comparing both systems on the base branch's tests."""
    used = tolerance_used(given.reference, base.side.run) if given.reference else {}
    trade = compare(base.side, base.on_same_tests, Measures(given.alarm_share, base.same_replies, used))
    run, weighs = base.on_same_tests.run, given.side.run.setup.gate == "balance" and base.sends_other_requests
    loss = _apply_gate(given, run, trade, found, weighs=weighs, used=used)
    found.balance_would_pass = bool(loss) and base.sends_other_requests and not _weigh(given, run, trade, used)
    hidden = _shown_only_by_old_tests(given, run, trade.broke)
    found.trade = replace(trade, shifts=[shift for shift in trade.shifts if shift.pair not in hidden])
    if loss:
        only_stored = given.stored_scores_advise and base.sends_other_requests and not trade.asked_before
        loss = replace(loss, against_base=True, effect="advisory" if only_stored else "blocks")
        found.findings += _split_off_hidden(given, loss, hidden, [e for e in given.edits if e.effect == "incomparable"])


def _judge_whole_system(given: GateInput, reference: Reference, accepted: set[Loss], found: ScoreLosses) -> None:
    """Find how the system stands against the reference, whichever change brought it there."""
    since = found.since_reference = compare_with_reference(reference, given.side, given.alarm_share)
    if not (found.trade and found.trade.moves):
        found.trade = since
    weighs = given.side.run.setup.gate == "balance" and sends_other_prompts(reference, given.side.run)
    effect: Effect = "advisory" if given.stored_scores_advise else "blocks"
    told = {loss for finding in found.findings for loss in finding.losses}
    for side in filter(None, (given.side, given.on_promoted_tests)):
        result = since if side is given.side else compare_with_reference(reference, side, given.alarm_share)
        # Later runs of an accepted fall break slightly different cases, so it covers them all unless it has deepened.
        for one in [one for one in accepted if one.kind == "figure"] if given.promotion or side.run.live else ():
            if not uncovered([replace(one, value=figure_value(side.run, one.name))], accepted, slack_of(since)):
                accepted |= {Loss("case", *pair) for pair in result.broke if pair[1] == one.name}
        loss = _apply_gate(given, side.run, result, found, weighs=weighs, accepted=accepted)
        if loss and loss.losses - told:
            hidden = _shown_only_by_old_tests(given, side.run, result.broke)
            redefined = [edit for edit in since.edits if (edit.subject, edit.what) == ("check", "redefined")]
            loss = replace(loss.only(loss.losses - told), effect=effect)
            found.findings += _split_off_hidden(given, loss, hidden, redefined if side is not given.side else [])
            told |= loss.losses


def _look_back(given: GateInput, reference: Reference, base: Base, trade: Comparison, found: ScoreLosses) -> None:
    """Compare with the reference, to show what changed without this change and to add up small losses.

    Only the cases that can add up with a loss of the change's own are asked. The others answer from what is stored.
    """
    run, labels = given.side.run, given.labels
    adds_up = run.setup.gate == "balance" and not found.findings and sends_other_prompts(reference, base.side.run)
    counts = count_trades(run, trade.fixed, trade.broke, labels) if adds_up else ()
    losing = {(one.test, one.check, one.group): one for one in counts if _loses(one, trade)}
    related = {case for one in losing.values() for case in one.cases}

    def ask(cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        others = [case for case in cases if case not in related and case not in trade.cleared]
        return {**given.stored_looks(others, number), **given.side.ask([c for c in cases if c in related], number)}

    since = found.since_reference = compare_with_reference(reference, Side(run, ask), given.alarm_share)
    effect: Effect = "advisory" if given.stored_scores_advise else "blocks"
    if losing:
        found.lacking |= since.undecided
        broke = _not_accepted(since.broke, accepted_losses(base.accepted))
        failed = [
            replace(one, since_reference=True)
            for one in find_imbalances(run, since.fixed, broke, labels, {})
            if one.group and (one.test, one.check, one.group) in losing
        ]
        means = {check for test, check, _ in losing if test == "net loss"}.intersection(since.fallen)
        own = {pair for one in failed for pair in one.broke & trade.broke}
        loss = _scores_worse(run, own, means, failed)
        if loss and uncovered(loss.losses, accepted_losses(base.accepted), slack_of(since)):
            found.findings.append(replace(loss, effect=effect))
    weighs = run.setup.gate == "balance" and sends_other_prompts(reference, run)
    whole = _apply_gate(given, run, since, ScoreLosses(), weighs=weighs)
    figures = set(whole.fallen) - trade.cleared if whole and not (trade.broke or trade.fallen) else ()
    found.findings += _inherited(given, trade, whole.broke if whole else (), figures)


def _loses(counts: Imbalance, trade: Comparison) -> bool:
    """Return True if the change has a confirmed net loss in a label, a tag or a graded check's mean."""
    if counts.group:
        return len(counts.broke) > counts.fixed
    moves = [shift for shift in trade.shifts if shift.check == counts.check and shift.status != "within noise"]
    is_graded = any(score not in (0, 1) for shift in moves for score in (*shift.past, *shift.now))
    return is_graded and sum(fmean(shift.now) - fmean(shift.past) for shift in moves) < 0


def _inherited(
    given: GateInput, trade: Comparison, broke: Iterable[CaseAndCheck], figures: Iterable[str] = ()
) -> list[Finding]:
    on_both_sides = {shift.pair for shift in trade.on_both_sides if shift.status == "worse"}
    loss = _scores_worse(given.side.run, on_both_sides.union(broke) - trade.broke, figures)
    return [replace(loss, effect="inherited")] if loss else []


def _apply_gate(
    given: GateInput,
    run: Run,
    result: Comparison,
    found: ScoreLosses,
    *,
    weighs: bool,
    used: Mapping[str, float] | None = None,
    accepted: Collection[Loss] = (),
) -> ScoresWorse | None:
    """Return what counts as a loss under the gate, and note the looks that are lacking to tell."""
    found.lacking |= result.undecided
    if not weighs:
        return _scores_worse(run, result.broke, result.fallen)
    loss = _weigh(given, run, result, used or {}, accepted)
    if loss and loss.imbalances and not _weigh(given, run, result, used or {}, accepted, result.maybe_fixed):
        found.lacking |= {case: look for (case, _), look in result.maybe_fixed.items()}
        return None
    return loss


def _weigh(
    given: GateInput,
    run: Run,
    result: Comparison,
    used: Mapping[str, float],
    accepted: Collection[Loss] = (),
    more_fixes: Iterable[CaseAndCheck] = (),
) -> ScoresWorse | None:
    """Apply the tests of `gate: balance`, and return the losses that fail them or are already accepted."""
    broke = _not_accepted(result.broke, accepted)
    failed = find_imbalances(run, result.fixed.union(more_fixes), broke, given.labels, used)
    declared = aggregates.with_defaults(run.setup.aggregates, run.setup.rules)
    whole_suite = {one.name for one in declared if not (one.tag or one.label or one.per)}
    figures = {OWN_CHECKS, *whole_suite, *(rule.name for rule in run.setup.rules)}.intersection(result.fallen)
    counted = {pair for one in failed for pair in one.broke} | {pair for pair in broke if pair[1] in figures}
    return _scores_worse(run, counted | (result.broke - broke), figures, failed)


def _not_accepted(broke: Iterable[CaseAndCheck], accepted: Collection[Loss]) -> set[CaseAndCheck]:
    return {(loss.name, loss.check) for loss in uncovered([Loss("case", *pair) for pair in broke], accepted)}


def _scores_worse(
    run: Run, broke: Iterable[CaseAndCheck], figures: Iterable[str], imbalances: Iterable[Imbalance] = ()
) -> ScoresWorse | None:
    pairs, fallen = frozenset(broke), {name: figure_value(run, name) for name in sorted(figures)}
    if not (pairs or fallen):
        return None
    return ScoresWorse(cases=cases_of(pairs), broke=pairs, fallen=fallen, imbalances=tuple(imbalances))


def _shown_only_by_old_tests(given: GateInput, on_old_tests: Run, broke: Iterable[CaseAndCheck]) -> set[CaseAndCheck]:
    """Return the broken cases that score higher on today's tests, or that today's tests no longer score."""
    today = given.side.run.cases
    return {(case, c) for case, c in broke if today[case].scores.get(c, 1) > on_old_tests.cases[case].scores[c]}


def _split_off_hidden(
    given: GateInput, loss: ScoresWorse, hidden: Collection[CaseAndCheck], edits: Sequence[Edit]
) -> list[Finding]:
    """Return the loss as findings: the part that today's tests show, and the part that the edits to them hide."""
    if not edits:
        return [loss]
    run, hidden = given.side.run, loss.broke.intersection(hidden)
    figures = {name: value for name, value in loss.fallen.items() if figure_value(run, name) <= value}
    visible = replace(loss, fallen=figures)
    visible = visible.only(visible.losses - {Loss("case", *pair) for pair in hidden})
    findings: list[Finding] = [visible] if visible.losses else []
    if hidden or len(figures) < len(loss.fallen):
        system = system_id(run)
        findings.append(
            EffectHidden(edits=tuple(edits), cases=cases_of(hidden), measured=True, system=system, effect=loss.effect)
        )
    return findings


def slack_of(since_reference: Comparison | None) -> float:
    """Return how far a figure may end under its accepted value by chance."""
    return (since_reference and since_reference.limits and since_reference.limits.drop) or DEFAULT_SLACK


def figure_value(run: Run, name: str) -> float:
    """Return a figure's value in a run. A check's name stands for its mean score."""
    for figure in run.figures:
        if figure.name == name:
            return round(figure.value or 0, 4)
    checks = {rule.name for rule in run.setup.rules if rule.name == name or (rule.case and name == OWN_CHECKS)}
    scores = [score for result in run.cases.values() for check, score in result.scores.items() if check in checks]
    return round(fmean(scores or [0]), 4)
