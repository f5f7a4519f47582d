"""Keeps scores, and drops inputs, replies, judges' reasons and prompts."""

from msgspec.structs import replace

from refbot.core.compare import Comparison
from refbot.core.outcome import SETTINGS, Lane, PromptEdit
from refbot.core.runs import Result

WITHHELD = "withheld, as this report is redacted"


def _result(result: Result) -> Result:
    """An error can quote a reply, so it goes too."""
    return replace(result, input="", reply="", notes=None, labels=None, error=result.error and WITHHELD)


def _comparison(comparison: Comparison) -> Comparison:
    undecided = {case: result and _result(result) for case, result in comparison.undecided.items()}
    return replace(comparison, confusion=None, undecided=undecided)


def redacted_lane(lane: Lane) -> Lane:
    """Findings quote replies, so they are to be decided from what this gives."""
    cases = {case: _result(result) for case, result in lane.run.cases.items()}
    breaches = [replace(breach, reason=WITHHELD) for breach in lane.run.breaches]
    run = replace(lane.run, cases=cases, breaches=breaches, second_looks=[])
    return Lane(run, lane.comparison and _comparison(lane.comparison))


def redacted_edit(edit: PromptEdit) -> PromptEdit:
    if edit.name == SETTINGS:
        return edit
    return PromptEdit(edit.name, ["(the old text, redacted)"], ["(the new text, redacted)"], edit.on_base)
