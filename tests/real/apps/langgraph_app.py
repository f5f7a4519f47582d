"""A LangGraph agent that finds an order, reads a policy, and then sorts the message."""

import json
from pathlib import Path

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def find_order(number: int) -> str:
    """Say where an order is."""
    return f"Order {number} has been sent."


@tool
def read_policy(number: int) -> str:
    """Say which policy applies to an order."""
    return f"Order {number} can be returned."


TOOLS = [find_order, read_policy]
model = ChatOpenAI(model="tiny").bind_tools(TOOLS)
builder = StateGraph(MessagesState)
builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile()


def answer(case):
    state = graph.invoke({"messages": [("system", Path("prompt.md").read_text()), ("user", case["message"])]})
    return {"label": json.loads(state["messages"][-1].content)["label"]}
