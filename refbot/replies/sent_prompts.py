"""Chooses which of the system prompts and tools that the user's app sent are stored with a run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from refbot.core.personal_data import PersonalData
from refbot.core.records.runs import SHARED_PROMPT, TOOL, TOOLS, Prompt
from refbot.core.text import digest

MAX_FROZEN = 20
OWN_TEXT = "(text that differs between cases)"


def freeze(
    prompts: Mapping[str, Sequence[str]], tools: Mapping[str, Mapping[str, str]], personal: PersonalData
) -> tuple[dict[str, Prompt], str]:
    """Return the prompts and tools to store, and a hash of those that do not depend on the model's replies.

    Both are given by case. A tool is stored if several cases send it alike, so that it holds no case's own data.
    """
    frozen, hashed = _freeze_prompts(prompts, personal)
    senders = Counter(tool for own in tools.values() for tool in own.items())
    shared = sorted(tool for tool, count in senders.items() if count >= min(2, len(tools)))
    steady = [text for name, text in shared if senders[name, text] == len(tools)]
    frozen |= {f"{TOOL} {name}": Prompt.of(personal.replace(text)) for name, text in shared if text not in steady}
    if not steady:
        return frozen, hashed
    return frozen | {TOOLS: Prompt.of(personal.replace("\n".join(steady)))}, f"{hashed}/{digest(steady, 8)}"


def _freeze_prompts(by_case: Mapping[str, Sequence[str]], personal: PersonalData) -> tuple[dict[str, Prompt], str]:
    senders = Counter(prompt for prompts in by_case.values() for prompt in set(prompts))
    if not senders:
        return {}, ""
    earliest: dict[str, int] = {}
    for prompts in by_case.values():
        for position, prompt in enumerate(prompts):
            earliest[prompt] = min(position, earliest.get(prompt, position))
    shared = sorted((p for p in senders if senders[p] >= min(2, len(by_case))), key=lambda p: (earliest[p], p))
    frozen = {f"{SHARED_PROMPT} {number}": Prompt.of(text) for number, text in enumerate(shared[:MAX_FROZEN], 1)}
    steady = {prompt for prompt in shared if senders[prompt] == len(by_case)}
    # A prompt that holds the case's own data differs for every case, so store only the first case's.
    first = min(case for case, prompts in by_case.items() if prompts)
    if (opening := by_case[first][0]) not in shared:
        frozen[f"first prompt of case {first}"] = Prompt.of(opening)
    return _without_retrieved_text(frozen, by_case, personal), digest(sorted(steady | {opening}))


def _without_retrieved_text(
    frozen: Mapping[str, Prompt], by_case: Mapping[str, Sequence[str]], personal: PersonalData
) -> dict[str, Prompt]:
    """Keep only the lines that every case sent or that the repository holds. Each hash is still that of the whole."""
    sent = [{line for prompt in prompts for line in prompt.split("\n")} for prompts in by_case.values() if prompts]
    kept = set.intersection(*sent) if len(sent) > 1 else set()
    others = {line.strip() for prompt in frozen.values() for line in prompt.lines if line not in kept} - {""}
    known = personal.in_repository(others) | {""}

    def lines_of(prompt: Prompt) -> list[str]:
        lines = (personal.replace(line) if line in kept or line.strip() in known else OWN_TEXT for line in prompt.lines)
        return [line for line, same in groupby(lines) for line in ([line] if line == OWN_TEXT else same)]

    return {name: Prompt(prompt.hash, lines_of(prompt)) for name, prompt in frozen.items()}
