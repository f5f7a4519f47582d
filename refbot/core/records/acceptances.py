"""The file in which a person accepts a change's losses."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from refbot.core.records.reference import Acceptance


class Edit(Struct, frozen=True, omit_defaults=True):
    """One difference between two versions of a suite.

    Its effect is "weaker" if the suite now asks for less, and "incomparable" if old and new scores cannot be compared.
    """

    subject: Literal["case", "check", "contract", "aggregate", "gate", "target"]
    name: str
    what: str
    effect: Literal["weaker", "incomparable", "neutral"] = "neutral"
    values: tuple[float | None, float | None] | None = None  # A limit, before and after.
    left_out: tuple[str, ...] = ()  # The cases that a narrowed rule no longer covers.
    now_passing: tuple[str, ...] = ()  # The cases that failed a check, and pass it as it is redefined.
    reason: str = ""  # Why a case is suspended.

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.subject, self.name, self.what)


class AcceptedLosses(Struct, frozen=True, omit_defaults=True):
    """The losses of one target that a person accepted, and why. It covers these and no others."""

    format: int
    reason: str
    by: str = ""
    broke: dict[str, list[str]] = {}  # The broken cases, by check.
    fell: dict[str, float] = {}  # The figures that fell, each with the value that was accepted.
    in_doubt: list[str] = []  # The cases that are accepted on whichever check they fail.
    edits: list[Edit] = []  # The edits that weakened the suite or hid the change's effect.
    hidden: list[str] = []  # The cases that broke only in their old version, or on the old version of a check.
    repair: bool = False  # The change replaces a reference that is damaged on the base branch.
    system: str = ""  # If the edits hid the change's effect, the hash of the one system for which that is accepted.


def join_reasons(acceptances: Iterable[AcceptedLosses]) -> Acceptance | None:
    """Return the reasons and the names in these acceptances as one, or None if there are none."""
    listed = list(acceptances)
    if not listed:
        return None
    reasons, names = dict.fromkeys(one.reason for one in listed), dict.fromkeys(one.by for one in listed if one.by)
    return Acceptance("; ".join(reasons), ", ".join(names))
