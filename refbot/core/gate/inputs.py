"""What the gate is given to decide on."""

from collections.abc import Sequence

from msgspec import Struct

from refbot.core.comparison import Comparison
from refbot.core.edits import Edit, RunOrReference
from refbot.core.gate.balance import Labels
from refbot.core.gate.findings import Finding
from refbot.core.promotion.validity import InvalidPromotion
from refbot.core.records.acceptances import AcceptedLosses
from refbot.core.records.runs import Run
from refbot.core.trade import Trade


class PreChangeState(Struct, frozen=True):
    """The target before this change: Lane A on the merge base, or else the reference itself."""

    tested: RunOrReference
    comparison: Comparison | None = None
    edits_program: bool = False  # This change edits the application's own code.
    # The edits that only the two versions of the suite's files show. Each replaces the edit with its key.
    file_edits: Sequence[Edit] = ()
    # What the gate finds when the new system runs on the old cases and checks. None if that could not be tried.
    on_old_tests: Sequence[Finding] | None = None


class GateInput(Struct, frozen=True):
    """All that the gate needs to know about a run."""

    run: Run
    comparison: Comparison | None  # None if there is no reference.
    before: PreChangeState | None = None
    stale: bool = False
    invalid_promotion: InvalidPromotion | None = None
    repairs_reference: bool = False
    accepted: bool = False  # The change carries a valid promotion with a reason, which covers every loss.
    is_promotion: bool = False
    acceptances: Sequence[AcceptedLosses] = ()  # Each covers the losses that it names.
    trade: Trade | None = None  # What the change fixed and broke. Without it, the comparison says.
    cleared_floors: frozenset[str] = frozenset()
    labels: Labels = lambda _check: {}

    @property
    def base(self) -> Comparison | None:
        """The base branch's comparison with the reference, if Lane A ran there."""
        return self.before.comparison if self.before else None

    @property
    def judges_whole_system(self) -> bool:
        """Whether the question is how the system stands against the reference, and not what one change did."""
        return self.base is None or self.is_promotion


def needs_pre_change_run(comparison: Comparison | None) -> bool:
    """Return True if the comparison shows anything that may be this change's doing or the base branch's."""
    if comparison is None:
        return False
    has_edits = any(edit.effect != "neutral" for edit in comparison.edits)
    return comparison.verdict in ("worse", "improved") or comparison.by_flips or bool(comparison.undecided) or has_edits
