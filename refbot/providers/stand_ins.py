"""Takes personal data out of a reply before it is stored, and puts back what came from the request on a replay.

Both lanes go on from the stored reply, so scores and an app's behaviour are the same in each.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from refbot.core.calls import LiveResponse
from refbot.core.personal_data import Found, PersonalData, find_personal_data, swap
from refbot.core.records.replies import RawResponse, Recording, Reply, ToolCall

# A stream sends the text under these keys in pieces, which may cut an address or a number in two.
_STREAMED = frozenset({"content", "text", "delta", "arguments", "partial_json", "thinking", "refusal", "token"})
_OPAQUE = re.compile(r"(^|_)(id|model|signature|fingerprint|encrypted_content|embedding|b64_json)$")
_DATA_LINE = re.compile(r"^(data: ?)(\{.*\})(?=\r?$)", re.MULTILINE)

Change = Callable[[str], str]
_Place = tuple[Any, Any]  # A JSON object or list, and a key in it.


def with_stand_ins(response: LiveResponse, personal: PersonalData, request: str = "") -> LiveResponse:
    """Return the response as it may be stored. It notes where `request` holds each piece that came from there."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    _changed(response.reply, response.raw, collect)
    stand_ins = personal.stand_ins(texts)
    if not stand_ins:
        return response
    replacements = {real.text: other.text for real, other in stand_ins.items()}
    reply, raw = _changed(response.reply, response.raw, lambda text: swap(text, replacements))
    sent = {one.key: one.text for one in find_personal_data(request, personal.regions)}
    sent |= {real.key: real.text for real in stand_ins if real.text in request}
    places = {
        other.text: (real.kind, request.index(sent[real.key]), len(sent[real.key]))
        for real, other in stand_ins.items()
        if real.key in sent
    }
    return replace(response, reply=reply, raw=raw, from_request=places or None)


def restored(recording: Recording, request: str) -> Recording:
    """Return the recording with the data that came from its request in place of the stand-ins."""
    if not recording.from_request:
        return recording
    replacements = {
        text: Found(kind, text).with_key(Found(kind, request[start : start + size]).key)
        for text, (kind, start, size) in recording.from_request.items()
    }
    reply, raw = _changed(recording.reply, recording.raw, lambda text: swap(text, replacements))
    return replace(recording, reply=reply, raw=raw)


def _changed(reply: Reply, raw: RawResponse | None, change: Change) -> tuple[Reply, RawResponse | None]:
    calls = tuple(ToolCall(call.name, change(call.arguments)) for call in reply.tool_calls)
    if raw and not raw.base64:
        raw = replace(raw, body=_changed_body(raw.body, change))
    return replace(reply, text=change(reply.text), tool_calls=calls), raw


def _changed_body(body: str, change: Change) -> str:
    """Apply `change` to each text in a JSON body or a stream of JSON events. If none changes, nor does the body."""
    lines = [line[2] for line in _DATA_LINE.finditer(body)]
    try:
        events = [json.loads(text) for text in lines or [body]]
    except (ValueError, RecursionError):
        return change(body)
    groups: dict[object, list[_Place]] = {}
    _collect(events, (), groups, is_stream=bool(lines))
    is_changed = False
    for places in groups.values():
        old = "".join(holder[key] for holder, key in places)
        new = change(old)
        is_changed |= new != old
        for holder, key in places[:-1]:
            holder[key], new = new[: len(holder[key])], new[len(holder[key]) :]
        holder, key = places[-1]
        holder[key] = new
    if not is_changed:
        return body
    written = (json.dumps(event, separators=(",", ":")) for event in events)
    return _DATA_LINE.sub(lambda line: line[1] + next(written), body) if lines else next(written)


def _collect(holder: Any, path: tuple[object, ...], groups: dict[object, list[_Place]], *, is_stream: bool) -> None:
    """Group the places of all texts. The pieces of one streamed text form one group, and any other text its own."""
    is_object = isinstance(holder, dict)
    if is_object:
        path = (*path, *(holder.get(name) for name in ("index", "output_index", "content_index")))
    items: Iterable[tuple[Any, Any]] = holder.items() if is_object else enumerate(holder)
    for key, value in items:
        if isinstance(value, dict | list):
            _collect(value, (*path, key) if is_object else path, groups, is_stream=is_stream)
        elif isinstance(value, str) and not (is_object and _OPAQUE.search(key)):
            is_piece = is_stream and is_object and (key in _STREAMED or key.startswith("reasoning"))
            group = repr((path, key)) if is_piece else (id(holder), key)
            groups.setdefault(group, []).append((holder, key))
