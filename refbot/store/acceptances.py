"""The files that accept a change's losses. Each has its own name, so two pull requests never conflict on one."""

import posixpath
from collections.abc import Collection
from datetime import datetime

import msgspec

from refbot.core.files import Changes, Files
from refbot.core.paths import TargetPaths
from refbot.core.records.acceptances import AcceptedLosses
from refbot.core.secrets import Secrets
from refbot.core.text import digest
from refbot.store.formats import CorruptFileError, decode

_ACCEPT_AGAIN = "Delete it, and accept the losses again."


def _folder(paths: TargetPaths) -> str:
    return paths.inside(f".refbot/{paths.slot.tenant}/accepted/{paths.slot.suite}/{paths.slot.target}")


def list_acceptances(files: Files, paths: TargetPaths) -> list[str]:
    """Return the paths of a target's acceptances, which no promotion has taken in yet."""
    return files.glob(f"{_folder(paths)}/*.json")


def read_acceptances(files: Files, paths: TargetPaths, besides: Collection[str] = ()) -> dict[str, AcceptedLosses]:
    """Read a target's acceptances by path, leaving out those with a file name in `besides`."""
    found = {}
    for path in list_acceptances(files, paths):
        if posixpath.basename(path) not in besides:
            found[path] = decode(files.read(path) or b"", AcceptedLosses, path, _ACCEPT_AGAIN)
            if not found[path].reason.strip():
                raise CorruptFileError(f"{path}: it gives no reason. {_ACCEPT_AGAIN}")
    return found


def acceptance_changes(paths: TargetPaths, accepted: AcceptedLosses, now: datetime, secrets: Secrets) -> Changes:
    """Return the change that adds the file for an acceptance."""
    text = secrets.mask(msgspec.json.format(msgspec.json.encode(accepted), indent=1).decode())
    return {f"{_folder(paths)}/{now:%Y-%m-%d}-{digest([accepted, now], 8)}.json": f"{text}\n".encode()}
