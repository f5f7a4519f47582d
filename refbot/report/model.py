"""What a report shows, as plain data. `build.py` fills it, and every renderer reads it.

In sentences, titles and `Table` cells, text from users and models is already inside code spans. In `CaseRow`,
`NameList.names` and `Diff` it is raw, and the renderer must shorten and escape it.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from refbot.core.errors import Exit
from refbot.core.records.reference import Acceptance
from refbot.core.records.runs import Run, TargetId
from refbot.core.records.status import Progress
from refbot.report.case_record import CaseRecord, ReplyDetail
from refbot.report.prompt_edits import PromptEdit
from refbot.verdict.comparison import Comparison, Verdict
from refbot.verdict.gate.findings import Effect, Kind

Mood = Literal["bad", "doubtful", "good", "neutral"]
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


class ReportContext(Struct, frozen=True):
    """Where the report is read."""

    commands: bool = False  # The reader can comment `/refbot`.
    base: str = ""  # What the reader should give to `--base`.
    commit: str = ""
    run_url: str = ""
    artifact: str = ""  # The name under which the workflow uploads this run's HTML report.
    promotions: Mapping[TargetId, str] = {}  # The address of each target's open promotion pull request.


class CaseMark(Struct, frozen=True):
    """A sentence to show beside a case, in the file that defines it."""

    location: str  # "file:line", or empty if that is not known.
    message: str


class FindingReport(Struct, frozen=True):
    """One of the gate's findings, in words."""

    kind: Kind
    effect: Effect
    message: str
    message_with_effect: str
    cases: tuple[str, ...]
    location: str  # The suite file.
    case_marks: list[CaseMark]
    is_unjudged: bool


class CaseRow(Struct, frozen=True):
    """One case and one of its checks. Any text may be empty."""

    case: str
    check: str
    input: str
    expected: str
    old_answer: str
    new_answer: str
    reason: str
    scores: tuple[str, str] | None = None  # In the reference and now, if they are worth showing.
    parting: str = ""  # A sentence on the step at which an app parts from the base branch.


class CaseList(Struct, frozen=True):
    title: str
    rows: list[CaseRow]
    names_checks: bool  # There are several checks, so each row must name its own.
    opened: bool = False  # The reader sees the rows without a click.
    noun: str = "Case"


class TextSection(Struct, frozen=True):
    """A paragraph, a list of bullets, or both."""

    title: str
    text: str = ""
    bullets: Sequence[str] = ()


class NameList(Struct, frozen=True):
    """A section with one sentence, `lead`, followed by case ids. A renderer may show only the first few ids."""

    title: str
    lead: str
    names: list[str]


class Table(Struct, frozen=True):
    header: list[str]
    rows: list[list[str]]
    number_columns: tuple[int, ...]


class TableSection(Struct, frozen=True):
    title: str
    table: Table


Section = CaseList | TextSection | NameList | TableSection


class ScoreRow(Struct, frozen=True):
    """One line of the score diff."""

    sign: str  # "-" for worse, "+" for better, or a space.
    label: str
    value: str
    floor: str = ""


class ScoreDiff(Struct, frozen=True):
    figures: list[ScoreRow]
    cases: dict[str, list[ScoreRow]]  # By what the cases did, such as "broke".
    counts: list[str]  # Such as "3 worse".


class HunkReport(Struct, frozen=True):
    """One hunk of the change, and the cases that it moved."""

    file: str
    diff: str  # Raw lines, each led by "-" or "+".
    fixed: list[str]
    broke: list[str]
    line: int

    def lines(self, sign: str) -> list[str]:
        """Return the removed lines for "-", or the added ones for "+", without that sign."""
        return [line[1:].strip() for line in self.diff.split("\n") if line.startswith(sign)]


class BlameReport(Struct, frozen=True):
    hunks: list[HunkReport]  # Empty if blame stopped before it knew anything.
    sentences: list[str]
    patch: str  # Raw, and empty if there is none to show.
    patch_title: str


class Diff(Struct, frozen=True):
    """The edits to the prompts, and what they did to the scores."""

    prompt_edits: list[PromptEdit]
    scores: ScoreDiff | None  # None if no lane ran.
    is_live: bool
    hunks: Sequence[HunkReport] = ()  # If there are any, they are shown in place of this change's prompt edits.


class LaneReport(Struct, frozen=True):
    """A lane's verdict, with its raw data for the reports that list every case."""

    verdict: Verdict
    findings: list[FindingReport]
    run: Run
    comparison: Comparison | None
    fixed: list[str]  # The cases that this change fixed.
    broke: list[str]


class ReferenceInfo(Struct, frozen=True):
    """The reference that a target was compared with."""

    state: Literal["ACTIVE", "STALE"]
    drift: str  # What the provider does differently, if the state is STALE.
    model: str
    baseline_key: str
    runs: int
    promoted: datetime
    commit: str


class TargetReport(Struct, frozen=True):
    """Everything that a report can say about one target."""

    id: TargetId
    name: str
    verdict: Verdict
    mood: Mood
    headline: str
    headline_scores: str  # The ending for another headline, such as ": accuracy 0.90 → 0.80". It may be empty.
    has_news: bool
    removed: bool
    key_warnings: tuple[str, ...]  # How the change alters where a key is sent.
    explanation: list[str]
    findings: list[FindingReport]
    blocking: list[FindingReport]
    diff: Diff
    blame: BlameReport | None
    lane_table: Table
    sections: list[Section]
    main_cases: list[CaseRow]  # For a report with room for one list only.
    notes: list[str]  # For a report with no room for the lane table, the sections and the footer.
    next_step: str
    local_next_step: str  # The next step for a reader at a terminal, who sees no patch and cannot comment.
    reference: ReferenceInfo | None
    detection_limits: list[str]  # The footer says these after describing the reference.
    accepted: Acceptance | None
    progress: Progress | None
    recorded: LaneReport | None
    live: LaneReport | None

    @property
    def shown_lane(self) -> LaneReport | None:
        """The lane that the diff and the sections describe."""
        return self.live if self.diff.is_live else self.recorded


class Report(Struct, frozen=True):
    """The report on a whole command."""

    targets: list[TargetReport]
    problems: list[str]  # Why some suites could not be run at all.
    verdict: Verdict
    exit_code: Exit
    at: datetime
    commit: str
    run_url: str
    artifact: str
    spent: str  # What the whole command paid for. It is empty if that is not known.

    @property
    def has_news(self) -> bool:
        """Whether this is worth a new comment on the pull request."""
        return bool(self.problems) or any(target.has_news for target in self.targets)


class CandidateReport(Struct, frozen=True):
    """The runs from which a new reference was picked."""

    why_median: str
    runs: Table
    passed_over: list[str]


class PromotionReport(Struct, frozen=True):
    """The report on a new reference."""

    target: TargetReport
    title: str  # This is plain text, without code spans.
    headline: str
    introduction: str
    warnings: list[str]
    since_first: str  # How it compares with the first reference ever approved. It may be empty.
    candidate: CandidateReport | None  # None if it reuses the runs of the present reference.
    footer: list[str]
    path: str
    median_run: str
    losses: list[FindingReport]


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
