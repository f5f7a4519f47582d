"""Takes a fork's prompts and cases as data, and lays them over the base branch. Nothing else of the fork is read."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from refbot.checks.base import CheckSpec
from refbot.core.errors import UsageError
from refbot.core.targets import ModelTarget
from refbot.git.repository import CommitFiles, same_file
from refbot.git.working_tree import DiskFiles, OverlayFiles
from refbot.suite.load import load_suite
from refbot.suite.model import Target


class ForkFiles(Struct, frozen=True):
    """The files that a fork changed."""

    taken: dict[str, bytes]
    left_out: list[str]


def read_fork(fork: CommitFiles, start: CommitFiles, tip: CommitFiles, targets: Sequence[Target]) -> ForkFiles:
    """Return what may be taken from a fork that branched at `start`. `targets` are those of the base branch's `tip`.

    Raise `UsageError` if those files would change a model's settings, run other code or call another address.
    """
    suites = {target.suite.path: target.suite for target in targets}
    served = {target.suite.path for target in targets if isinstance(target.spec, ModelTarget)}
    data = {path for suite in served for path in suites[suite].data_files}
    data -= {path for suite in suites.values() for path in suite.files - suite.data_files - suite.only_watched}
    changed = {path for path in {*fork.listing, *start.listing} if not same_file(fork, start, path)}
    plain = (path for path in changed & data if fork.is_plain_file(path) and tip.is_plain_file(path))
    taken = {path: fork.read(path) or b"" for path in plain}
    known: set[str] = set()

    def refuse_unknown(check: CheckSpec, place: str) -> None:
        if check.model_dump_json() not in known:
            raise UsageError(
                f"{place}: a fork may not add or edit a `{check.type}` check, which runs code or calls a model. "
                "Review the change, and push it to a branch of this repository."
            )

    for path, suite in suites.items():
        if not taken.keys().isdisjoint(suite.files):
            load_suite(tip, path, lambda check, _: known.add(check.model_dump_json()))
            if load_suite(OverlayFiles(tip, taken), path, refuse_unknown).spec.targets != suite.spec.targets:
                raise UsageError(
                    f"{path}: the fork's prompt file changes the model or its settings. "
                    "Review the change, and push it to a branch of this repository."
                )
    return ForkFiles(taken, sorted(changed - taken.keys()))


def lay_over(export: DiskFiles, fork: ForkFiles) -> None:
    """Write the fork's files into a copy of the base branch."""
    for path, content in fork.taken.items():
        Path(export.root, path).write_bytes(content)
