"""An async pydantic-ai agent on the Responses API, whose answer is a pydantic model."""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent

agent = Agent("openai-responses:tiny", instructions=Path("prompt.md").read_text())


class Sorted(BaseModel):
    label: str


@agent.tool_plain
async def find_order(number: int) -> str:
    return f"Order {number} has been sent."


@agent.tool_plain
async def read_policy(number: int) -> str:
    return f"Order {number} can be returned."


async def answer(case):
    result = await agent.run(case["message"])
    return Sorted(label=json.loads(result.output)["label"])
