"""What a change does to a suite's cases and checks, as a report shows it. No verdict depends on this."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from refbot.core.prompt_edits import PromptEdit
from refbot.core.records.runs import Run, same_case


class Redefinition(Struct, frozen=True):
    """A redefined check, shown by what it does to the same replies."""

    check: str
    old_mean: float
    new_mean: float
    now_failing: list[str]
    now_passing: list[str]
    diff: PromptEdit


class SuiteChanges(Struct, frozen=True):
    new_cases: Sequence[str] = ()
    edited_cases: Mapping[str, Sequence[tuple[str, str, str]]] = {}  # variable, old, new
    new_checks: Sequence[str] = ()
    redefined: Sequence[Redefinition] = ()
    renamed: Sequence[tuple[str, str, str]] = ()  # what it is, its old name and its new name


def compare_rule(name: str, old: Run, new: Run, diff: PromptEdit) -> Redefinition | None:
    """Compare a check's scores in two runs of the same replies. Return None if no case has a score in both."""
    was, now = (next(rule for rule in run.setup.rules if rule.name == name) for run in (old, new))
    pairs = {
        case: (old.cases[case].scores[name], result.scores[name])
        for case, result in new.cases.items()
        if name in result.scores and case in old.cases and name in old.cases[case].scores
        if same_case(old.cases[case].hash, result.hash) or old.cases[case].fingerprint == result.fingerprint
    }
    if not pairs:
        return None
    return Redefinition(
        name,
        sum(before for before, _ in pairs.values()) / len(pairs),
        sum(after for _, after in pairs.values()) / len(pairs),
        [case for case, (before, after) in pairs.items() if was.passes(before) and not now.passes(after)],
        [case for case, (before, after) in pairs.items() if now.passes(after) and not was.passes(before)],
        diff,
    )
