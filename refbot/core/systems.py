"""Says whether two runs tested the same system."""

from collections.abc import Iterator

from refbot.core.edits import RunOrReference
from refbot.core.records.runs import SHARED_PROMPT, CaseResult, Run


def sends_other_prompts(old: RunOrReference, new: Run) -> bool:
    """Return True if the prompts, the tools, the model or its settings differ."""
    if old.setup.system_hash != new.setup.system_hash:
        return True
    if not new.setup.runs_program or any(isinstance(one, Run) and one.errors for one in (old, new)):
        return False
    return old.sent_hash != new.sent_hash or _shared_prompts(old) != _shared_prompts(new)


def sends_other_requests(old: RunOrReference, new: Run) -> bool:
    """Return True if the prompts differ, or if a replayed application made other calls for the same case."""
    return sends_other_prompts(old, new) or any(
        was.hash == now.hash and was.fingerprint != now.fingerprint for was, now in _replayed_by_program(old, new)
    )


def system_changed(old: RunOrReference, new: Run) -> bool:
    """Return True if the requests differ, or if an application made another answer out of the same replies."""
    return sends_other_requests(old, new) or any(
        was.fingerprint == now.fingerprint and was.reply != now.reply for was, now in _replayed_by_program(old, new)
    )


def _shared_prompts(tested: RunOrReference) -> set[str]:
    return {prompt.hash for name, prompt in tested.sent_prompts.items() if name.startswith(SHARED_PROMPT)}


def _replayed_by_program(old: RunOrReference, new: Run) -> Iterator[tuple[CaseResult, CaseResult]]:
    """Yield both results of each case that the user's program answered in both runs."""
    if isinstance(old, Run) and new.setup.runs_program:
        for case, now in new.cases.items():
            was = old.cases.get(case)
            if was and was.fingerprint and now.fingerprint:
                yield was, now
