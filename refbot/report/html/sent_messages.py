"""Prepares the messages that cases send, so that the report stores a long prompt once."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from refbot.core.calls import Message
from refbot.core.text import as_text

SHARED_FROM = 500  # Fewer characters than this are repeated in each case.


class ShownMessage(NamedTuple):
    role: str
    text: str


Part = tuple[ShownMessage, ...]


class SentMessages:
    """Splits each conversation into parts. `shared` numbers the long parts that several cases send."""

    def __init__(self, conversations: Sequence[Sequence[Message]]) -> None:
        self._times = Counter(_shown(message) for conversation in conversations for message in conversation)
        parts = Counter(part for conversation in conversations for part in self.parts(conversation))
        shared = [part for part, times in parts.items() if times > 1 and _length(part) >= SHARED_FROM]
        self.shared = {part: number for number, part in enumerate(shared, 1)}

    def parts(self, conversation: Sequence[Message]) -> list[Part]:
        """Return the messages, in runs of those that other cases send too and of those that are the case's own."""
        runs = groupby(map(_shown, conversation), key=lambda message: self._times[message] > 1)
        return [tuple(messages) for _, messages in runs]


def _shown(message: Message) -> ShownMessage:
    text = "\n".join(as_text(message[key]) for key in ("content", "tool_calls") if message.get(key))
    return ShownMessage(message["role"], text)


def _length(part: Part) -> int:
    return sum(len(message.text) for message in part)
