"""The one set of accepted losses, and the test of whether it covers a loss."""

from collections.abc import Collection, Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.acceptances import AcceptedLosses, Edit

# If a suite is too small to say how far a figure moves by chance, it may end this far under the accepted value.
DEFAULT_SLACK = 0.1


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
