"""Puts a change's new, edited, redefined and renamed tests into words, with how they do."""

from collections.abc import Iterable

from refbot.core.records.runs import KNOWN_FAILURE, failed_rules
from refbot.core.wording import code_span, format_names, format_score, pluralize
from refbot.report import formatting
from refbot.report.outcome import LaneResult, TargetOutcome
from refbot.report.selection import leading_figure

MAX_LISTED = 5


def failing_cases(lane: LaneResult, cases: Iterable[str]) -> dict[str, str]:
    """Return those of these cases that fail, each with the first check or contract that it fails."""
    rules = {rule.name: rule for rule in lane.run.setup.rules}
    failed = {case: failed_rules(lane.run.cases[case], rules) for case in cases if case in lane.run.cases}
    return {case: names[0] for case, names in failed.items() if names}


def failing_a_new_check(target: TargetOutcome, lane: LaneResult) -> dict[str, str]:
    """Return the cases that fail a check that this change adds, each with that check."""
    rules = {rule.name: rule for rule in lane.run.setup.rules if rule.name in target.suite_changes.new_checks}
    failed = {case: failed_rules(result, rules) for case, result in lane.run.cases.items()} if rules else {}
    return {case: names[0] for case, names in failed.items() if names}


def _fail(number: int, kind: str) -> str:
    return f"{pluralize(number, kind)} {'fails' if number == 1 else 'fail'}"


def suite_headline(target: TargetOutcome, lane: LaneResult) -> str:
    """Return the words for a headline if the change's own edits to the tests fail or move a figure, or else ""."""
    changes = target.suite_changes
    for one in changes.redefined:
        if one.now_failing or one.now_passing or format_score(one.old_mean) != format_score(one.new_mean):
            moved = formatting.scores(one.old_mean, one.new_mean)
            return f"has a redefined check: {formatting.name(one.check)} {moved} on the same replies"
    parts = []
    for kind, cases in (("new case", changes.new_cases), ("edited case", changes.edited_cases)):
        failing = failing_cases(lane, cases)
        if failing:
            parts.append(_fail(len(failing), kind))
    failing = failing_a_new_check(target, lane)
    if failing:
        parts.append(f"{_fail(len(failing), 'case')} a new check")
    return f"has no new loss, but {' and '.join(parts)}" if parts else ""


def describe_suite_changes(target: TargetOutcome, lane: LaneResult) -> list[str]:
    """Return a sentence for each kind of edit to the tests."""
    changes, lines = target.suite_changes, []
    if changes.new_cases and not lane.run.errors:
        failing, total = failing_cases(lane, changes.new_cases), len(changes.new_cases)
        line = f"{total - len(failing):,} of {pluralize(total, 'new case')} {'passes' if total == 1 else 'pass'}."
        lines.append(f"{line} Failing: {format_names(list(failing))}." if failing else line)
    if changes.new_cases or changes.edited_cases:
        lines += _both_figures(lane)
    failing = failing_cases(lane, changes.edited_cases)
    for case, differences in list(changes.edited_cases.items())[:MAX_LISTED]:
        if not lane.run.cases[case].error:
            what = "; ".join(
                f"{code_span(n, 40)} {code_span(old, 80)} → {code_span(new, 80)}" for n, old, new in differences[:3]
            )
            result = "fails" if case in failing else "passes"
            lines.append(
                f"The edited case {code_span(case)} {result}: {what}."
                if what
                else f"The edited case {code_span(case)} {result}."
            )
    for one in changes.redefined[:MAX_LISTED]:
        lines.append(
            f"The check {code_span(one.check)} is redefined. On the same replies its mean goes from "
            f"{formatting.scores(one.old_mean, one.new_mean).replace('→', 'to')}: "
            f"{len(one.now_failing):,} now fail and {len(one.now_passing):,} now pass."
        )
    return lines + _renames(target) + _mended_known_failures(lane)


def _both_figures(lane: LaneResult) -> list[str]:
    """Return the main figure over all cases beside the one over the cases that could be compared, if they differ."""
    change = leading_figure(lane)
    whole = next((f for f in lane.run.figures if change and f.name == change.after.name), None)
    if change is None or whole is None or whole.value is None or whole.cases == change.after.cases:
        return []
    known = any(KNOWN_FAILURE in result.tags for result in lane.run.cases.values()) and whole.threshold is not None
    return [
        f"{formatting.column_title(whole.name)} is {format_score(whole.value)} over all {whole.cases:,} cases"
        f"{' that are not known failures' if known else ''}, and "
        f"{formatting.scores(change.before.value, change.after.value)} "
        f"over the {change.after.cases:,} that can be compared."
    ]


def _renames(target: TargetOutcome) -> list[str]:
    renamed = target.suite_changes.renamed
    lines = []
    if renamed:
        listed = ", ".join(
            f"{what} {code_span(old, 60)} to {code_span(new, 60)}" for what, old, new in renamed[:MAX_LISTED]
        )
        more = f" and {len(renamed) - MAX_LISTED:,} more" if len(renamed) > MAX_LISTED else ""
        lines.append(f"Renamed, and still compared with the reference: {listed}{more}.")
    if target.new_id and not target.change.promoted:
        lines.append(
            f"This target keeps the reference and recordings of {code_span(target.paths.slot)}. "
            "Its next promotion moves them to the new name."
        )
    return lines


def _mended_known_failures(lane: LaneResult) -> list[str]:
    tagged = [case for case, r in lane.run.cases.items() if KNOWN_FAILURE in r.tags and not (r.error or r.suspended)]
    failing = failing_cases(lane, tagged)
    passing = [case for case in tagged if case not in failing]
    if not passing:
        return []
    return [
        f"Remove the tag `{KNOWN_FAILURE}` from {format_names(passing)}, "
        f"which now {'passes' if len(passing) == 1 else 'pass'}."
    ]
