"""What the gate can find, as data. `report/messages.py` turns each finding into a sentence."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from msgspec import Struct

from refbot.core.edits import Edit
from refbot.core.gate.balance import Imbalance
from refbot.core.promotion.validity import InvalidPromotion
from refbot.core.records.runs import Breach, MetricValue, TargetId
from refbot.core.trade import CaseAndCheck

Kind = Literal["contract", "floor", "outdated", "unjudged", "reference", "worse", "weaker", "hidden"]
Effect = Literal["blocks", "advisory", "inherited", "accepted"]


class Finding(Struct, frozen=True, kw_only=True):
    """One thing that is wrong with a target, and its effect on the merge."""

    kind: ClassVar[Kind]
    effect: Effect = "blocks"
    cases: tuple[str, ...] = ()

    @property
    def is_loss(self) -> bool:
        """Whether a person can accept this finding by giving a reason."""
        return self.kind in ("worse", "weaker", "hidden")

    @property
    def is_unjudged(self) -> bool:
        """Whether this finding means that refbot could not reach a verdict."""
        return self.kind in ("outdated", "unjudged")

    @property
    def is_regression(self) -> bool:
        """Whether this finding means that the replies themselves are bad."""
        return self.kind in ("worse", "contract", "floor")


class ContractBroken(Finding, frozen=True, kw_only=True):
    """More replies broke a contract than it allows."""

    kind = "contract"
    breach: Breach


class UnderFloor(Finding, frozen=True, kw_only=True):
    """A figure is under the floor that the suite sets for it."""

    kind = "floor"
    figure: MetricValue


class RecordingsMissing(Finding, frozen=True, kw_only=True):
    """There is no recorded reply for some cases, or for their second looks."""

    kind = "outdated"
    second_look: bool
    cause: str = ""  # The first case's error, which can say how its request differs from the recorded one.
    old_tests: bool = False  # They are for running the new system on the old cases and checks.


class CasesUnjudged(Finding, frozen=True, kw_only=True):
    """Some cases, or their second looks, ended in an error."""

    kind = "unjudged"
    errors: tuple[str, ...]  # one for each case
    second_look: bool


class NothingToJudge(Finding, frozen=True, kw_only=True):
    """The suite has no case, or every case is suspended."""

    kind = "unjudged"


class SecondLooksCapped(Finding, frozen=True, kw_only=True):
    """Some cases were still in doubt when the limit on second looks was reached."""

    kind = "unjudged"


class ReferenceInvalid(Finding, frozen=True, kw_only=True):
    """The reference file was changed by something other than a valid promotion."""

    kind = "reference"
    error: InvalidPromotion


class ReferenceRepaired(Finding, frozen=True, kw_only=True):
    """The change replaces a reference that is damaged on the base branch."""

    kind = "hidden"


class ScoresWorse(Finding, frozen=True, kw_only=True):
    """Some cases broke, or some figures fell over the whole suite."""

    kind = "worse"
    broke: frozenset[CaseAndCheck]
    fallen: tuple[str, ...]
    imbalances: tuple[Imbalance, ...] = ()  # Under `gate: balance`, the tests that the broken cases fail.


class TargetRemoved(Finding, frozen=True, kw_only=True):
    """A target has a reference, but no suite has that target any more."""

    kind = "weaker"
    target: TargetId
    moved_to: str | None = None  # The folder to which its suite was moved, without its `.refbot` folder.


class SuiteWeakened(Finding, frozen=True, kw_only=True):
    """The suite asks for less than it did."""

    kind = "weaker"
    edits: tuple[Edit, ...]


class EffectHidden(Finding, frozen=True, kw_only=True):
    """One change edits both the system and the cases or checks that measure it."""

    kind = "hidden"
    edits: tuple[Edit, ...]
    measured: bool = False  # The new system was run on the old cases and checks, and is worse there.


def scores_worse(
    broke: Iterable[CaseAndCheck],
    fallen: Iterable[str],
    effect: Effect = "blocks",
    imbalances: Iterable[Imbalance] = (),
) -> list[ScoresWorse]:
    """Return one finding for these broken cases and fallen figures, or none if there are neither."""
    pairs, figures = frozenset(broke), tuple(sorted(fallen))
    if not (pairs or figures):
        return []
    cases = tuple(sorted({case for case, _ in pairs}))
    relevant = tuple(one for one in imbalances if one.broke & pairs)
    return [ScoresWorse(cases=cases, broke=pairs, fallen=figures, effect=effect, imbalances=relevant)]
