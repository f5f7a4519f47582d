"""What the HTML report shows beyond `model.py`, as plain data. All text from users and models in it is raw."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from refbot.core.case_details import CaseRecord, ReplyDetail
from refbot.core.records.runs import TargetId
from refbot.report.model import Mood, Report

# A case can have several outcomes. Cases are listed by their first one, in this order.
OUTCOMES: dict[str, Mood] = {
    "broke": "bad",
    "broke a contract": "bad",
    "could not judge": "bad",
    "failing only live": "doubtful",
    "worse only live": "doubtful",
    "worse than the reference": "doubtful",
    "failing a new check": "doubtful",
    "failing a redefined check": "doubtful",
    "passing only a redefined check": "doubtful",
    "fixed": "good",
    "better than the reference": "good",
    "moved within noise": "neutral",
    "new": "neutral",
    "edited": "neutral",
    "removed": "neutral",
    "failing": "bad",
    "suspended": "neutral",
    "passing": "good",
}


class Mark(Struct, frozen=True):
    score: float
    passed: bool


class CheckHistory(Struct, frozen=True):
    """A check's scores on one case, in each of the reference's runs and in each look now."""

    check: str
    reference: list[Mark]
    now: list[Mark]


class LaneAnswer(Struct, frozen=True):
    """A lane's replies to one case."""

    is_live: bool
    replies: Sequence[ReplyDetail]  # A reply whose text is not known has `times` 0.
    error: str


class CaseReport(Struct, frozen=True):
    target: TargetId
    case: str
    outcomes: list[str]
    checks: list[str]  # Those that fail in either lane, or whose score moved.
    tags: Sequence[str]
    input: str  # Only its start.
    suspended: str
    record: CaseRecord | None  # None if the report is redacted, or has no room for this case's text.
    answers: list[LaneAnswer]  # The first is that of the shown lane.
    history: list[CheckHistory]


class ConfusionMatrix(Struct, frozen=True):
    """The cases of a classifier, by the label that they expect and the label that they got."""

    check: str
    title: str
    is_before: bool
    expected: list[str]
    answered: list[str]
    cases: dict[tuple[str, str], list[str]]


class FullReport(Struct, frozen=True):
    """A report with every case. The mappings lack the targets that are redacted."""

    summary: Report
    cases: list[CaseReport]
    matrices: Mapping[TargetId, list[list[ConfusionMatrix]]]  # For each check of labels, before and now.
    prompts: Mapping[TargetId, Mapping[str, str]]
