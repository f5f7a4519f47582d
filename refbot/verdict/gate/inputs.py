"""What the gate is given to decide on."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from refbot.core.records.reference import AcceptedLosses, Edit, Reference
from refbot.core.records.runs import CaseResult
from refbot.references.validity import InvalidPromotion
from refbot.verdict.gate.balance import Labels
from refbot.verdict.gate.findings import NotTested
from refbot.verdict.sides import Ask, Side, cannot_ask


class Base(Struct, frozen=True):
    """The base branch as one side, and how the change differs from it."""

    side: Side
    on_same_tests: Side  # The new system on the base branch's cases and checks, and on the new cases.
    same_replies: Collection[str] = frozenset()  # The cases on which those two share their replies.
    sends_other_requests: bool = True
    is_altered: bool = True  # The change alters a request, the app's answers, a case or a rule.
    new_cases: Collection[str] = frozenset()
    unanswered: Mapping[str, CaseResult] = {}  # The cases of which nothing is known there, each with its error.
    steady: Collection[str] = ()  # For a program that is judged by its files, the cases that have always passed.
    accepted: Sequence[AcceptedLosses] = ()  # The acceptances that are merged, and wait for a promotion.


class GateInput(Struct, frozen=True):
    """All that the gate needs to know. Without a base, the reference stands for the state before the change."""

    side: Side
    reference: Reference | None = None
    base: Base | None = None
    alarm_share: float = 1
    labels: Labels = lambda _check: {}
    stored_looks: Ask = cannot_ask  # Answers like `side.ask`, but only from what is already stored.
    edits: Sequence[Edit] = ()  # What the change does to the suite.
    hides_effect: bool = False  # The change edits the system, and that cannot be run on the old tests.
    # If the stored scores are the only sign of a loss, it does not block. That is so for a STALE reference.
    stored_scores_advise: bool = False
    acceptances: Sequence[AcceptedLosses] = ()
    promotion: Reference | None = None  # The new reference that the change brings.
    on_promoted_tests: Side | None = None  # For a promotion: the system on the old reference's checks, if they differ.
    invalid_promotion: InvalidPromotion | None = None
    untested: Sequence[NotTested] = ()
    repairs_reference: bool = False
    is_change: bool = False  # A pull request or a push is judged, and not only a run.
    repeats_faults: bool = True  # Ask again before a floor or a contract blocks.
