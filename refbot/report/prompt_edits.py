"""Finds the prompts and settings that differ between two runs."""

from msgspec import Struct

from refbot.core.records.runs import TOOL, Prompt, Run, RunConfig
from refbot.verdict.edits import RunOrReference

SETTINGS = "model and settings"


class PromptEdit(Struct, frozen=True):
    """The old and the new lines of one prompt."""

    name: str
    old: list[str]
    new: list[str]
    on_base: bool = False  # True if the edit is already on the base branch.


def _texts(setup: RunConfig, tested: RunOrReference | None) -> dict[str, list[str]]:
    prompts = setup.prompts | (tested.sent_prompts if tested else {})
    return {name: prompt.lines for name, prompt in prompts.items()} | {SETTINGS: setup.settings}


def prompt_edits(old: RunOrReference, new: RunOrReference, on_base: bool = False) -> list[PromptEdit]:
    """List the prompts whose text differs. A prompt that was only moved or renamed is left out."""
    was, now = _texts(old.setup, old), _texts(new.setup, new)
    # An application that stopped at a missing recording never sent its later prompts.
    unknown = {name for name in old.sent_prompts.keys() ^ new.sent_prompts.keys() if _cut_short(old, new, name)}
    # Whether a tool is sent can depend on the replies, and an older reference holds no tools.
    unknown |= {name for name in old.sent_prompts.keys() ^ new.sent_prompts.keys() if name.startswith(TOOL)}
    # Earlier releases stored more of an app's prompts, so equal hashes decide there.
    unknown |= {
        name for name, one in old.sent_prompts.items() if one.hash == new.sent_prompts.get(name, Prompt("", [])).hash
    }
    for name in [name for name in now if name not in was and name not in new.sent_prompts]:
        gone = [other for other in was if other not in now and other not in old.sent_prompts]
        alike = [other for other in gone if was[other] == now[name] or _file_name(other) == _file_name(name)]
        if alike:  # it was moved or renamed
            was[name] = was.pop(alike[0])
    return [
        PromptEdit(name, before, after, on_base)
        for name in now | was
        if (before := was.get(name, [])) != (after := now.get(name, [])) and name not in unknown
    ]


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]


def first_prompts(tested: RunOrReference) -> list[PromptEdit]:
    """List every prompt as newly added, for a target that has no earlier version."""
    texts = _texts(tested.setup, tested)
    return [PromptEdit(name, [], lines) for name, lines in texts.items() if name != SETTINGS]


def _cut_short(old: RunOrReference, new: RunOrReference, name: str) -> bool:
    """Return True if the run that lacks this prompt had errors, and so may have stopped before sending it."""
    lacking = new if name in old.sent_prompts else old
    return isinstance(lacking, Run) and bool(lacking.errors)
