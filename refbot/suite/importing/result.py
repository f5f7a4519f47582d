"""What an importer returns: the parts of a suite, and whatever it did not carry over exactly."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from refbot.core.secrets import mask_known_keys
from refbot.wording import code_span, format_names

Json = dict[str, Any]


class CannotCarry(Exception):
    """One part of a file has no equivalent in refbot. The message is a sentence that says why, or what to do."""


@dataclass
class Losses:
    """Sentences about what was left out or changed, each with the places that it concerns."""

    _places: dict[str, dict[str, None]] = field(default_factory=dict)

    def add(self, sentence: str, place: str = "") -> None:
        places = self._places.setdefault(sentence, {})
        if place:
            places[place] = None

    def add_unknown(self, keys: Iterable[str], known: Collection[str], kind: str, place: str = "") -> None:
        """Name each of `keys` that is not `known`. `kind` says what such a key is, such as "option"."""
        for key in keys:
            if key not in known:
                self.add(f"The {kind} {code_span(key)} was left out.", place)

    def sentences(self) -> list[str]:
        """Return each sentence once, followed by its first few places."""
        return [
            mask_known_keys(f"{sentence} See {format_names(list(places), 3)}." if places else sentence)
            for sentence, places in self._places.items()
        ]


class Imported(Struct, frozen=True):
    name: str
    prompts: list[str]  # Each is a file's name, and gets a suite of its own.
    settings: Json  # the suite's other keys
    cases: list[Json]
    losses: Losses


def unique(name: str, taken: Collection[str] | Mapping[str, Any]) -> str:
    """Return the name, with a number after it if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate
