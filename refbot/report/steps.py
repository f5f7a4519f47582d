"""Finds the first step at which two sides part, and says what happened there."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msgspec import Struct

from refbot.core.calls import Step
from refbot.core.wording import code_span, format_names


class Parting(Struct, frozen=True):
    """Where two sides first differ. Its sentence holds the names of tools and no other text."""

    step: int  # counted from 1
    sentence: str


def find_parting(base: Sequence[Step], now: Sequence[Step]) -> Parting | None:
    """Return the first step with other tools, arguments or results. If there is none, the first with another request.

    A model words its replies differently every time, so those do not count.
    """
    pairs = list(enumerate(zip_longest(base, now), 1)) if base and now else []
    found = [(number, what) for number, pair in pairs for what in _differences(*pair)]
    for number, (old, new) in pairs:
        if old and new and old.sent != new.sent:
            place = next(place for place in {**new.sent, **old.sent} if old.sent.get(place) != new.sent.get(place))
            found.append((number, f"was sent other text in {code_span(place, 40)} than on the base"))
    return next((Parting(number, f"step {number}: {what}") for number, what in found), None)


def _differences(old: Step | None, new: Step | None) -> Iterator[str]:
    if old is None or new is None or _names(old) != _names(new):
        yield f"{_action(new)}, where the base {_action(old)}"
        return
    for position, (was, call) in enumerate(zip(old.tool_calls, new.tool_calls, strict=True)):
        if "".join(was.arguments.split()) != "".join(call.arguments.split()):
            yield f"called {code_span(call.name, 60)} with other arguments than the base"
        elif old.results[position : position + 1] != new.results[position : position + 1]:
            yield f"{code_span(call.name, 60)} returned another result than on the base"


def _names(step: Step) -> list[str]:
    return [call.name for call in step.tool_calls]


def _action(step: Step | None) -> str:
    if step is None:
        return "had finished"
    return f"called {format_names(_names(step), 3)}" if step.tool_calls else "called no tool"


def new_input(steps: Sequence[Step], index: int) -> dict[str, str]:
    """Return the parts of a step's request that no earlier step sent, unless they only carry its tools' results."""
    if index and steps[index - 1].results:
        return {}
    sent = {text for step in steps[:index] for text in step.sent.values()}
    parts = steps[index].sent.items()
    return {
        place: text for place, text in parts if text not in sent and place.startswith(("message", "inp", "ins", "sys"))
    }
