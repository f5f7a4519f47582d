"""Finds the changes to where an API key is sent, which a reviewer must see first."""

from refbot.core.targets import destination
from refbot.core.text import as_text
from refbot.suite.model import Target
from refbot.wording import code_span


def _routes(target: Target) -> dict[str, dict[str, object]]:
    judges = {f"The judge of {code_span(name)}": destination(spec) for name, spec in target.suite.judges.items()}
    return {f"The target {code_span(target.setup.slot)}": destination(target.spec)} | judges


def credential_route_changes(earlier: Target | None, target: Target) -> list[str]:
    """Return a sentence for each target or judge whose address, key or headers this change alters."""
    was = _routes(earlier) if earlier else {}

    def spelled(route: dict[str, object], key: str) -> str:
        return code_span(as_text(route[key]), 200) if key in route else "the default"

    lines = []
    for who, now in _routes(target).items():
        old = was.get(who)
        if old is None and _names_a_secret(now):
            lines.append(f"{who} is new, with " + ", ".join(f"`{key}` {spelled(now, key)}" for key in now) + ".")
        elif old is not None and old != now:
            keys = (key for key in old | now if old.get(key) != now.get(key))
            moves = (f"`{key}` was {spelled(old, key)} and is {spelled(now, key)}" for key in keys)
            lines.append(f"{who}: {'; '.join(moves)}.")
    return lines


def _names_a_secret(route: dict[str, object]) -> bool:
    """Return True if the settings send an environment variable. One that is the whole address is not sent."""
    return "api_key_env" in route or any("${" in as_text(value)[1:] for value in route.values())
