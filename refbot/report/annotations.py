"""The annotations that GitHub shows beside the changed files."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, Literal

from refbot.core.outcome import Outcome, TargetOutcome
from refbot.core.prompt_edits import SETTINGS
from refbot.report import summary
from refbot.report.messages import describe_with_effect
from refbot.wording import code_span

MAX_ANNOTATIONS = 8  # of each level; a step shows ten


@dataclass(frozen=True)
class Annotation:
    level: Literal["error", "warning", "notice"]
    message: str
    file: str = ""
    line: int = 0


def annotations(outcome: Outcome) -> list[Annotation]:
    found = [_at(line, "error", line) for message in map(str, outcome.problems) for line in message.split("\n")]
    found += [annotation for target in outcome.targets for annotation in _annotations(target)]
    by_level = ([one for one in found if one.level == level] for level in ("error", "warning", "notice"))
    return [one for same in by_level for one in same[:MAX_ANNOTATIONS]]


def _at(place: str, level: Any, message: str) -> Annotation:
    file, _, rest = place.partition(":")
    line = rest.partition(":")[0]
    return Annotation(level, message, file, int(line)) if line.isdecimal() else Annotation(level, message)


def _annotations(target: TargetOutcome) -> Iterator[Annotation]:
    mood, headline = summary.headline(target)
    level: Any = {"bad": "error", "doubtful": "warning"}.get(mood, "notice")
    for edit in target.explanation.prompt_edits:
        if not edit.on_base and edit.name != SETTINGS and "." in edit.name and edit.new:
            changed = next(
                (op[3] for op in SequenceMatcher(None, edit.old, edit.new).get_opcodes() if op[0] != "equal"), 0
            )
            yield Annotation(level, headline, edit.name, min(changed + 1, len(edit.new)))
    for finding in target.decision.findings:
        if finding.effect in ("blocks", "advisory"):
            yield Annotation(
                "error" if finding.effect == "blocks" else "warning", describe_with_effect(finding), target.suite_path
            )
    for finding in target.decision.findings:
        if finding.kind in ("worse", "contract") and finding.effect in ("blocks", "advisory"):
            for case in finding.cases[:MAX_ANNOTATIONS]:
                what = "is worse than in the reference" if finding.kind == "worse" else "broke a contract"
                yield _at(target.explanation.case_locations.get(case, ""), level, f"The case {code_span(case)} {what}.")
