"""What a change does to a target, besides moving its scores."""

import posixpath

from msgspec.structs import replace

from refbot.core.paths import TargetPaths
from refbot.core.promotion import promotion_error
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.targets import CommandTarget, destination
from refbot.core.text import as_text
from refbot.pipeline.base_branch import BaseBranch
from refbot.store import references
from refbot.store.formats import CorruptFileError
from refbot.suite.model import Target
from refbot.wording import code_span


def to_the_reference(
    base: BaseBranch, place: TargetPaths, held: Reference | None, replay: Run | None
) -> tuple[str, Reference | None]:
    """Why the change to the reference file is no valid promotion, or else the promotion, if there is one."""
    if base.fork is None:
        return "it was edited by hand" if held and not held.intact else "", None
    files, home = base.job.files, base.home(place)
    if files.read(place.reference) == base.fork.read(home.reference) or (replay and replay.narrowed):
        return "", None
    try:
        ours = references.read(files, place)
    except CorruptFileError:
        return "it can no longer be read", None
    if ours is None:
        return "it was deleted" if held else "", None
    if ours == held:  # the same file, with other line ends
        return "", None
    why = promotion_error(ours, replay)
    if held and ours.promoted < held.promoted:  # a revert: its reason was given for some other loss
        ours = replace(ours, accepted=None)
    return why, None if why else ours


def is_adopting(base: BaseBranch, place: TargetPaths, held: Reference | None, replay: Run) -> bool:
    """A team may add refbot with no key on their laptops."""
    return (
        base.fork is not None
        and held is None
        and any(result.unrecorded for result in replay.cases.values())
        and base.tip.read(place.recordings) is None
        and base.job.files.read(place.recordings) is None
        and base.job.files.read(place.reference) == base.fork.read(place.reference)
    )


def touches(base: BaseBranch, earlier: Target | None, target: Target, replay: Run, adopting: bool) -> bool:
    """Whether the change alters something that the suite depends on."""
    if base.fork is None or earlier is None or not earlier.setup.matches(target.setup):
        return True
    if isinstance(target.spec, CommandTarget) and replay.errors and not adopting:  # its code asks something else now
        return True
    return edits_the_program(base, target) or _differ(base, [target.paths.reference, target.paths.recordings])


def edits_the_program(base: BaseBranch, target: Target) -> bool:
    """As far as `run` names its files."""
    arguments = target.spec.run if isinstance(target.spec, CommandTarget) else []
    named = (posixpath.normpath(target.paths.inside(argument)) for argument in arguments)
    return _differ(base, [path for path in named if base.fork and base.fork.glob(path) == [path]])


def _differ(base: BaseBranch, paths: list[str]) -> bool:
    return any(base.fork and base.job.files.read(path) != base.fork.read(path) for path in paths)


def _routes(target: Target) -> dict[str, dict[str, object]]:
    judges = {f"The judge of {code_span(name)}": destination(spec) for name, spec in target.suite.judges.items()}
    return {f"The target {code_span(target.setup.slot)}": destination(target.spec)} | judges


def rerouting(earlier: Target | None, target: Target) -> list[str]:
    """How the change moves where a key is sent."""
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
    """A variable that is the whole address is sent nowhere."""
    return "api_key_env" in route or any("${" in as_text(value)[1:] for value in route.values())
