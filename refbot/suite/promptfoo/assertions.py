"""Converts promptfoo's assertions into checks."""

import re
from collections.abc import Callable
from typing import Any

from refbot.core.fields import as_typed, as_values
from refbot.core.text import as_text

Json = dict[str, Any]
_CELL = re.compile(r"([a-z][a-z-]*)(?:\(([\d.]+)\))?(?::\s*(.*))?", re.DOTALL)
_CELL_TYPES = re.compile(
    r"(not-)?(equals|i?contains(-\w+)?|starts-with|regex|is-[\w-]+|llm-rubric|grade|similar|javascript|fn|eval|python"
    r"|cost|latency|levenshtein|rouge-n|bleu|factuality|model-graded-\w+|answer-relevance|context-\w+|webhook|perplexity)"
)


def _items(value: Any) -> list[str]:
    return (
        list(map(as_text, value)) if isinstance(value, list) else [part.strip() for part in as_text(value).split(",")]
    )


def _pattern(parts: list[str], start: str = "") -> Json | None:
    """Return a regex check that matches any of `parts`, or None if one has a variable, which patterns cannot fill."""
    return None if "{{" in "".join(parts) else {"type": "regex", "pattern": start + "|".join(map(re.escape, parts))}


def from_cell(text: str) -> Json:
    """Return the assertion in an `__expected` cell, such as `contains: Paris`, `latency(500)` or an exact answer."""
    match = _CELL.fullmatch(text)
    if not (match and _CELL_TYPES.fullmatch(match[1])) or (match[1] == text and "-" not in text):
        return {"type": "equals", "value": text}
    given = {"type": match[1], "threshold": match[2] and float(match[2]), "value": match[3]}
    return {key: value for key, value in given.items() if value}


def check(assertion: Json, judge: Callable[[Any], Json | None]) -> Json | None:
    """Return the check that means the same as the assertion, or None if refbot has none.

    `judge` turns the assertion's `provider` into the target of a judge.
    """
    name = str(assertion.get("type"))
    kind = name.removeprefix("not-")
    value, limit = as_typed(assertion.get("value")), as_values(assertion.get("threshold"))
    if assertion.get("transform") or assertion.get("weight") == 0:
        return None
    converted: Json | None = None
    match kind.replace("icontains", "contains"):
        case "equals" | "contains" if value is not None:
            converted = {"type": kind.replace("icontains", "contains"), "value": value}
        case "contains-all" if value and kind == name:  # a negated `contains` forbids every item, which is stricter
            converted = {"type": "contains", "value": _items(value)}
        case "contains-any" if value:
            converted = _pattern(_items(value)) if kind == name else {"type": "contains", "value": _items(value)}
        case "starts-with" if value:
            converted = _pattern([as_text(value)], "^")
        case "regex" if value and "{{" not in as_text(value):
            converted = {"type": "regex", "pattern": value}
        case "is-json":
            converted = (
                {"type": "json_schema", "schema": as_values(assertion["value"])} if value else {"type": "is_json"}
            )
        case "is-valid-openai-tools-call":
            converted = {"type": "tool_schema"}
        case "cost" | "latency" if limit:
            converted = {"type": kind, "max" if kind == "cost" else "max_ms": limit}
        case "llm-rubric" | "grade" | "model-graded-closedqa" | "context-faithfulness" if target := judge(
            assertion.get("provider")
        ):
            standard = {"faithful_to": "context"} if kind == "context-faithfulness" else {"rubric": as_text(value)}
            converted = {"type": "judge", **standard, "target": target}
    flags = {"ignore_case": kind.startswith("icontains"), "negate": kind != name}
    if converted is None:
        return None
    return converted | {flag: True for flag, wanted in flags.items() if wanted}
