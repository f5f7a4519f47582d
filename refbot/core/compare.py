"""Compares a run with a reference, and says how each case and each figure changed."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from refbot.core import aggregates
from refbot.core.comparison import CaseScoreChange, CaseStatus, Comparison, MetricChange
from refbot.core.edits import edits
from refbot.core.noise import series
from refbot.core.noise.flips import FlipTestResult, confirm_flips, count_unsteady, find_flip
from refbot.core.noise.limits import limits
from refbot.core.noise.rule import NoiseTestResult, Rerun, weigh
from refbot.core.noise.suspects import DOWN, UP, suspect
from refbot.core.records.reference import Reference, ReferenceCase
from refbot.core.records.runs import Aggregate, CaseResult, Rule, Run, RunConfig, same_case
from refbot.core.systems import sends_other_prompts

_BY_DIRECTION: dict[int, CaseStatus] = {DOWN: "worse", UP: "improved"}


def stored_looks(run: Run) -> Rerun:
    """Return a function that answers second looks from those stored in the run, with no live call."""

    def look(cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        held = run.second_looks[number - 1] if number <= len(run.second_looks) else {}
        return {case: held[case] for case in cases if case in held}

    return look


def compare(
    reference: Reference, run: Run, look: Rerun, budget: float = 1, *, single_cases: bool = True
) -> tuple[Comparison, list[dict[str, CaseResult]]]:
    """Compare a run with a reference. Return the comparison and the second looks that it took.

    `look` asks cases again. `budget` is this target's share of the suite's allowance for false alarms.
    """
    old_rules = {rule.name: rule for rule in reference.setup.rules}
    rules = common_checks(reference.setup, run.setup)
    statuses = _unmatched(reference, run, rules)
    rows = {case: reference.cases[case] for case in sorted(run.cases) if case not in statuses}
    now = {case: _common(rows[case], run.cases[case], rules) for case in rows}
    figures = [
        aggregate
        for aggregate in aggregates.expand(
            aggregates.with_defaults(run.setup.aggregates, rules.values()), [*now.values()]
        )
        if aggregate.of in rules or not aggregate.of
    ]

    varied = {case: result for case, result in now.items() if not _is_as_always(rows[case], result)}
    shifts = _certain(rows, varied, rules)
    settled = {shift.case for shift in shifts}
    open_cases = {case: result for case, result in now.items() if case not in settled}
    by_flips = run.setup.gate == "balance" and sends_other_prompts(reference, run)
    evidence = NoiseTestResult()
    if varied:
        evidence = _weigh(reference, run, open_cases, rules, figures, look, budget, single_cases and not by_flips)
    flips = _test_flips(reference, open_cases, rules, look, budget) if single_cases and by_flips else FlipTestResult()
    evidence.moved_cases += flips.confirmed
    evidence.undecided |= {flip.case: failed for flip, failed in flips.undecided if flip.direction == DOWN}
    for moved in evidence.moved_cases:
        scores = [now[moved.case].scores[moved.check], *moved.looks]
        shifts.append(CaseScoreChange(moved.case, moved.check, _BY_DIRECTION[moved.direction], moved.past, scores))
    named = {(shift.case, shift.check) for shift in shifts}
    statuses |= dict.fromkeys(now, "unchanged")
    for case, result in varied.items():
        for check, score in result.scores.items():
            cell = rows[case].checks[check]
            if score != cell.score and (case, check) not in named:
                shifts.append(CaseScoreChange(case, check, "within noise", cell.runs, [score]))
    order = {name: index for index, name in enumerate(rules)}
    shifts.sort(key=lambda shift: (shift.case, order[shift.check]))
    for status in ("within noise", "improved", "could not judge", "worse"):
        cases = evidence.undecided if status == "could not judge" else [s.case for s in shifts if s.status == status]
        statuses |= dict.fromkeys(cases, status)

    before = now | {
        case: _common(rows[case], rows[case].result(reference.median), rules, result) for case, result in varied.items()
    }
    moved_floors = [name for name, rule in rules.items() if rule.threshold != old_rules[name].threshold]
    comparison = Comparison(
        cases=dict(sorted(statuses.items())),
        shifts=shifts,
        movements=[m for a in figures if (m := _movement(a, rules, before.values(), now.values(), evidence, shifts))],
        fallen=sorted(name for name, direction in evidence.moved_figures.items() if direction == DOWN),
        risen=sorted(name for name, direction in evidence.moved_figures.items() if direction == UP),
        edits=edits(reference, run),
        rule_changes=[
            case
            for case, result in now.items()
            if moved_floors
            and any(
                rules[name].passes(result.scores[name]) != old_rules[name].passes(result.scores[name])
                for name in moved_floors
                if name in result.scores
            )
        ],
        undecided=evidence.undecided,
        limits=limits(rows, rules, len(reference.runs), budget),
        by_flips=by_flips,
        maybe_fixed={(flip.case, flip.check): failed for flip, failed in flips.undecided if flip.direction == UP},
    )
    return comparison, evidence.looks


def common_checks(old: RunConfig, new: RunConfig) -> dict[str, Rule]:
    """Return, by name, today's checks that scored the same way in the old run."""
    hashes = {rule.name: rule.hash for rule in old.rules if rule.kind == "check"}
    return {rule.name: rule for rule in new.rules if rule.kind == "check" and hashes.get(rule.name) == rule.hash}


def _unmatched(reference: Reference, run: Run, rules: Mapping[str, Rule]) -> dict[str, CaseStatus]:
    """Return the status of each case that cannot be compared, such as a new, edited or removed one."""
    statuses: dict[str, CaseStatus] = dict.fromkeys(reference.cases.keys() - run.cases.keys(), "removed")
    for case, result in run.cases.items():
        row = reference.cases.get(case)
        if result.suspended:
            statuses[case] = "suspended"
        elif result.error:
            statuses[case] = "could not judge"
        elif row is None or row.suspended:
            statuses[case] = "new"
        elif not same_case(row.hash, result.hash) or (
            result.scores and not any(n in rules and n in row.checks for n in result.scores)
        ):
            statuses[case] = "edited"
    return statuses


def _common(
    row: ReferenceCase, result: CaseResult, rules: Mapping[str, Rule], like: CaseResult | None = None
) -> CaseResult:
    """Return the result with only the checks that both sides scored, and with the case's current tags."""
    today = like or result
    if result.scores.keys() == rules.keys() == row.checks.keys() == today.scores.keys() and not result.labels:
        return result if result.tags == today.tags else replace(result, tags=today.tags)
    scores = {n: s for n, s in result.scores.items() if n in rules and n in row.checks and n in today.scores}
    labels = {n: p for n, p in (result.labels or {}).items() if n in scores and row.checks[n].expected is not None}
    return CaseResult(result.hash, today.tags, "", result.fingerprint, scores, labels or None)


def _is_as_always(row: ReferenceCase, result: CaseResult) -> bool:
    """Return True if a case has no labels, and the scores that it had in every run. Most cases are like this."""
    for check, score in result.scores.items():
        cell = row.checks[check]
        if cell.runs.count(score) < len(cell.runs) or cell.score != score or cell.expected is not None:
            return False
    return True


def _certain(
    rows: Mapping[str, ReferenceCase], now: Mapping[str, CaseResult], rules: Mapping[str, Rule]
) -> list[CaseScoreChange]:
    """Return the changes that need no statistical test, because the same reply now gets a different score."""
    shifts = []
    for case, result in now.items():
        row = rows[case]
        for check, score in result.scores.items():
            runs, rule = row.checks[check].runs, rules[check]
            if min(runs) == score == max(runs) or not rule.repeatable:
                continue
            same = [past for past, reply in zip(runs, row.replies, strict=True) if reply == result.fingerprint]
            if same and (score < min(same) - rule.tolerance or score > max(same) + rule.tolerance):
                shifts.append(CaseScoreChange(case, check, "worse" if score < min(same) else "improved", same, [score]))
    return shifts


def _weigh(
    reference: Reference,
    run: Run,
    now: Mapping[str, CaseResult],
    rules: Mapping[str, Rule],
    figures: Sequence[Aggregate],
    look: Rerun,
    budget: float,
    single_cases: bool,
) -> NoiseTestResult:
    """Test which of the score changes are too large to be noise, taking second looks where needed."""
    # When replaying an unchanged system, ignore a score change if one of the reference's runs had the same reply and
    # score. Count it in a live run, or after a prompt or model change: a rare reply may have become the usual one.
    same_system = (run.setup.system_hash, run.answered_by) == (reference.setup.system_hash, reference.answered_by)
    old_news = (same_system and not run.live) or any(column.id == run.id for column in reference.runs)
    moved = [
        (case, check, score)
        for case, result in now.items()
        for check, score in result.scores.items()
        if score != (row := reference.cases[case]).checks[check].score
        and not (old_news and (result.fingerprint, score) in zip(row.replies, row.checks[check].runs, strict=True))
    ]
    relabelled = (
        pair[1] != reference.cases[case].checks[check].answers[reference.median]
        for case, result in now.items()
        for check, pair in (result.labels or {}).items()
    )
    if not moved and (old_news or not any(relabelled)):
        return NoiseTestResult()
    suspects = [
        found
        for case, check, score in moved
        if single_cases and (found := suspect(case, rules[check], reference.cases[case].checks[check].runs, score))
    ]

    def common_look(cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        return {
            case: result if result.error else _common(reference.cases[case], result, rules)
            for case, result in look(cases, number).items()
        }

    declared = [aggregate for aggregate in figures if aggregate.name not in rules or aggregate.type != "mean_score"]
    return weigh(series.build(rules, declared, reference.cases, now), suspects, now, common_look, budget)


def _test_flips(
    reference: Reference, now: Mapping[str, CaseResult], rules: Mapping[str, Rule], look: Rerun, budget: float
) -> FlipTestResult:
    flips = (
        find_flip(case, rules[check], reference.cases[case].checks[check].runs, score)
        for case, result in now.items()
        for check, score in result.scores.items()
    )
    return confirm_flips(list(filter(None, flips)), look, count_unsteady(reference.cases, rules), budget)


def _movement(
    aggregate: Aggregate,
    rules: Mapping[str, Rule],
    past: Collection[CaseResult],
    now: Collection[CaseResult],
    evidence: NoiseTestResult,
    shifts: Sequence[CaseScoreChange],
) -> MetricChange | None:
    """Return how one figure changed, or None if the run or the reference has no value for it."""
    counted = rules if aggregate.of else aggregates.scoring_rules(rules.values())
    before, after = (aggregates.measure(aggregate, counted, results) for results in (past, now))
    if before.value is None or after.value is None:
        return None
    if before.value == after.value:
        return MetricChange(before, after, "unchanged")
    direction = DOWN if after.value < before.value else UP
    status = _BY_DIRECTION[direction]
    explained = any(shift.status == status and aggregate.of in (shift.check, "") for shift in shifts)
    beyond = abs(after.value - before.value) > aggregate.tolerance + 1e-9
    real = evidence.moved_figures.get(aggregate.name) == direction or (explained and beyond)
    return MetricChange(before, after, status if real else "within noise")
