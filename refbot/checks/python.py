"""The `python` check, which scores a reply with the user's own function."""

from typing import Any, Literal

import msgspec
from pydantic import Field

from refbot.checks.base import CheckContext, CheckSpec, Sample, Scorer
from refbot.core.errors import CannotScore
from refbot.core.records.runs import Score


class Python(CheckSpec):
    """`function(reply, case)` returns a bool, a score from 0 to 1, or a pair of that and a reason."""

    type: Literal["python"]
    function: str = Field(pattern=r"^.+\.py:\w+$", description="`file.py:function`")

    def definition(self) -> dict[str, Any]:
        """Return the settings that affect the score, with the function's name but not its file's name."""
        return super().definition() | {"function": self.function.rpartition(":")[2]}

    def scorer(self, context: CheckContext) -> Scorer:
        path, _, name = self.function.rpartition(":")
        context.read.append(context.sources.text(path))
        function = context.sources.function(path, name)

        def score(sample: Sample) -> Score:
            calls = msgspec.to_builtins(sample.reply.tool_calls)
            reply = _ReplyText(sample.text, list(calls))
            try:
                result = function(reply, msgspec.to_builtins(sample.variables))
            except (Exception, SystemExit) as error:
                raise CannotScore(f"{self.function} raised {type(error).__name__}: {error}") from None
            value, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, "")
            if not isinstance(value, int | float) or not 0 <= value <= 1:
                raise CannotScore(f"{self.function} returned {value!r}; return a bool or a score from 0 to 1")
            return Score(float(value), str(reason))

        return score


class _ReplyText(str):
    """The reply's text, with its `tool_calls` attached."""

    tool_calls: list[dict[str, str]]

    def __new__(cls, text: str, tool_calls: list[dict[str, str]]) -> "_ReplyText":
        reply = super().__new__(cls, text)
        reply.tool_calls = tool_calls
        return reply
