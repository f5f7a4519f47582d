"""The whole text behind a target's scores, as the HTML report shows it."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from refbot.core.calls import Attachment, Message
from refbot.core.case_details import ReplyDetail


class CaseEvidence(Struct, frozen=True):
    """What was sent for one case, and what came back in each lane."""

    place: str
    input: str
    sent: list[Message]
    variables: dict[str, str]  # Those that are not sent, such as the expected answer.
    recorded: list[ReplyDetail]
    live: list[ReplyDetail]
    attachments: Sequence[Attachment] = ()
    tools: Sequence[Mapping[str, Any]] | None = None  # The case's own, which are sent in place of the suite's.


class LabelAnswers(Struct, frozen=True):
    """The labels of a check that sorts cases into classes. Each mapping is by case."""

    check: str
    expected: Mapping[str, str]
    before: Mapping[str, str]  # It lacks the cases that have no earlier result.
    now: Mapping[str, str]


class Evidence(Struct, frozen=True):
    cases: Mapping[str, CaseEvidence] = {}
    labels: Sequence[LabelAnswers] = ()
    compares_with_base: bool = False  # "Before" is the base branch, and not the reference.
    prompts: Mapping[str, str] = {}  # With the tools, watched files and settings, by name.
