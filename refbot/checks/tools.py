"""Checks on tool calls. The reason for each failure starts with one of the four constants below."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from refbot.checks.base import PASS, CheckContext, CheckSpec, Sample, Scorer, parse_json
from refbot.core.fields import Text, Texts
from refbot.core.records.replies import Reply, ToolCall
from refbot.core.records.runs import Score
from refbot.core.wording import code_span, suggestion

NOT_INVOKED = "tool not invoked"
WRONG_TOOL = "wrong tool"
MALFORMED = "malformed arguments"
SCHEMA_VIOLATION = "schema violation"


def _parsed(call: ToolCall) -> dict[str, Any] | Score:
    arguments = parse_json(call.arguments or "{}")
    return arguments if isinstance(arguments, dict) else Score(0.0, MALFORMED, got=call.arguments, unreadable=True)


def arguments_of(tool: str, reply: Reply) -> list[dict[str, Any] | Score]:
    """Return the arguments of each call of `tool`. A failing score stands for those that are missing or malformed."""
    if calls := [_parsed(call) for call in reply.tool_calls if call.name == tool]:
        return calls
    called = ", ".join(call.name for call in reply.tool_calls)
    return [Score(0.0, WRONG_TOOL if reply.tool_calls else NOT_INVOKED, tool, called, unreadable=True)]


def _tool_call_scorer(context: CheckContext, tools: list[str], *, in_order: bool, only: bool, negated: bool) -> Scorer:
    """Return a scorer that passes if the reply calls all of `tools`. With `only`, it may call no others."""
    for tool in tools:
        if context.tools and "{" not in tool and tool not in context.tools:
            raise context.mistake(f"the suite has no tool {code_span(tool)}. {suggestion(tool, context.tools)}")
    fill = context.filler(tools)

    def score(sample: Sample) -> Score:
        wanted = [name for text in fill(sample.variables) for name in _names(text)]
        calls = sample.reply.tool_calls
        names = [call.name for call in calls]
        missing, extra = Counter(wanted) - Counter(names), Counter(names) - Counter(wanted)
        remaining = iter(names)
        reason = ""
        if missing:
            reason = WRONG_TOOL if extra else NOT_INVOKED
        elif extra and (only or not wanted):
            reason = WRONG_TOOL
        elif in_order and not all(name in remaining for name in wanted):
            reason = f"{WRONG_TOOL}: out of order"
        elif not negated and any(isinstance(_parsed(call), Score) for call in calls if call.name in wanted):
            reason = MALFORMED
        return Score(float(not reason), reason, ", ".join(wanted) or "no call", ", ".join(names) or "no call")

    return score


def _names(text: str) -> list[str]:
    """Split a cell's text into tool names. It may hold none, one, or several separated by commas."""
    names = (part.strip(' "') for part in text.strip("[]").split(","))
    return [name for name in names if name]


class ToolCalled(CheckSpec):
    """This tool is called, with well-formed arguments. An empty name expects no call."""

    type: Literal["tool_called"]
    tool: Text

    def scorer(self, context: CheckContext) -> Scorer:
        return _tool_call_scorer(context, [self.tool], in_order=False, only=False, negated=self.negate)


class ToolsCalled(CheckSpec):
    """All of these tools are called."""

    type: Literal["tools_called"]
    tools: Texts = Field(min_length=1)
    order: Literal["any", "strict"] = "any"
    only: bool = Field(False, description="Any further call fails the check.")

    def scorer(self, context: CheckContext) -> Scorer:
        return _tool_call_scorer(
            context, self.tools, in_order=self.order == "strict", only=self.only, negated=self.negate
        )


class NoToolCalled(CheckSpec):
    """No tool is called."""

    type: Literal["no_tool_called"]

    def scorer(self, context: CheckContext) -> Scorer:
        return _tool_call_scorer(context, [], in_order=False, only=True, negated=self.negate)


class ToolSchema(CheckSpec):
    """Every call names one of the tools that were sent, and fits that tool's parameters."""

    type: Literal["tool_schema"]

    def scorer(self, context: CheckContext) -> Scorer:
        def validators_of(tools: Mapping[str, Any]) -> dict[str, Callable[[Any], str]]:
            # Tool schemas belong to the system under test, so they stay out of this check's hash.
            unhashed = replace(context, read=[])
            return {name: unhashed.schema(schema) for name, schema in tools.items()}

        shared = validators_of(context.tools)

        def score(sample: Sample) -> Score:
            validators = validators_of(sample.tools) if sample.tools else shared
            if not validators:
                raise context.mistake(
                    "this check needs the suite's `tools:`, or the case's own. "
                    "Add them, or use `json_schema` with `tool:`."
                )
            for call in sample.reply.tool_calls:
                if call.name not in validators:
                    return Score(0.0, WRONG_TOOL, got=call.name)
                arguments = _parsed(call)
                if isinstance(arguments, Score):
                    return arguments
                if violation := validators[call.name](arguments):
                    return Score(0.0, f"{SCHEMA_VIOLATION}: {violation}", got=call.arguments)
            return PASS

        return score
