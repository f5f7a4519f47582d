"""promptfoo's assertions, as checks."""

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
    """A pattern is not a template, so a text with variables cannot become one."""
    return None if "{{" in "".join(parts) else {"type": "regex", "pattern": start + "|".join(map(re.escape, parts))}


def from_cell(text: str) -> Json:
    """An `__expected` cell: `contains: Paris`, `latency(500)`, or the exact answer."""
    match = _CELL.fullmatch(text)
    if not (match and _CELL_TYPES.fullmatch(match[1])) or (match[1] == text and "-" not in text):
        return {"type": "equals", "value": text}
    given = {"type": match[1], "threshold": match[2] and float(match[2]), "value": match[3]}
    return {key: value for key, value in given.items() if value}


def check(assertion: Json, judge: Callable[[Any], Json | None]) -> Json | None:
    """None where refbot has no check that means the same."""
    name = str(assertion.get("type"))
    kind, value, limit = (
        name.removeprefix("not-"),
        as_typed(assertion.get("value")),
        as_values(assertion.get("threshold")),
    )
    if assertion.get("transform") or assertion.get("weight") == 0:
        return None
    made: Json | None = None
    match kind.replace("icontains", "contains"):
        case "equals" | "contains" if value is not None:
            made = {"type": kind.replace("icontains", "contains"), "value": value}
        case "contains-all" if value and kind == name:  # negated, ours would forbid each of them
            made = {"type": "contains", "value": _items(value)}
        case "contains-any" if value:
            made = _pattern(_items(value)) if kind == name else {"type": "contains", "value": _items(value)}
        case "starts-with" if value:
            made = _pattern([as_text(value)], "^")
        case "regex" if value and "{{" not in as_text(value):
            made = {"type": "regex", "pattern": value}
        case "is-json":
            made = {"type": "json_schema", "schema": as_values(assertion["value"])} if value else {"type": "is_json"}
        case "is-valid-openai-tools-call":
            made = {"type": "tool_schema"}
        case "cost" | "latency" if limit:
            made = {"type": kind, "max" if kind == "cost" else "max_ms": limit}
        case "llm-rubric" | "grade" | "model-graded-closedqa" | "context-faithfulness" if target := judge(
            assertion.get("provider")
        ):
            standard = {"faithful_to": "context"} if kind == "context-faithfulness" else {"rubric": as_text(value)}
            made = {"type": "judge", **standard, "target": target}
    flags = {"ignore_case": kind.startswith("icontains"), "negate": kind != name}
    return made and made | {flag: True for flag, wanted in flags.items() if wanted}
