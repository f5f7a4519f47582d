"""What the gate can find, and the losses that a person can accept. `report/messages.py` words them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.reference import AcceptedLosses, Edit
from refbot.core.records.runs import Breach, CaseResult, MetricValue, TargetId
from refbot.references.validity import InvalidPromotion
from refbot.verdict.comparison import CaseAndCheck
from refbot.verdict.gate.balance import Imbalance

# If a suite is too small to say how far a figure moves by chance, it may end this far under the accepted value.
DEFAULT_SLACK = 0.1
Kind = Literal["contract", "floor", "outdated", "unjudged", "reference", "worse", "weaker", "hidden"]
Effect = Literal["blocks", "advisory", "inherited", "accepted"]


class Loss(Struct, frozen=True):
    """One thing that got worse, and that a person can accept."""

    kind: Literal["case", "hidden", "figure", "edit", "target", "repair"]
    name: str = ""
    check: str = ""  # Among accepted losses, an empty one stands for every check or system.
    value: float | None = None  # Where a figure or a limit ended.


def losses_of_edit(edit: Edit, system: str = "") -> set[Loss]:
    """Return the losses of an edit to a suite. An edit that names cases or patterns has one for each."""
    patterns = [edit.reason] if edit.subject == "target" else []
    parts, value = [*edit.left_out, *edit.now_passing, *patterns] or [""], edit.values[1] if edit.values else None
    return {Loss("edit", f"{' '.join(edit.key)} {part}", system, value) for part in parts}


def accepted_losses(files: Iterable[AcceptedLosses]) -> set[Loss]:
    """Return all that these acceptance files name."""
    losses = set()
    for file in files:
        losses |= {Loss("case", case, check) for check, cases in file.broke.items() for case in cases}
        losses |= {Loss("case", case) for case in (*file.in_doubt, *file.hidden)}
        losses |= {Loss("hidden", case) for cases in (file.hidden, *file.broke.values()) for case in cases}
        losses |= {Loss("figure", name, value=value) for name, value in file.fell.items()}
        for edit in file.edits:
            losses |= losses_of_edit(edit, "" if edit.effect == "weaker" else file.system)
        if file.repair:
            losses.add(Loss("repair"))
    return losses


def uncovered(losses: Collection[Loss], accepted: Collection[Loss], slack: float = DEFAULT_SLACK) -> set[Loss]:
    """Return the losses that nobody has accepted. A figure may end `slack` under its accepted value."""
    floors: dict[str, float] = {}
    for one in accepted:
        if one.kind == "figure":
            floors[one.name] = min((one.value or 0) - slack, floors.get(one.name, 1))

    def is_covered(loss: Loss) -> bool:
        if loss.kind == "figure":
            return loss.name in floors and (loss.value or 0) >= floors[loss.name]
        return loss in accepted or replace(loss, check="") in accepted

    return {loss for loss in losses if not is_covered(loss)}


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
    def losses(self) -> set[Loss]:
        """What an acceptance must name to cover this finding. It is empty if nothing can."""
        return set()

    def only(self, losses: Collection[Loss]) -> "Finding":
        """Return the part of this finding that has these losses, of which it has at least one."""
        return self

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
    on_base: bool = False  # They are the base branch's.


class CasesUnjudged(Finding, frozen=True, kw_only=True):
    """Some cases, or their second looks, ended in an error."""

    kind = "unjudged"
    errors: tuple[str, ...]  # one for each case
    second_look: bool


class NothingToJudge(Finding, frozen=True, kw_only=True):
    """The suite has no case, or every case is suspended."""

    kind = "unjudged"


class NotTested(Finding, frozen=True, kw_only=True):
    """Part of the change was not tested, or may not be yet."""

    kind = "unjudged"
    message: str
    next_step: str


class Outage(Finding, frozen=True, kw_only=True):
    """Both sides fail cases that used to pass, so what this job saw says nothing about the change."""

    kind = "unjudged"


class ScoresZero(Finding, frozen=True, kw_only=True):
    """In a new reference, some checks score 0 on every case, and so would guard nothing."""

    kind = "weaker"
    checks: tuple[str, ...]


class BaseUnknown(Finding, frozen=True, kw_only=True):
    """Some cases fail, and nothing shows how they do on the base branch."""

    kind = "unjudged"
    cause: str  # Why the base branch gave no answer.

    @property
    def losses(self) -> set[Loss]:
        return {Loss("case", case) for case in self.cases}


class ReferenceInvalid(Finding, frozen=True, kw_only=True):
    """The reference file was changed by something other than a valid promotion."""

    kind = "reference"
    error: InvalidPromotion


class ReferenceRepaired(Finding, frozen=True, kw_only=True):
    """The change replaces a reference that is damaged on the base branch."""

    kind = "hidden"

    @property
    def losses(self) -> set[Loss]:
        return {Loss("repair")}


class ScoresWorse(Finding, frozen=True, kw_only=True):
    """Some cases broke, or some figures fell over the whole suite."""

    kind = "worse"
    broke: frozenset[CaseAndCheck]
    fallen: Mapping[str, float] = {}  # Each figure with its value now.
    imbalances: tuple[Imbalance, ...] = ()  # Under `gate: balance`, the tests that the broken cases fail.
    against_base: bool = False  # It is worse than the base branch. Otherwise it is worse than the reference.

    @property
    def losses(self) -> set[Loss]:
        figures = (Loss("figure", name, value=value) for name, value in self.fallen.items())
        return {*(Loss("case", *pair) for pair in self.broke), *figures}

    def only(self, losses: Collection[Loss]) -> "ScoresWorse":
        broke = frozenset(pair for pair in self.broke if Loss("case", *pair) in losses)
        return replace(
            self,
            cases=cases_of(broke),
            broke=broke,
            fallen={name: value for name, value in self.fallen.items() if Loss("figure", name, value=value) in losses},
            imbalances=tuple(one for one in self.imbalances if one.broke & broke),
        )


class MustPassFails(ScoresWorse, frozen=True, kw_only=True):
    """Some `must_pass` cases fail in most of their looks, whatever they do on the base branch."""


class TargetRemoved(Finding, frozen=True, kw_only=True):
    """A target has a reference, but no suite has that target any more."""

    kind = "weaker"
    target: TargetId
    moved_to: str | None = None  # The folder to which its suite was moved, without its `.refbot` folder.

    @property
    def losses(self) -> set[Loss]:
        return {Loss("target", str(self.target))}


class SuiteWeakened(Finding, frozen=True, kw_only=True):
    """The suite asks for less than it did."""

    kind = "weaker"
    edits: tuple[Edit, ...]

    @property
    def losses(self) -> set[Loss]:
        return {loss for edit in self.edits for loss in losses_of_edit(edit)}

    def only(self, losses: Collection[Loss]) -> "SuiteWeakened":
        return replace(self, edits=tuple(edit for edit in self.edits if not losses_of_edit(edit).isdisjoint(losses)))


class EffectHidden(Finding, frozen=True, kw_only=True):
    """One change edits both the system and the cases or checks that measure it."""

    kind = "hidden"
    edits: tuple[Edit, ...]
    measured: bool = False  # The new system was run on the old cases and checks, and is worse there.
    system: str = ""  # The hash of the new system.

    @property
    def losses(self) -> set[Loss]:
        """The cases that broke on the old tests. If none is named, an acceptance holds for this one system only."""
        if self.cases:
            return {Loss("hidden", case) for case in self.cases}
        return {loss for edit in self.edits for loss in losses_of_edit(edit, self.system)}

    def only(self, losses: Collection[Loss]) -> "EffectHidden":
        return replace(self, cases=tuple(case for case in self.cases if Loss("hidden", case) in losses))


def cases_of(pairs: Iterable[CaseAndCheck]) -> tuple[str, ...]:
    return tuple(sorted({case for case, _ in pairs}))


def unjudged_cases(results: Mapping[str, CaseResult], *, second_look: bool) -> Iterator[Finding]:
    """Yield a finding for the results that lack a recording, and one for those with another error."""
    unrecorded = sorted(case for case, result in results.items() if result.unrecorded)
    if unrecorded:
        cause = "" if second_look else results[unrecorded[0]].error
        yield RecordingsMissing(cases=tuple(unrecorded), second_look=second_look, cause=cause)
    failed = sorted(case for case, result in results.items() if not result.unrecorded)
    if failed:
        errors = tuple(results[case].error for case in failed)
        yield CasesUnjudged(cases=tuple(failed), errors=errors, second_look=second_look)
