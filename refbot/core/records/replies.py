"""The structs in which a model's replies are recorded."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from refbot.core.personal_data import Kind

REFUSED = "refused"  # The `finish` of a reply to a request that the provider refused.
ANY_SCOPE = "*"  # In a search, this finds a second look whichever systems it was taken for.
FILTERED = "content_filter"  # The `finish` of a reply that the provider's content filter stopped.

FromRequest = dict[str, tuple[Kind, int, int]]
"""For each stand-in in a reply, its kind, and the start and length of the real data in the request."""


class ToolCall(Struct, frozen=True):
    name: str
    arguments: str  # as the model wrote them, which may not be JSON


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    input: int = 0  # includes `cached` and `written`
    output: int = 0
    cached: int = 0
    written: int = 0  # to the provider's cache


class Reply(Struct, frozen=True, omit_defaults=True, gc=False):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: str = ""  # stop, length, tool_calls, or the provider's own word
    model: str = ""
    usage: Usage | None = None
    served: str = ""  # The version that a response header names. Behind a deployment or an alias, `model` does not.


class RawResponse(Struct, frozen=True, omit_defaults=True):
    """A provider's whole HTTP response, kept so that it can be replayed to the user's app."""

    content_type: str
    body: str
    status: int = 200
    base64: bool = False  # The response was binary, and `body` holds it in Base64.
    served: str = ""  # The model version that the response's headers name.


class Recording(Struct, omit_defaults=True, gc=False):
    """One saved call to a model. `draw` numbers the samples and second looks of the same request."""

    case: str
    request: str
    draw: int
    reply: Reply
    raw: RawResponse | None = None
    cost: float | None = None  # from the price list on the day of the call
    latency_ms: int | None = None
    # For an app's first look, two hashes of each part of the request by its place, to explain a later miss.
    parts: dict[str, str] | None = None
    as_first: bool = False  # The app gets the reply to the first of its identical requests in place of this one.
    step: int = 0  # Set if the app made calls in parallel, to keep their order. Calls sent together share a step.
    # A second look names the two systems that were compared, and a first look has "". Formats 1 and 2 had no scope.
    scope: str | None = None
    scores: dict[str, float] | None = None  # Only in the line that holds an app's scores for a case, by check hash.
    address: str = ""  # A hash of whom the request was sent to. Formats 1 and 2 had none.
    from_request: FromRequest | None = None


def total_cost(costs: Sequence[float | None]) -> float | None:
    """Return the sum of some calls' costs, or None if there is no call or a cost is unknown."""
    if not costs or None in costs:
        return None
    return round(sum(sorted(filter(None, costs)), 0.0), 9)


def total_usage(usages: Sequence[Usage]) -> Usage:
    return Usage(*(sum(map(attrgetter(part), usages)) for part in Usage.__struct_fields__))
