"""Chooses which of the system prompts that the user's app sent are stored with a run."""

from collections import Counter
from collections.abc import Mapping, Sequence

from refbot.core.records.runs import SHARED_PROMPT, Prompt
from refbot.core.text import digest

MAX_FROZEN = 20


def freeze(by_case: Mapping[str, Sequence[str]]) -> tuple[dict[str, Prompt], str]:
    """Return the prompts to store, and a hash of those that do not depend on the model's replies."""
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
    return frozen, digest(sorted(steady | {opening}))
