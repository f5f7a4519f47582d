"""Reads the tools and the tool results in an app's requests, and joins its calls into steps."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from refbot.core.calls import Step
from refbot.core.text import as_text
from refbot.providers.apis.dialect import text_of


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def tools_in(request: Any) -> dict[str, str]:
    """Return each tool of a request to any of the three APIs, as its name, its description and its schema."""
    tools = {}
    for item in _objects(request.get("tools") if isinstance(request, dict) else None):
        tool = item["function"] if isinstance(item.get("function"), dict) else item
        name, schema = as_text(tool.get("name") or tool.get("type")), tool.get("parameters") or tool.get("input_schema")
        tools[name] = f"{name}: {as_text(tool.get('description') or '')}" + (f"\n  {as_text(schema)}" if schema else "")
    return tools


def results_in(request: Any) -> Iterator[tuple[str, str]]:
    """Yield the id and the text of each tool result that a request carries."""
    items = _objects(request.get("messages") or request.get("input")) if isinstance(request, dict) else []
    for item in (part for one in items for part in (one, *_objects(one.get("content")))):
        if item.get("role") == "tool" or item.get("type") in ("function_call_output", "tool_result"):
            content = item.get("output", item.get("content"))
            text = (
                text_of(content)
                if _objects(content) and all("text" in one for one in _objects(content))
                else as_text(content)
            )
            yield as_text(item.get("tool_call_id") or item.get("call_id") or item.get("tool_use_id")), text


def with_results(steps: Sequence[Step], carried: Sequence[Sequence[tuple[str, str]]]) -> list[Step]:
    """Return the steps with their results. `carried` has those in each one's request, which answer an earlier step."""
    done, seen = list(steps), dict[tuple[str, str], int]()
    for position, results in enumerate(carried):
        new = _new(results, seen)
        waiting = [n for n in range(position) if done[n].tool_calls and not done[n].results]
        if new and waiting:
            done[waiting[-1]] = replace(done[waiting[-1]], results=new)
    return done


def _new(results: Sequence[tuple[str, str]], seen: dict[tuple[str, str], int]) -> list[str]:
    """Return the results that no earlier request carried. Some servers give every call the same id."""
    counts: dict[tuple[str, str], int] = {}
    new = []
    for result in results:
        counts[result] = counts.get(result, 0) + 1
        if counts[result] > seen.get(result, 0):
            seen[result] = counts[result]
            new.append(result[1])
    return new
