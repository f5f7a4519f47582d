"""Renders the annotations that GitHub shows beside the changed files."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, get_args

from msgspec import Struct

from refbot.report.model import Mood, Report, TargetReport
from refbot.report.prompt_edits import SETTINGS, PromptEdit

Level = Literal["error", "warning", "notice"]

MAX_ANNOTATIONS = 8  # of each level; a step shows ten
_MOOD_LEVELS: dict[Mood, Level] = {"bad": "error", "doubtful": "warning", "good": "notice", "neutral": "notice"}
_EFFECT_LEVELS: dict[str, Level] = {"blocks": "error", "advisory": "warning"}


class Annotation(Struct, frozen=True):
    level: Level
    message: str
    file: str = ""
    line: int = 0


def annotations(report: Report) -> list[Annotation]:
    """Return the first few annotations of each level, errors first."""
    found = [_at(line, "error", line) for problem in report.problems for line in problem.split("\n")]
    for target in report.targets:
        found += _target_annotations(target)
    shown = []
    for level in get_args(Level):
        shown += [annotation for annotation in found if annotation.level == level][:MAX_ANNOTATIONS]
    return shown


def _at(location: str, level: Level, message: str) -> Annotation:
    """Return an annotation, which has a file and line if `location` starts with "file:line"."""
    file, _, rest = location.partition(":")
    line = rest.partition(":")[0]
    return Annotation(level, message, file, int(line)) if line.isdecimal() else Annotation(level, message)


def _target_annotations(target: TargetReport) -> Iterator[Annotation]:
    level = _MOOD_LEVELS[target.mood]
    for edit in target.diff.prompt_edits:
        is_file = edit.name != SETTINGS and "." in edit.name and not edit.name.startswith("check ")
        if is_file and edit.new and not edit.on_base:
            yield Annotation(level, target.headline, edit.name, _blamed_line(target, edit) or _first_changed_line(edit))
    findings = [finding for finding in target.findings if finding.effect in _EFFECT_LEVELS]
    for finding in findings:
        yield Annotation(_EFFECT_LEVELS[finding.effect], finding.message_with_effect, finding.location)
    for finding in findings:
        for mark in finding.case_marks:
            yield _at(mark.location, level, mark.message)


def _blamed_line(target: TargetReport, edit: PromptEdit) -> int:
    """Return the line of this file's hunk that broke the most cases, or 0 if no hunk is blamed."""
    harmful = [hunk for hunk in target.diff.hunks if hunk.file == edit.name and hunk.broke]
    return max(harmful, key=lambda hunk: len(hunk.broke)).line if harmful else 0


def _first_changed_line(edit: PromptEdit) -> int:
    for operation, _, _, new_start, _ in SequenceMatcher(None, edit.old, edit.new).get_opcodes():
        if operation != "equal":
            return min(new_start + 1, len(edit.new))
    return 1
