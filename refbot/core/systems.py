"""Says whether two runs tested the same system."""

from refbot.core.edits import RunOrReference
from refbot.core.records.runs import SHARED_PROMPT, Run
from refbot.core.text import digest


def system_id(run: Run) -> str:
    """Return a hash of the system that made a run: its prompts and settings, and the prompts that an app sent."""
    return digest([run.setup.system_hash, run.sent_hash], 12)


def sends_other_prompts(old: RunOrReference, new: Run) -> bool:
    """Return True if the prompts, the tools, the model or its settings differ."""
    if old.setup.system_hash != new.setup.system_hash:
        return True
    if not new.setup.runs_program or any(isinstance(one, Run) and one.errors for one in (old, new)):
        return False
    return old.sent_hash != new.sent_hash or _shared_prompts(old) != _shared_prompts(new)


def answers_differently(old: Run, new: Run) -> bool:
    """Return True if the prompts differ, or if an application made other calls or answers for the same case."""
    return sends_other_prompts(old, new) or any(
        (was.fingerprint, was.reply) != (now.fingerprint, now.reply)
        for case, now in (new.cases.items() if new.setup.runs_program else ())
        if (was := old.cases.get(case)) and was.hash == now.hash and was.fingerprint and now.fingerprint
    )


def _shared_prompts(tested: RunOrReference) -> set[str]:
    return {prompt.hash for name, prompt in tested.sent_prompts.items() if name.startswith(SHARED_PROMPT)}
