"""Keeps scores, and drops inputs, replies, judges' reasons and prompts."""

from msgspec.structs import replace

from refbot.core.outcome import SETTINGS, LaneResult, PromptEdit
from refbot.core.records.runs import CaseResult

WITHHELD = "withheld, as this report is redacted"


def _unquoted(result: CaseResult) -> CaseResult:
    return replace(result, error=WITHHELD) if result.error else result


def unquoted(lane: LaneResult) -> LaneResult:
    """Without what findings quote: errors and contracts' reasons, which can hold a reply."""
    cases = {case: _unquoted(result) for case, result in lane.run.cases.items()}
    breaches = [replace(breach, reason=WITHHELD) for breach in lane.run.breaches]
    comparison = lane.comparison and replace(
        lane.comparison,
        confusion=None,
        undecided={case: look and _unquoted(look) for case, look in lane.comparison.undecided.items()},
    )
    return LaneResult(replace(lane.run, cases=cases, breaches=breaches), comparison, lane.findings)


def without_text(lane: LaneResult) -> LaneResult:
    cases = {case: replace(r, input="", reply="", notes=None, labels=None) for case, r in lane.run.cases.items()}
    return LaneResult(replace(lane.run, cases=cases, second_looks=[]), lane.comparison, lane.findings)


def redacted_edit(edit: PromptEdit) -> PromptEdit:
    if edit.name == SETTINGS:
        return edit
    return PromptEdit(edit.name, ["(the old text, redacted)"], ["(the new text, redacted)"], edit.on_base)
