"""Finds the cases that one change fixed and broke, by comparing it with the state just before it.

The reference knows only what was promoted. Where the base branch has moved past it, the base branch's own replies
say how a case stood.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.compare import common_checks, compare
from refbot.core.comparison import CaseScoreChange, Comparison, MetricChange
from refbot.core.noise.flips import confirm_flips, count_unsteady, find_flip, steady_verdict
from refbot.core.noise.rule import Rerun
from refbot.core.noise.suspects import DOWN, UP, Suspect
from refbot.core.promotion.build import build_reference
from refbot.core.records.reference import Reference
from refbot.core.records.runs import CaseResult, Rule, Run, same_case
from refbot.core.systems import sends_other_prompts, sends_other_requests

BASE_LOOKS = 4  # How often the base branch's system is asked again about a case that the reference cannot vouch for.

CaseAndCheck = tuple[str, str]


class AskableRun(Struct, frozen=True):
    """A run, with the function that takes second looks at its cases."""

    run: Run
    look: Rerun


class Trade(Struct, frozen=True):
    """What a change fixed and what it broke."""

    fixed: Sequence[CaseScoreChange] = ()
    broke: Sequence[CaseScoreChange] = ()
    movements: Sequence[MetricChange] = ()  # Each figure before and after the change.
    fallen: Sequence[str] = ()  # The figures that are lower than on the base branch, beyond chance.
    maybe_fixed: Mapping[CaseAndCheck, CaseResult] = {}  # With the look that is missing.
    maybe_broke: Mapping[str, CaseResult] = {}
    edits_system: bool = False  # The change alters what is sent to the model.

    @property
    def fixed_cases(self) -> list[str]:
        """The fixed cases. One that also broke on another check is not among them."""
        return sorted({change.case for change in self.fixed}.difference(self.broken_cases))

    @property
    def broken_cases(self) -> list[str]:
        return sorted({change.case for change in self.broke})


def trade_against_reference(comparison: Comparison) -> Trade:
    """Return the cases that a run fixed and broke since the reference."""
    fixed, broke = comparison.changes("improved"), comparison.changes("worse")
    return Trade(fixed, broke, comparison.movements, maybe_fixed=comparison.maybe_fixed)


def find_trade(
    reference: Reference, comparison: Comparison, now: AskableRun, before: AskableRun | None, budget: float
) -> Trade:
    """Return what the change from `before` to `now` fixed and broke. `comparison` is that of `now` with the reference.

    Without `before`, the reference stands for the state before the change. Under `gate: strict` the comparison has
    already tested the cases that pass in the reference, so they are not tested for breaking again.
    """
    before = before or AskableRun(reference.run(reference.median), lambda _cases, _number: {})
    rules, known_rules = (common_checks(old.setup, now.run.setup) for old in (before.run, reference))
    base_has_other_system = sends_other_prompts(reference, before.run)
    moved_on = base_has_other_system or not reference.setup.matches(before.run.setup)
    other_requests = sends_other_requests(before.run, now.run)
    is_balance = now.run.setup.gate == "balance"
    certain, flips, to_ask = [], [], []
    for case, rule, old, new in _changed_verdicts(before.run, now.run, rules):
        past = _reference_scores(reference, now.run, case, rule) if rule.name in known_rules else ()
        was_passing = rule.passes(old)
        vouched_for = bool(past) and steady_verdict(rule, past) == was_passing
        if vouched_for and was_passing and not is_balance:
            continue
        if rule.repeatable and before.run.cases[case].fingerprint == now.run.cases[case].fingerprint:
            certain.append(CaseScoreChange(case, rule.name, "worse" if was_passing else "improved", [old], [new]))
        elif other_requests and vouched_for:
            flips.append(find_flip(case, rule, past, new))
        elif other_requests and moved_on and (not past or base_has_other_system):
            to_ask.append((case, rule))
    asked, unknown = _ask_base(before, to_ask)
    flips += [find_flip(case, rule, past, now.run.cases[case].scores[rule.name]) for case, rule, past in asked]
    unsteady = count_unsteady(reference.cases, known_rules) + len(to_ask) - len(asked)
    tested = confirm_flips(list(filter(None, flips)), now.look, unsteady, budget)
    changes = certain + [_as_change(flip, now.run) for flip in tested.confirmed]
    unknown += [((flip.case, flip.check), flip.direction, failed) for flip, failed in tested.undecided]
    if comparison.by_flips and not base_has_other_system:
        changes += _flips_behind_a_rare_draw(reference, comparison, before.run, changes)
    figures = _compare_figures(before.run, now, budget, test=is_balance and other_requests) if moved_on else None
    return Trade(
        fixed=[change for change in changes if change.status == "improved"],
        broke=[change for change in changes if change.status == "worse"],
        movements=(figures or comparison).movements,
        fallen=figures.fallen if figures and is_balance and other_requests else (),
        maybe_fixed={pair: failed for pair, direction, failed in unknown if direction == UP},
        maybe_broke={case: failed for (case, _), direction, failed in unknown if direction == DOWN},
        edits_system=other_requests,
    )


def _flips_behind_a_rare_draw(
    reference: Reference, comparison: Comparison, base: Run, found: Sequence[CaseScoreChange]
) -> list[CaseScoreChange]:
    """Return the flips of steady cases whose recording on the base branch is one of the reference's rare exceptions."""
    known = {(change.case, change.check) for change in found}
    return [
        change
        for change in (*comparison.changes("worse"), *comparison.changes("improved"))
        if (change.case, change.check) not in known and change.case in base.cases
        if (base.cases[change.case].fingerprint, base.cases[change.case].scores.get(change.check, -1))
        in zip(
            reference.cases[change.case].replies, reference.cases[change.case].checks[change.check].runs, strict=True
        )
    ]


def _changed_verdicts(old: Run, new: Run, rules: Mapping[str, Rule]) -> Iterator[tuple[str, Rule, float, float]]:
    """Yield each case and check that passes in one run and fails in the other, with both scores."""
    for case, result in new.cases.items():
        was = old.cases.get(case)
        if was is None or was.scores == result.scores or not same_case(was.hash, result.hash):
            continue
        for name, score in result.scores.items():
            if name in rules and name in was.scores:
                rule, old_score = rules[name], was.scores[name]
                if rule.passes(old_score) != rule.passes(score) and abs(score - old_score) > rule.tolerance:
                    yield case, rule, old_score, score


def _reference_scores(reference: Reference, run: Run, case: str, rule: Rule) -> Sequence[float]:
    row = reference.cases.get(case)
    known = row and rule.name in row.checks and same_case(row.hash, run.cases[case].hash)
    return row.checks[rule.name].runs if row and known else ()


def _ask_base(
    base: AskableRun, wanted: Sequence[tuple[str, Rule]]
) -> tuple[list[tuple[str, Rule, list[float]]], list[tuple[CaseAndCheck, int, CaseResult]]]:
    """Ask the base branch's system again, and return the cases whose verdict held there, with their scores.

    The second list has the cases that lack a look, each with the way in which it may have moved.
    """
    pending = [(case, rule, [base.run.cases[case].scores[rule.name]]) for case, rule in wanted]
    unknown = []
    for number in range(1, BASE_LOOKS + 1):
        if not pending:
            break
        results, steady = base.look(sorted({case for case, _, _ in pending}), number), []
        for case, rule, scores in pending:
            result, was_passing = results[case], rule.passes(scores[0])
            if result.error:
                unknown.append(((case, rule.name), DOWN if was_passing else UP, result))
            elif rule.passes(result.scores[rule.name]) == was_passing:
                steady.append((case, rule, [*scores, result.scores[rule.name]]))
        pending = steady
    return pending, unknown


def _as_change(flip: Suspect, run: Run) -> CaseScoreChange:
    scores = [run.cases[flip.case].scores[flip.check], *flip.looks]
    return CaseScoreChange(flip.case, flip.check, "worse" if flip.direction == DOWN else "improved", flip.past, scores)


def _compare_figures(base: Run, now: AskableRun, budget: float, *, test: bool) -> Comparison:
    """Compare the figures with those of the base branch's one run. Second looks are taken only to `test` a fall."""
    scored = replace(base, id="base", cases={case: result for case, result in base.cases.items() if not result.error})
    look: Rerun = now.look if test else lambda _cases, _number: {}
    # The test against the reference has the suite's main share of false alarms, so this one gets half.
    return compare(build_reference([scored], [], base.origin.at), now.run, look, budget / 2, single_cases=False)[0]
