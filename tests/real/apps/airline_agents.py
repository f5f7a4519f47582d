"""Two agents of the OpenAI Agents SDK, with a hand-off, a tool, and a guardrail that runs beside the main call."""

import agents
from agents import Agent, GuardrailFunctionOutput, Runner, function_tool, input_guardrail

agents.set_default_openai_api("chat_completions")
guard = Agent(name="guard", instructions="Say whether this is on topic.", model="m")


@input_guardrail
async def on_topic(_context, _agent, said):
    verdict = await Runner.run(guard, said[-1:])
    return GuardrailFunctionOutput(None, tripwire_triggered=verdict.final_output == "no")


@function_tool
def update_seat(seat: str) -> str:
    """Moves the customer to a seat."""
    return f"moved to {seat}"


seats = Agent(name="seats", handoff_description="Changes seats.", instructions="Help.", tools=[update_seat], model="m")
triage = Agent(name="triage", instructions="Route.", handoffs=[seats], input_guardrails=[on_topic], model="m")


async def answer(case):
    try:
        said = [*case["history"], {"role": "user", "content": case["message"]}]
        return (await Runner.run(triage, said)).final_output
    except agents.InputGuardrailTripwireTriggered:
        return "I can help only with flights."
