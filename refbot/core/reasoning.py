"""Separates the reasoning that an open model writes into its reply from the answer."""

import re

# The marks that models are trained to write. A tag that a prompt asks for, such as `<reasoning>`, is not one.
_MARKS = (
    ("<think>", "</think>"),  # DeepSeek, Qwen, GLM and most others
    ("<thought>", "</thought>"),  # Gemini and EXAONE
    ("[THINK]", "[/THINK]"),  # Mistral
    ("◁think▷", "◁/think▷"),  # Kimi
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere
    ("<|channel>thought", "<channel|>"),  # Gemma
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),  # gpt-oss
)
_OPENINGS = tuple(opening for opening, _ in _MARKS)
_UNOPENED = re.compile(r"(?<![`\"'])</think>")


def split_reasoning(text: str) -> tuple[str, str] | None:
    """Return the reasoning and the answer, or None if the text does not start with reasoning.

    If the reasoning never ends, the answer is empty.
    """
    rest, thoughts = text.lstrip(), []
    while rest.startswith(_OPENINGS):
        opening, closing = next(marks for marks in _MARKS if rest.startswith(marks[0]))
        thought, _, rest = rest.removeprefix(opening).partition(closing)
        thoughts.append(_without_leftovers(thought).strip())
        rest = rest.lstrip()
    if thoughts:
        return "\n".join(thoughts), _without_leftovers(rest)
    # Some chat templates put the opening mark in the prompt, so the reply has only the closing one.
    end = _UNOPENED.search(rest) if "</think>" in rest and not rest.startswith(("{", "[", "`")) else None
    if end and "<think>" not in rest[: end.start()]:
        return rest[: end.start()].strip(), rest[end.end() :].lstrip()
    return None


def _without_leftovers(text: str) -> str:
    """Remove the marks with which gpt-oss ends a message."""
    return text.removesuffix("<|return|>").removesuffix("<|start|>assistant").removesuffix("<|end|>")
