"""The list of all check types. To add one, write its class and add it to `AnyCheck`."""

from typing import Annotated, get_args

from pydantic import Field

from refbot.checks import budgets, judge, meaning, number, program, safety, shapes, tools, values
from refbot.checks.base import CheckSpec

AnyCheck = Annotated[
    values.Equals
    | values.Contains
    | values.OneOf
    | values.Regex
    | number.Number
    | safety.Refusal
    | shapes.Exists
    | shapes.JsonType
    | shapes.Range
    | shapes.Length
    | shapes.IsJson
    | shapes.JsonSchema
    | values.Similarity
    | meaning.Meaning
    | safety.NoPii
    | budgets.Cost
    | budgets.Latency
    | budgets.ModelCalls
    | tools.ToolCalled
    | tools.ToolsCalled
    | tools.NoToolCalled
    | tools.ToolSchema
    | judge.Judge
    | program.Python
    | program.Program,
    Field(discriminator="type"),
]
CHECK_TYPES: dict[str, type[CheckSpec]] = {
    get_args(check.model_fields["type"].annotation)[0]: check for check in get_args(get_args(AnyCheck)[0])
}
