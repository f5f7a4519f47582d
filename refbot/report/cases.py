"""Builds the list of every case for the HTML report: how each one did, and the evidence for that."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from refbot.core.records.runs import CaseResult, failed_rules, same_case
from refbot.report.case_record import CaseRecord, CheckDetail, ReplyDetail
from refbot.report.model import OUTCOMES, CaseReport, CheckHistory, LaneAnswer, Mark
from refbot.report.outcome import LaneResult, TargetOutcome
from refbot.report.selection import shown_changes, shown_lane
from refbot.verdict.comparison import CaseStatus

_BY_STATUS: dict[CaseStatus, str] = {
    "worse": "worse than the reference",
    "improved": "better than the reference",
    "within noise": "moved within noise",
    "new": "new",
    "edited": "edited",
    "removed": "removed",
    "could not judge": "could not judge",
}


def build_cases(targets: Sequence[TargetOutcome]) -> list[CaseReport]:
    """Return every case of these targets, with those that need attention first."""
    cases: list[CaseReport] = []
    for target in targets:
        if lane := shown_lane(target):
            builder = _CaseBuilder(target, lane)
            cases += map(builder.build, {**lane.run.cases, **builder.statuses})
    rank = {outcome: position for position, outcome in enumerate(OUTCOMES)}
    return sorted(cases, key=lambda case: rank[case.outcomes[0]])


def _failures(lane: LaneResult) -> dict[str, list[str]]:
    """Return the checks and contracts that each case fails. A redacted run has the contracts only in its breaches."""
    rules = {rule.name: rule for rule in lane.run.setup.rules}
    failed = {case: failed_rules(result, rules) for case, result in lane.run.cases.items()}
    for breach in lane.run.breaches:
        for case in breach.cases:
            if breach.contract not in failed[case]:
                failed[case].append(breach.contract)
    return failed


class _CaseBuilder:
    def __init__(self, target: TargetOutcome, lane: LaneResult) -> None:
        self._target, self._lane = target, lane
        self._other = target.live if lane is target.recorded else target.recorded
        self._rules = {rule.name: rule for rule in lane.run.setup.rules}
        self._old_rules = {rule.name: rule for rule in target.reference.setup.rules} if target.reference else {}
        self._failed = _failures(lane)
        self._failed_in_other = _failures(self._other) if self._other else {}
        self.statuses = lane.comparison.cases if lane.comparison else {}

    def build(self, case: str) -> CaseReport:
        result, explanation = self._lane.run.cases.get(case, CaseResult("")), self._target.explanation
        record = explanation.cases.get(case)
        record = record if record and record.sent else None
        lanes = [lane for lane in (self._lane, self._other) if lane and case in lane.run.cases]
        checks = [*self._failed.get(case, ()), *self._failed_in_other.get(case, ()), *self._looks.get(case, ())]
        return CaseReport(
            target=self._target.target_id,
            case=case,
            outcomes=self._outcomes(case, result),
            checks=list(dict.fromkeys(checks)),
            tags=result.tags,
            input=result.input,
            suspended=result.suspended,
            record=record,
            answers=[] if result.suspended else [self._answer(lane, case, record) for lane in lanes],
            history=self._history(case, result),
        )

    @cached_property
    def _listed(self) -> Mapping[str, set[str]]:
        """The cases of each outcome that the gate or the comparison has already listed."""
        redefined = self._target.suite_changes.redefined
        return {
            "broke": {change.case for change in shown_changes(self._lane, "worse")},
            "fixed": {change.case for change in shown_changes(self._lane, "improved")},
            "failing a redefined check": {case for one in redefined for case in one.now_failing},
            "passing only a redefined check": {case for one in redefined for case in one.now_passing},
        }

    @cached_property
    def _looks(self) -> Mapping[str, dict[str, list[float]]]:
        """The scores that moved, with their second looks, by case and check."""
        comparison, trade = self._lane.comparison, self._lane.decision.trade
        looks: dict[str, dict[str, list[float]]] = defaultdict(dict)
        for change in (*(comparison.shifts if comparison else ()), *(trade.moves if trade else ())):
            looks[change.case][change.check] = change.now
        return looks

    def _outcomes(self, case: str, result: CaseResult) -> list[str]:
        found = {outcome for outcome, cases in self._listed.items() if case in cases}
        status, failed = self.statuses.get(case, "unchanged"), self._failed.get(case, [])
        is_listed_already = status in ("worse", "improved", "within noise") and found & {"broke", "fixed"}
        if status in _BY_STATUS and not is_listed_already:
            found.add(_BY_STATUS[status])
        if any(self._rules[name].kind == "contract" for name in failed):
            found.add("broke a contract")
        if any(name in self._target.suite_changes.new_checks for name in failed):
            found.add("failing a new check")
        if result.suspended or result.error:
            found.add("suspended" if result.suspended else "could not judge")
        elif failed:
            found.add("failing")
        elif status != "removed":
            found.add("passing" if "broke" in found else self._live_trouble(case) or "passing")
        return [outcome for outcome in OUTCOMES if outcome in found]

    def _live_trouble(self, case: str) -> str:
        """Return what is wrong in the live run with a case that passes on its recording, or else ""."""
        live = self._target.live
        if live is None or live is self._lane:
            return ""
        if self._failed_in_other.get(case):
            return "failing only live"
        return "worse only live" if live.comparison and live.comparison.cases.get(case) == "worse" else ""

    def _answer(self, lane: LaneResult, case: str, record: CaseRecord | None) -> LaneAnswer:
        result, is_live = lane.run.cases[case], lane is self._target.live
        replies = (record.live if is_live else record.recorded) if record else []
        if not replies and not result.error:
            failed = (self._failed if lane is self._lane else self._failed_in_other)[case]
            scores: dict[str, float | None] = {**dict.fromkeys(failed), **result.scores}
            replies = [ReplyDetail("", [CheckDetail(name, name not in failed, s) for name, s in scores.items()], 0)]
        return LaneAnswer(is_live, replies, result.error)

    def _history(self, case: str, result: CaseResult) -> list[CheckHistory]:
        row = self._target.reference.cases.get(case) if self._target.reference else None
        if row is None or (result.hash and not same_case(row.hash, result.hash)):
            return []
        history = []
        for check, cell in row.checks.items():
            now = self._looks.get(case, {}).get(check, [result.scores[check]] if check in result.scores else [])
            past = [Mark(score, self._old_rules[check].passes(score)) for score in cell.runs]
            history.append(CheckHistory(check, past, [Mark(one, self._rules[check].passes(one)) for one in now]))
        return history
