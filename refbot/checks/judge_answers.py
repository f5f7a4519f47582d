"""Reads the verdict in a judge's answer, and describes that answer to APIs that can enforce a schema."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from refbot.core.errors import CannotScore
from refbot.core.reasoning import split_reasoning
from refbot.core.records.replies import Reply
from refbot.core.text import one_line

MAX_OBJECTS = 1000
_SCHEMA = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": ["pass", "fail"]}},
    "required": ["reason", "verdict"],
    "additionalProperties": False,
}
_NAMED = {"name": "verdict", "strict": True, "schema": _SCHEMA}
STRUCTURED_PARAMS: dict[str, dict[str, Any]] = {
    "openai": {"response_format": {"type": "json_schema", "json_schema": _NAMED}},
    "openai-responses": {"text": {"format": {"type": "json_schema", **_NAMED}}},
    "anthropic": {"output_config": {"format": {"type": "json_schema", "schema": _SCHEMA}}},
}
_OBJECT_START = re.compile(r'\{\s*"')
_PAIRS = json.JSONDecoder(object_pairs_hook=list)  # A dict would hide a key that is given twice.


class JudgeAnswer(Struct, frozen=True):
    verdict: str  # "pass" or "fail"
    reason: str


def read_verdict(reply: Reply, judged: str) -> JudgeAnswer:
    """Return the judge's one clear verdict. `judged` is the text that it graded.

    Raise `CannotScore` if the answer is cut off, has no verdict or two that differ, or copies one from `judged`.
    """
    if reply.finish == "length":
        raise CannotScore("the judge's answer was cut off; raise its token limit")
    parts = split_reasoning(reply.text)
    answers = []
    for source, pairs in _objects(parts[1] if parts else reply.text):
        verdicts = [str(value).strip().lower() for key, value in pairs if key.lower() == "verdict"]
        if verdicts and _comparable(source) in _comparable(judged):
            raise CannotScore("the judge's answer is quoted from the reply that it judged, so it cannot be trusted")
        reason = next((value for key, value in pairs if key.lower() == "reason" and isinstance(value, str)), "")
        answers += [JudgeAnswer(verdict, reason.encode(errors="replace").decode()) for verdict in verdicts]
    if {answer.verdict for answer in answers} not in ({"pass"}, {"fail"}):
        raise CannotScore(f"the judge's answer is not one verdict in JSON: {one_line(reply.text, 120)}")
    return answers[-1]


def _objects(text: str) -> Iterator[tuple[str, list[tuple[str, Any]]]]:
    """Yield each outermost JSON object in a text, as it is written and as its keys and values."""
    position = 0
    for _ in range(MAX_OBJECTS):
        start = _OBJECT_START.search(text, position)
        if start is None:
            return
        try:
            pairs, position = _PAIRS.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            if '"verdict"' in text[start.start() :].partition("}")[0].lower():
                raise CannotScore(f"the judge's answer is not one verdict in JSON: {one_line(text, 120)}") from None
            position = start.end()
        else:
            yield text[start.start() : position], pairs
    raise CannotScore(f"the judge's answer holds more than {MAX_OBJECTS:,} JSON objects")


def _comparable(text: str) -> str:
    return "".join(text.lower().replace("\\", "").split())
