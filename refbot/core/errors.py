"""refbot's exit codes and errors."""

from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from refbot.core.records.replies import RawResponse


NOT_RECORDED = "there is no recording of this request"


class Exit(IntEnum):
    """The process's exit codes. `BLOCKED` means the gate failed, and `UNJUDGED` that it could not reach a verdict."""

    FINE = 0
    BLOCKED = 1
    UNJUDGED = 2
    USAGE = 64
    BUG = 70


class RefbotError(Exception):
    """An error that the user can fix. Its message gives the cause and the fix, and is shown without a traceback."""

    exit_code = Exit.UNJUDGED


class UsageError(RefbotError):
    """The arguments or the suite are invalid, or a promotion was refused."""

    exit_code = Exit.USAGE


class CallError(RefbotError):
    """One call got no reply. Its case gets an error, and the other cases go on."""

    def __init__(self, message: str, *, may_be_billed: bool = False) -> None:
        super().__init__(message)
        self.may_be_billed = may_be_billed  # The request was sent, and the provider did not turn it away.


class RequestRefused(CallError):
    """The provider refused this one request, and would refuse it again. The user's app may handle that."""

    def __init__(self, message: str, response: "RawResponse") -> None:
        super().__init__(message)
        self.response = response


class NotRecorded(CallError):
    """A replay (Lane A) needed a reply that is not in the recordings."""


class FatalProviderError(CallError):
    """A call failed in a way that later calls would too, such as a bad key, a spent quota or a spending limit."""


class LimitReached(FatalProviderError):
    """A spending limit allows no further call."""


class CannotScore(RefbotError):
    """A check could not score a reply, so the case gets an error instead of a pass or a fail."""
