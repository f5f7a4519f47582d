"""The ways in which refbot stops, and their exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    FINE = 0
    BLOCKED = 1
    UNJUDGED = 2
    USAGE = 64
    BUG = 70


class RefbotError(Exception):
    """A stop that the user can do something about. The message names the cause and the fix."""

    exit_code = Exit.UNJUDGED


class UsageError(RefbotError):
    """Bad arguments, a bad suite, or a refused promotion."""

    exit_code = Exit.USAGE


class CallError(RefbotError):
    """One call brought no answer. It costs its own case only."""


class NotRecorded(CallError):
    """Lane A holds no reply for this request."""


class FatalProviderError(CallError):
    """Further calls would fail too: a bad key, a spent quota, a spending limit."""


class CannotScore(RefbotError):
    """A check could not judge a reply."""
