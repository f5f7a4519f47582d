"""The one comparison: it says how each case and each figure changed from one side to the other.

The known scores pick what seems to have moved. That is asked again on both sides, and the new answers decide.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Aggregate, CaseResult, Rule, Run, RunConfig, same_case
from refbot.verdict import aggregates
from refbot.verdict.comparison import COMPARED, CaseAndCheck, CaseScoreChange, CaseStatus, Comparison, MetricChange
from refbot.verdict.edits import edits
from refbot.verdict.noise import series
from refbot.verdict.noise.cases import DOWN, UP, Suspect, find_suspect, settle_cases
from refbot.verdict.noise.figures import Results, SuspectFigure, find_suspect_figures, settle_figures
from refbot.verdict.noise.limits import limits
from refbot.verdict.noise.series import Series
from refbot.verdict.sides import Answers, Ask, Side, side_of
from refbot.verdict.systems import find_version_change

_STATUSES: dict[int, CaseStatus] = {DOWN: "worse", UP: "improved"}


class Measures(Struct, frozen=True):
    """What a comparison looks at, apart from the checks that both sides have."""

    alarm_share: float = 1  # This comparison's share of the false alarms that its suite may raise.
    same_replies: Collection[str] = frozenset()  # The cases on which chance plays no part, as both have one reply.
    tolerance_used: Mapping[str, float] = {}  # How much of each check's tolerance earlier changes have used up.
    figures: bool = True


def compare(before: Side, after: Side, measures: Measures) -> Comparison:
    """Compare two sides, and ask them again as far as that needs.

    If the earlier side's known scores turn out to be out of date, it is asked on every case, which may show more.
    """
    rules = common_checks(before.run.setup, after.run.setup)
    unmatched = _unmatched(before.run, after.run, rules)
    cases = [case for case in sorted(after.run.cases) if case not in unmatched]
    test = _Test(rules, cases, after, measures)
    same_model = before.run.setup.key.model_id == after.run.setup.key.model_id
    if same_model and find_version_change(before.run, after.run):
        before = asked_anew(before, test.open_cases) or before
    test.run(before)
    if test.is_outdated and (anew := asked_anew(before, test.open_cases)):
        test.run(anew)
    return test.result(unmatched)


def compare_with_reference(reference: Reference, after: Side, alarm_share: float = 1) -> Comparison:
    """Compare a side with a reference, and add how the suite was edited since and what it can detect."""
    run, same_replies = after.run, set()
    if run.narrowed:
        reference = replace(reference, cases={case: row for case, row in reference.cases.items() if case in run.cases})
    # A replay of one of the reference's own replies is nothing new. In a live run or after an edit to the system,
    # the same reply does count, because a rare reply may have become the usual one.
    same_system = (run.setup.system_hash, run.answered_by) == (reference.setup.system_hash, reference.answered_by)
    if (same_system and not run.live) or any(column.id == run.id for column in reference.runs):
        same_replies = {
            c for c, row in reference.cases.items() if (r := run.cases.get(c)) and r.fingerprint in row.replies
        }
    result = compare(side_of(reference), after, Measures(alarm_share, same_replies))
    rules, old = common_checks(reference.setup, run.setup), {rule.name: rule for rule in reference.setup.rules}
    rows = {case: reference.cases[case] for case, status in result.cases.items() if status in COMPARED}
    moved = [name for name, rule in rules.items() if rule.threshold != old[name].threshold]
    rule_changes = [
        case
        for case in (rows if moved else ())
        if any(
            rules[n].passes(score) != old[n].passes(score) for n, score in run.cases[case].scores.items() if n in moved
        )
    ]
    detectable = limits(rows, rules, len(reference.runs), alarm_share)
    return replace(result, edits=edits(reference, run), rule_changes=rule_changes, limits=detectable)


def common_checks(old: RunConfig, new: RunConfig) -> dict[str, Rule]:
    """Return, by name, today's checks that scored the same way in the old run. None did if only `samples` differs."""
    if old.system_hash == new.system_hash and old.key.env_hash != new.key.env_hash:
        return {}
    hashes = {rule.name: rule.hash for rule in old.rules if rule.kind == "check"}
    return {rule.name: rule for rule in new.rules if rule.kind == "check" and hashes.get(rule.name) == rule.hash}


def _unmatched(old: Run, new: Run, rules: Mapping[str, Rule]) -> dict[str, CaseStatus]:
    """Return the status of each case that cannot be compared, such as a new, edited or removed one."""
    statuses: dict[str, CaseStatus] = dict.fromkeys(old.cases.keys() - new.cases.keys(), "removed")
    for case, result in new.cases.items():
        was = old.cases.get(case)
        if result.suspended:
            statuses[case] = "suspended"
        elif result.error:
            statuses[case] = "could not judge"
        elif was is None or was.suspended or was.error:
            statuses[case] = "new"
        elif not same_case(was.hash, result.hash) or (
            result.scores and not any(name in rules and name in was.scores for name in result.scores)
        ):
            statuses[case] = "edited"
    return statuses


def asked_anew(side: Side, cases: Sequence[str]) -> Side | None:
    """Return the side with its first second look in place of all that is known, or None if it cannot be asked."""
    fresh = {case: result for case, result in side.ask(cases, 1).items() if not result.error} if cases else {}
    if not fresh:
        return None
    return Side(
        replace(side.run, cases=side.run.cases | fresh),
        lambda asked, number: side.ask(asked, number + 1),
        lambda case: [fresh[case]] if case in fresh else side.known(case),
    )


def _restricted(result: CaseResult, other: CaseResult, rules: Mapping[str, Rule], tags: tuple[str, ...]) -> CaseResult:
    """Return a result with only the checks and labels that the other one has too, and with these tags."""
    if result.scores.keys() == rules.keys() == other.scores.keys() and not result.labels and result.tags == tags:
        return result
    scores = {name: score for name, score in result.scores.items() if name in rules and name in other.scores}
    labels = {
        name: pair for name, pair in (result.labels or {}).items() if name in scores and name in (other.labels or ())
    }
    return replace(result, tags=tags, scores=scores, labels=labels or None)


class _Test:
    """Collects what moved among the cases that both sides have."""

    def __init__(self, rules: Mapping[str, Rule], cases: Sequence[str], after: Side, measures: Measures) -> None:
        self._rules, self._cases, self._after, self._measures = rules, cases, after, measures
        self.open_cases = [case for case in cases if case not in measures.same_replies]
        self.is_outdated = False
        self._certain: list[CaseScoreChange] = []
        self._suspects: dict[CaseAndCheck, Suspect] = {}
        self._figures: dict[tuple[str, ...], SuspectFigure] = {}
        self._failed: dict[str, CaseResult] = {}
        self._asked_before = False

    def run(self, before: Side) -> None:
        """Test the cases and then the figures. What an earlier call has confirmed stays confirmed."""
        self._before, rules, share = before, self._rules, self._measures.alarm_share
        old, new = before.run.cases, self._after.run.cases
        self._now = {case: _restricted(new[case], old[case], rules, new[case].tags) for case in self._cases}
        is_first = not self.is_outdated
        if is_first:
            self._certain = list(self._find_certain())
            settled = {change.case for change in self._certain}
            self.open_cases = [case for case in self.open_cases if case not in settled]
        past, known = (
            {case: self._alike(case, side.known(case)) for case in self.open_cases} for side in (before, self._after)
        )
        asks = (self._comparable(before.ask), self._comparable(self._after.ask))

        suspects = [one for one in self._find_suspects(past, known) if not self._is_settled(one)]
        self._note(settle_cases(suspects, *asks, share))
        self._suspects |= {(one.case, one.check): one for one in suspects}
        self.is_outdated = any(one.state == "moved on both sides" for one in suspects)
        if not (self._measures.figures and self.open_cases) or (is_first and self.is_outdated):
            return

        moved = [one for one in self._suspects.values() if one.state == "moved"]
        figures = find_suspect_figures(self._series(past), known, moved, share)
        figures = [one for one in figures if one.series.names not in self._figures]
        self._note(settle_figures(figures, known, *asks, share))
        self._figures |= {one.series.names: one for one in figures}
        self.is_outdated = any(one.outdated for one in figures)

    def _is_settled(self, suspect: Suspect) -> bool:
        earlier = self._suspects.get((suspect.case, suspect.check))
        return earlier is not None and earlier.state != "chance"

    def _note(self, answers: Answers) -> None:
        self._failed |= answers.failed
        self._asked_before |= any(answers.before.values())

    def _alike(self, case: str, results: Sequence[CaseResult]) -> list[CaseResult]:
        now = self._now[case]
        distinct = {id(result): result for result in results}
        alike = {key: _restricted(result, now, self._rules, now.tags) for key, result in distinct.items()}
        return [alike[id(result)] for result in results]

    def _comparable(self, ask: Ask) -> Ask:
        return lambda cases, number: {case: self._alike(case, [one])[0] for case, one in ask(cases, number).items()}

    def _find_certain(self) -> Iterator[CaseScoreChange]:
        """Yield the changes that need no test, because the same reply now gets a different score."""
        for case, now in self._now.items():
            was = self._before.run.cases[case]
            if was.fingerprint == now.fingerprint and now.scores.items() <= was.scores.items():
                continue
            same_reply = [result for result in self._before.known(case) if result.fingerprint == now.fingerprint]
            for check, score in now.scores.items() if same_reply else ():
                past, rule = [result.scores[check] for result in same_reply], self._rules[check]
                if rule.repeatable and not min(past) - rule.tolerance <= score <= max(past) + rule.tolerance:
                    yield CaseScoreChange(case, check, "worse" if score < min(past) else "improved", past, [score])

    def _find_suspects(self, past: Results, known: Results) -> Iterator[Suspect]:
        for case in self.open_cases:
            for check, score in self._now[case].scores.items():
                if any(result.scores[check] != score for result in past[case]):
                    others = [result.scores[check] for result in known[case]]
                    others.remove(score)
                    old = [result.scores[check] for result in past[case]]
                    if suspect := find_suspect(case, self._rules[check], old, [score, *others]):
                        yield suspect

    def _aggregates(self) -> list[Aggregate]:
        declared = aggregates.with_defaults(self._after.run.setup.aggregates, self._rules.values())
        return [
            one for one in aggregates.expand(declared, list(self._now.values())) if one.of in self._rules or not one.of
        ]

    def _series(self, past: Results) -> list[Series]:
        declared = [one for one in self._aggregates() if one.name not in self._rules or one.type != "mean_score"]
        found = series.build(self._rules, declared, past, {case: self._now[case] for case in past})
        used = self._measures.tolerance_used
        return [
            replace(one, tolerance=max(0, one.tolerance - max(used.get(c, 0) for c in one.checks))) for one in found
        ]

    def result(self, unmatched: Mapping[str, CaseStatus]) -> Comparison:
        directions = {
            name: one.direction for one in self._figures.values() if one.state == "moved" for name in one.series.names
        }
        suspects = self._suspects.values()
        shifts = [*self._certain, *(_as_change(one) for one in suspects if self._has_moved(one))]
        named, old = {shift.pair for shift in shifts}, self._before.run.cases
        differing = [case for case, now in self._now.items() if now.labels or now.scores != old[case].scores]
        for case in differing:
            for check, score in self._now[case].scores.items():
                if score != old[case].scores[check] and (case, check) not in named:
                    past = [result.scores[check] for result in self._before.known(case)]
                    shifts.append(CaseScoreChange(case, check, "within noise", past, [score]))
        order = {name: index for index, name in enumerate(self._rules)}
        shifts.sort(key=lambda shift: (shift.case, order[shift.check]))

        open_suspects = [one for one in suspects if one.state == "undecided"]
        open_figures = [one for one in self._figures.values() if one.state == "undecided" and one.direction == DOWN]
        in_doubt = {one.case for one in open_suspects if one.direction == DOWN}
        in_doubt.update(case for one in open_figures for case in one.series.past if case in self._failed)
        statuses: dict[str, CaseStatus] = dict.fromkeys(self._cases, "unchanged")
        statuses |= unmatched
        for status in ("within noise", "improved", "could not judge", "worse"):
            listed = in_doubt if status == "could not judge" else (s.case for s in shifts if s.status == status)
            statuses |= dict.fromkeys(listed, status)

        was = self._now | {case: self._alike(case, [old[case]])[0] for case in differing}
        movements = (_movement(one, self._rules, was, self._now, directions, shifts) for one in self._aggregates())
        cleared = {name for one in self._figures.values() if one.state == "chance" for name in one.series.names}
        cleared |= {one.case for one in suspects if one.state == "chance"} - {case for case, _ in named}
        return Comparison(
            cases=dict(sorted(statuses.items())),
            shifts=shifts,
            movements=list(filter(None, movements)),
            fallen=sorted(name for name, direction in directions.items() if direction == DOWN),
            risen=sorted(name for name, direction in directions.items() if direction == UP),
            undecided={case: self._failed[case] for case in sorted(in_doubt)},
            maybe_fixed={(one.case, one.check): self._failed[one.case] for one in open_suspects if one.direction == UP},
            on_both_sides=[_as_change(one) for one in suspects if one.state == "moved on both sides"],
            cleared=frozenset(cleared),
            asked_before=self._asked_before,
        )

    def _has_moved(self, suspect: Suspect) -> bool:
        """Return True if a case moved. Within a figure that moved, naming it adds no alarm, so one repeat is enough."""
        if suspect.state != "out of looks" or suspect.contrary or not suspect.repeats:
            return suspect.state == "moved"
        return any(
            one.state == "moved" and one.direction == suspect.direction and suspect.check in one.series.checks
            for one in self._figures.values()
            if suspect.case in one.series.past
        )


def _as_change(one: Suspect) -> CaseScoreChange:
    past = one.past if one.shared > 1 else [*one.past, *one.before]
    return CaseScoreChange(one.case, one.check, _STATUSES[one.direction], past, [*one.known, *one.after])


def _movement(
    aggregate: Aggregate,
    rules: Mapping[str, Rule],
    past: Mapping[str, CaseResult],
    now: Mapping[str, CaseResult],
    directions: Mapping[str, int],
    shifts: Sequence[CaseScoreChange],
) -> MetricChange | None:
    """Return how one figure changed, or None if a side has no value for it."""
    counted = rules if aggregate.of else aggregates.scoring_rules(rules.values())
    before, after = (aggregates.measure(aggregate, counted, results.values()) for results in (past, now))
    if before.value is None or after.value is None:
        return None
    if before.value == after.value:
        return MetricChange(before, after, "unchanged")
    direction = DOWN if after.value < before.value else UP
    status = _STATUSES[direction]
    explained = any(shift.status == status and aggregate.of in (shift.check, "") for shift in shifts)
    beyond = abs(after.value - before.value) > aggregate.tolerance + 1e-9
    real = directions.get(aggregate.name) == direction or (explained and beyond)
    return MetricChange(before, after, status if real else "within noise")
