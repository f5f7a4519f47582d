"""Finds the changes to where an API key is sent, which a reviewer must see first."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from refbot.change.base_branch import BaseBranch
from refbot.core.errors import UsageError
from refbot.core.files import EVERY_SUITE
from refbot.core.targets import destination
from refbot.core.text import as_text
from refbot.core.wording import code_span
from refbot.providers.transport.endpoint import TOKEN_OF, key_routes
from refbot.store import references
from refbot.suite.model import Target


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
    return (
        "api_key_env" in route
        or "api_key_command" in route
        or any("${" in as_text(value)[1:] for value in route.values())
    )


def unapproved_routes(base: BaseBranch, target: Target, env: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return each key that the base branch sends somewhere, with the other origin that this change sends it to.

    Those that somebody has approved are left out.
    """

    def routes(one: Target) -> set[tuple[str, str]]:
        return {route for spec in (one.spec, *one.suite.judges.values()) for route in key_routes(spec, env)}

    own, earlier = routes(target), base.target_before_change(target, base.stored_reference(target.paths))
    if not own or (earlier and own <= routes(earlier)):
        return []
    known = routes(earlier) if earlier else set()
    # The change may have renamed the target or its suite, or added one.
    promoted = (
        references.read(base.tip, paths)
        for paths in map(references.paths_of, base.tip.glob(f"**/{references.PATTERN}"))
        if paths
    )
    names = {EVERY_SUITE, *base.head.patterns, *(f"**/{one.setup.suite_file}" for one in promoted if one)}
    suites = {path for name in names for path in base.tip.glob(name)}
    for path in suites:
        with suppress(UsageError):
            known.update(route for one in base.loader.load(base.tip, path).targets() for route in routes(one))
    # A new command could print any of the job's keys.
    keys = {name for name, _ in known} | {name for name, _ in own if name.startswith(TOKEN_OF) and (suites or earlier)}
    return sorted(route for route in own - known if route[0] in keys and not base.ci_recordings.is_approved(route))


def describe_unapproved(routes: Sequence[tuple[str, str]]) -> str:
    """Return the sentence that says why no call was made."""
    listed = ", and ".join(f"{code_span(name, 300)} to {code_span(origin)}" for name, origin in routes)
    return f"This change would send {listed}, where the base branch does not, so no call was made."
