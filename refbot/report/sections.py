"""Chooses the case lists and the other sections of a target's report. Add a new one in `build_sections`."""

from collections.abc import Iterable
from typing import Literal

from refbot.core.records.runs import Score
from refbot.core.wording import code_span, pluralize
from refbot.report import formatting
from refbot.report.case_record import CaseRecord
from refbot.report.messages import describe_edits
from refbot.report.model import CaseList, CaseRow, NameList, Section, Table, TableSection, TextSection
from refbot.report.outcome import LaneResult, TargetOutcome
from refbot.report.selection import lists_failures, shown_changes, shown_lane, skip_reason_fits_table
from refbot.report.suite_changes import failing_a_new_check, failing_cases
from refbot.verdict.comparison import CaseStatus, Comparison

_NO_NOTE = Score(1)


def build_sections(target: TargetOutcome) -> list[Section]:
    """Return the sections in the order in which they are shown. A renderer leaves out those that are empty."""
    lane = shown_lane(target)
    sections: list[Section] = []
    if lane:
        found = {finding.kind for finding in target.decision.findings}
        rows = _failing_rows(target, lane, "contract")
        sections.append(_case_list(lane, "broke a contract", rows, opened="contract" in found))
        own = _own_failures(target, lane)
        sections += own
        if lists_failures(lane):
            listed = {row.case for section in own for row in section.rows}
            rows = [row for row in _failing_rows(target, lane, "check") if row.case not in listed]
            sections.append(_case_list(lane, "failed a check", rows, opened="floor" in found and not listed))
    if lane and lane.comparison:
        edits, unstable = describe_edits(lane.comparison.edits), lane.comparison.unstable
        sections += [
            _case_list(lane, "broke", _changed_rows(target, lane, "worse"), opened=True),
            _case_list(lane, "fixed", _changed_rows(target, lane, "improved")),
            _case_list(
                lane,
                "flaked" if lane.run.setup.runs_tests else "moved within noise",
                _changed_rows(target, lane, "within noise"),
            ),
            TextSection("Edits to the suite since the reference", bullets=edits),
            NameList(
                f"{pluralize(len(unstable), 'unstable case')}",
                "Scores vary too much between the reference's runs to detect a regression in",
                unstable,
            ),
            TableSection(
                "All figures, with their counts",
                _figure_table(lane.comparison, "Reference" if target.reference else "Base branch"),
            ),
        ]
    if not skip_reason_fits_table(target):
        sections.append(TextSection("Why Lane B was skipped", code_span(target.live_skipped, 700)))
    return sections


def main_cases(target: TargetOutcome) -> list[CaseRow]:
    """Return the cases that matter most: those that the change broke or made fail, or else all that fail."""
    lane = shown_lane(target)
    if lane is None:
        return []
    own = [row for section in _own_failures(target, lane) for row in section.rows]
    if not lists_failures(lane):
        return _changed_rows(target, lane, "worse") + own
    if own:
        return own
    failed = [(case, next(iter(result.notes)), None) for case, result in lane.run.cases.items() if result.notes]
    return _rows(target, lane, failed)


def _own_failures(target: TargetOutcome, lane: LaneResult) -> list[CaseList]:
    """Return the lists of cases that fail, or now pass, because of this change's edits to the tests."""
    changes = target.suite_changes
    listed = {
        "added and failing": failing_cases(lane, changes.new_cases),
        "edited and failing": failing_cases(lane, changes.edited_cases),
        "failed a new check": failing_a_new_check(target, lane),
        "failed a redefined check": {case: one.check for one in changes.redefined for case in one.now_failing},
        "passed only a redefined check": {case: one.check for one in changes.redefined for case in one.now_passing},
    }
    return [
        _case_list(
            lane, title, _rows(target, lane, [(case, check, None) for case, check in cases.items()]), opened=True
        )
        for title, cases in listed.items()
        if cases
    ]


def _case_list(lane: LaneResult, what_they_did: str, rows: list[CaseRow], *, opened: bool = False) -> CaseList:
    suite_checks = [rule for rule in lane.run.setup.rules if rule.kind == "check"]
    names_checks = len(suite_checks) > 1 or len({row.check for row in rows}) > 1
    return CaseList(f"{pluralize(len(rows), 'case')} {what_they_did}", rows, names_checks, opened)


def _failing_rows(target: TargetOutcome, lane: LaneResult, kind: Literal["check", "contract"]) -> list[CaseRow]:
    """Return a row for each case that fails a rule of this kind, with the first rule that it fails."""
    rules = {rule.name: rule for rule in lane.run.setup.rules if rule.kind == kind}
    failed = []
    for case, result in lane.run.cases.items():
        for name, note in (result.notes or {}).items():
            if name in rules and not rules[name].passes(note.value):
                failed.append((case, name, None))
                break
    return _rows(target, lane, failed)


def _changed_rows(target: TargetOutcome, lane: LaneResult, status: CaseStatus) -> list[CaseRow]:
    """Return a row for each case that has this status."""
    changed = []
    for change in shown_changes(lane, status):
        # That a case broke already says that it passed before and fails now.
        is_obvious = status == "worse" and formatting.is_pass_or_fail(change)
        changed.append((change.case, change.check, None if is_obvious else formatting.tally(change)))
    return _rows(target, lane, changed)


def _rows(
    target: TargetOutcome, lane: LaneResult, listed: Iterable[tuple[str, str, tuple[str, str] | None]]
) -> list[CaseRow]:
    """Return a row for each case id, check name and pair of scores. A check of labels shows labels, not replies."""
    label_checks = {rule.name for rule in lane.run.setup.rules if rule.compares_labels}
    broke = {(change.case, change.check) for change in shown_changes(lane, "worse")}
    moved = {case for case, _ in broke} | {change.case for change in shown_changes(lane, "improved")}
    moved |= {shift.case for shift in lane.comparison.shifts} if lane.comparison else set()
    rows = []
    for case, check, scores in listed:
        result = lane.run.cases[case]
        note = (result.notes or {}).get(check, _NO_NOTE)
        record = target.explanation.cases.get(case) or CaseRecord(case, "")
        old_answer, new_answer = (record.old_reply or "") if case in moved else "", record.new_reply or result.reply
        if record.new_reply.startswith("Turn 1\n"):  # A row has room only for the turn that broke.
            old_answer, new_answer = "", result.reply
        if check in label_checks:
            new_answer = note.got or new_answer
            if note.expected and ((case, check) in broke or _reference_score(target, case, check) == 1):
                old_answer = note.expected
        parting = record.parting.sentence if record.parting and case in moved else ""
        rows.append(
            CaseRow(case, check, result.input, note.expected, old_answer, new_answer, note.reason, scores, parting)
        )
    return rows


def _reference_score(target: TargetOutcome, case: str, check: str) -> float | None:
    known = target.reference.cases.get(case) if target.reference else None
    if known and check in known.checks:
        return known.checks[check].score
    return None


def _figure_table(comparison: Comparison, before: str) -> Table:
    rows = [
        [
            formatting.name(change.after.name),
            formatting.score_with_ratio(change.before),
            formatting.score_with_ratio(change.after),
            f"{change.after.cases:,}",
            change.status,
        ]
        for change in comparison.movements
    ]
    return Table(["Figure", before, "Now", "Cases in common", "Result"], rows, (1, 2, 3))
