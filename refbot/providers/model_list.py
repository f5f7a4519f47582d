"""Reads a provider's list of models, which says when each ends. A list that cannot be read is empty."""

from contextlib import closing, suppress
from datetime import date, datetime
from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from refbot.core.calls import LiveResponse
from refbot.core.errors import CallError
from refbot.core.targets import CommandTarget, ModelTarget
from refbot.providers.pool import ProviderPool
from refbot.providers.transport.endpoint import vendor_of

T = TypeVar("T")
MAX_PAGES = 50
_IMPATIENT = {"timeout": 10, "retry_for": 1}
_ANTHROPIC = {"anthropic-version": "2026-10-21"}  # Its documentation gives the dates for this version.


class ListedModel(Struct, frozen=True):
    """One entry, with the fields of both OpenAI and Anthropic."""

    id: str
    shutdown_date: date | None = None
    lifecycle: str | None = None
    retires_at: datetime | None = None
    line: str | None = None
    created_at: str | int | None = None

    @property
    def ends(self) -> date | None:
        return self.shutdown_date or (self.retires_at.date() if self.retires_at else None)

    @property
    def is_current(self) -> bool:
        return self.lifecycle == "active" if self.lifecycle else self.ends is None

    def is_gone(self, today: date) -> bool:
        """Return True if it can no longer be called. Anthropic's date may pass while a model still answers."""
        return self.lifecycle == "retired" if self.lifecycle else self.ends is not None and self.ends < today


class _Page(Struct):
    data: list[ListedModel]
    has_more: bool = False
    last_id: str | None = None


class _Free:
    """The meter for requests that cost nothing."""

    def admit(self) -> None:
        return None

    def refund(self) -> None:
        return None

    def charge_unanswered(self, response: LiveResponse | None = None) -> None:
        return None


class ModelList(Struct, frozen=True):
    """The models that one target's provider offers."""

    providers: ProviderPool
    spec: ModelTarget | CommandTarget

    def find(self, model: str) -> ListedModel | None:
        """Return a model's entry. Only the single lookup knows aliases, and some gateways have only the list."""
        found = self._get(f"/models/{quote(model, safe='')}", ListedModel)
        return found or next((one for one in self.models() if one.id == model), None)

    def models(self) -> list[ListedModel]:
        """Return every entry."""
        models: list[ListedModel] = []
        query = "?limit=1000" if vendor_of(self.spec) == "anthropic" else ""
        for _ in range(MAX_PAGES):
            page = self._get(f"/models{query}", _Page)
            models += page.data if page else ()
            if not (page and page.has_more and page.last_id):
                break
            query = f"?limit=1000&after_id={quote(page.last_id)}"
        return models

    def _get(self, path: str, shape: type[T]) -> T | None:
        headers = _ANTHROPIC if vendor_of(self.spec) == "anthropic" else {}
        with (
            closing(self.providers.connect(self.spec.model_copy(update=_IMPATIENT))) as connection,
            suppress(CallError, msgspec.DecodeError, RecursionError),
        ):
            return msgspec.json.decode(connection.send(_Free(), "GET", path, b"", headers)[0].body, type=shape)
        return None
