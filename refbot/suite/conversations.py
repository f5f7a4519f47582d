"""Reads a case that is a whole conversation, as in a fine-tuning file or in OpenAI's evals."""

from typing import Any

from refbot.core.calls import Message
from refbot.core.errors import UsageError
from refbot.core.text import normalize_name
from refbot.suite.documents import Document
from refbot.suite.prompts import read_messages
from refbot.wording import code_span


def as_conversation(place: str, record: dict[str, Any]) -> dict[str, Any] | None:
    """Return the record with its conversation as `history` and its answer as `expected`, or None if it has none."""
    case = {normalize_name(key): value for key, value in record.items()}
    if "ideal" in case and isinstance(case.get("input"), str):
        case["input"] = [{"role": "user", "content": case["input"]}]
    keys = [key for key in ("messages", "input", "history") if isinstance(case.get(key), list)]
    if not keys:
        return None
    if len(keys) > 1:
        raise UsageError(f"{place}: both {code_span(keys[0])} and {code_span(keys[1])} hold a conversation. Keep one.")
    if "functions" in case:  # the older name for tools
        case.setdefault("tools", case.pop("functions"))
    messages = read_messages(Document(place, case.pop(keys[0]), {}))
    answers = [case.pop(key) for key in ("expected", "ideal") if key in case]
    if messages[-1]["role"] == "assistant":
        answers.append(_answer_in(place, messages.pop()))
    if len(answers) > 1:
        raise UsageError(f"{place}: keep only one of `expected`, `ideal` and a last assistant turn.")
    if not messages or messages[-1]["role"] == "assistant":
        raise UsageError(f"{place}: the conversation has nothing to answer. Put a user's message before the answer.")
    # `weight` tells fine-tuning which turns to learn from, and is no part of a request.
    history = [{key: value for key, value in message.items() if key != "weight"} for message in messages]
    if answers:
        case["expected"] = _only_answer(place, answers[0])
    return case | {"history": history}


def _answer_in(place: str, turn: Message) -> str:
    """Return the text of an assistant's turn, or the names of the tools that it calls."""
    match turn:
        case {"tool_calls": [_, *_] as calls} if all(isinstance(call, dict) for call in calls):
            functions = [call.get("function", call) for call in calls]
            if all(isinstance(function, dict) and function.get("name") for function in functions):
                return ", ".join(str(function["name"]) for function in functions)
        case {"content": str(text)}:
            return text
    raise UsageError(f"{place}: the last assistant turn is neither text nor tool calls. Replace it with `expected`.")


def _only_answer(place: str, answer: Any) -> Any:
    if not isinstance(answer, list):
        return answer
    if len(answer) != 1:
        raise UsageError(f"{place}: a case has one right answer, and this lists {len(answer)}. Keep one.")
    return answer[0]
