"""The interface for a way to run the user's app. `providers/catalog.py` chooses the implementation."""

from typing import Any, Protocol

from msgspec import Struct

from refbot.providers.app.case_calls import CaseCalls


class AppOutput(Struct, frozen=True):
    """What the app answered for one case, and how long it took."""

    text: str
    latency_ms: int


class AppRunner(Protocol):
    """Runs the app on one case at a time, from several threads at once."""

    def run(self, case_input: dict[str, Any], calls: CaseCalls) -> AppOutput:
        """Give the app one case's input and return its answer. Raise `CallError` if the app fails.

        The runner tells the app the proxy's address, and has the proxy add the app's model calls to `calls`.
        """

    def close(self) -> None:
        """Stop everything that the runner started. Cases that are still running fail."""
