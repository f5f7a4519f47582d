"""What is known about single cases: whether they pass, their replies in full, and their past."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.calls import Attachment, Message, Step
from refbot.core.records.reference import Reference
from refbot.core.records.replies import ToolCall
from refbot.core.records.runs import Run, TargetId, failed_rules
from refbot.report.steps import Parting, find_parting

WITHHELD = "withheld, as this report is redacted"


class Tally(Struct, frozen=True):
    """How often a case passed, of the runs that could judge it."""

    passed: int = 0
    runs: int = 0

    @classmethod
    def of(cls, verdicts: Iterable[bool]) -> "Tally":
        listed = list(verdicts)
        return cls(sum(listed), len(listed))

    @property
    def state(self) -> Literal["passes", "fails", "is flaky", "was not judged"]:
        if not self.runs:
            return "was not judged"
        if self.passed == self.runs:
            return "passes"
        return "is flaky" if self.passed else "fails"


class CheckDetail(Struct, frozen=True):
    name: str
    passed: bool | None  # None if the check could not judge the reply.
    score: float | None
    reason: str = ""
    expected: str = ""
    got: str = ""


class ReplyDetail(Struct, frozen=True):
    """One reply with the result of every check, and how many times that reply got those verdicts."""

    text: str
    checks: list[CheckDetail]
    times: int = 1


class CaseRecord(Struct, frozen=True):
    """The text of one case and of each side's replies to it. Every report takes a case's text from here."""

    case: str
    place: str  # its file and line
    old_reply: str | None = None  # On the base branch or in the reference, if it is known.
    new_reply: str = ""  # The reply that a report with room for only one shows, in full.
    parting: Parting | None = None  # For an app, where its steps first differ from the base branch's.
    # The fields below are filled only for a report that shows cases in full.
    input: str = ""
    history: str = ""  # The case's earlier messages.
    sent: Sequence[Message] = ()
    variables: Mapping[str, str] = {}  # Those that are not sent, such as the expected answer.
    attachments: Sequence[Attachment] = ()
    tools: Sequence[Mapping[str, Any]] | None = None  # The case's own, which are sent in place of the suite's.
    recorded: Sequence[ReplyDetail] = ()
    live: Sequence[ReplyDetail] = ()
    steps: Sequence[Step] = ()
    base_steps: Sequence[Step] = ()

    def redacted(self) -> "CaseRecord":
        """Return a record that is built only from the case's id, place and scores, and the names of tools."""

        def scores_of(replies: Sequence[ReplyDetail]) -> list[ReplyDetail]:
            return [
                ReplyDetail(
                    f"({WITHHELD})", [CheckDetail(c.name, c.passed, c.score) for c in reply.checks], reply.times
                )
                for reply in replies
            ]

        def names_of(steps: Sequence[Step]) -> list[Step]:
            return [Step({}, "", [ToolCall(call.name, "") for call in one.tool_calls], turn=one.turn) for one in steps]

        replies = {"recorded": scores_of(self.recorded), "live": scores_of(self.live)}
        shown = CaseRecord(self.case, self.place, parting=self.parting, steps=names_of(self.steps))
        return replace(shown, base_steps=names_of(self.base_steps), **replies)

    def with_steps(self, steps: Sequence[Step], base_steps: Sequence[Step]) -> "CaseRecord":
        parting = find_parting(base_steps, steps)
        return replace(self, steps=steps, base_steps=base_steps if parting else (), parting=parting)


class CaseDetail(Struct, frozen=True):
    """All that `refbot show` says about one case of one target."""

    target: TargetId
    record: CaseRecord
    suspended: str
    source: str  # Where the replies come from. It is empty if there are none.
    errors: list[str]
    tally: Tally
    reference: Tally | None  # None if the reference does not have the case as it is now.

    def redacted(self) -> "CaseDetail":
        return replace(
            self,
            record=self.record.redacted(),
            suspended=self.suspended and WITHHELD,
            errors=[WITHHELD for _ in self.errors],
        )


class Commit(Struct, frozen=True):
    commit: str
    subject: str


class CaseChange(Struct, frozen=True):
    """A promotion at which a case was added, edited or removed, or began to behave differently."""

    commit: str
    author: str
    at: datetime
    model: str
    change: str
    tally: Tally | None
    commits: list[Commit]  # Those since the promotion before it that touched the suite's files.


def case_verdicts(run: Run) -> dict[str, bool]:
    """Return whether each case passed all of its checks and contracts. Cases that were not judged are left out."""
    rules = {rule.name: rule for rule in run.setup.rules}
    judged = {case: result for case, result in run.cases.items() if not (result.error or result.suspended)}
    return {case: not failed_rules(result, rules) for case, result in judged.items()}


def case_tallies(runs: Iterable[Run]) -> dict[str, Tally]:
    """Return how often each case of these runs passed."""
    verdicts: dict[str, list[bool]] = {}
    for run in runs:
        judged = case_verdicts(run)
        for case, result in run.cases.items():
            if not result.suspended:
                verdicts.setdefault(case, []).extend([judged[case]] if case in judged else [])
    return {case: Tally.of(listed) for case, listed in verdicts.items()}


def reference_tally(reference: Reference, case: str) -> Tally | None:
    """Return how often a case passed its checks in the reference's runs, or None if it was not run there."""
    row = reference.cases.get(case)
    if row is None or row.suspended:
        return None
    rules = {rule.name: rule for rule in reference.setup.rules}
    return Tally.of(not failed_rules(row.result(column), rules) for column in range(len(reference.runs)))
