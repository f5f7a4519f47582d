"""Reads and writes the ledger, the branch `refbot/runs` that holds recent runs, drift and the References page."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from refbot.core.files import Changes
from refbot.core.paths import TargetPaths
from refbot.core.records.formats import decode
from refbot.core.records.status import Drift, Links, TargetStatus
from refbot.git.remote import BRANCH_PREFIX, FLAT_BRANCH_PREFIX, Remote, branch_ref, fetch_ref, update_ref
from refbot.git.repository import CommitFiles, Git
from refbot.store import runs
from refbot.store.runs import SavedRun

_NAME = "runs"
_MESSAGE = "Update the ledger [skip ci]"
BRANCH = BRANCH_PREFIX + _NAME


class LedgerState(msgspec.Struct, frozen=True):
    """What the ledger stores about one target, apart from its runs."""

    format: int
    suite_path: str
    drift: Drift | None
    standing: TargetStatus
    reference: str  # The reference's seal when the retired references were last listed, which needs the whole history.
    redacted: bool = False

    @property
    def status(self) -> TargetStatus:
        """The target's entry with its suite's path, which the first release did not store there."""
        return replace(self.standing, suite_path=self.suite_path)

    def links_for(self, seal: str) -> Links:
        """Return the links that still apply under this reference. A promotion ends the pull request and the issue."""
        links = self.standing.links
        return links if seal == self.reference else Links(links.repository)


def state_path(paths: TargetPaths) -> str:
    return f"targets/{paths.key}/state.json"


def run_path(paths: TargetPaths, run_id: str) -> str:
    return f"targets/{paths.key}/runs/{run_id}.json"


class Ledger:
    """Reads one commit of the ledger branch. It is empty if the branch does not exist yet."""

    def __init__(self, files: CommitFiles | None) -> None:
        self.files = files

    @classmethod
    def last_fetched(cls, git: Git | None) -> "Ledger":
        """Return the ledger as the local clone last fetched it."""
        for prefix in (BRANCH_PREFIX, FLAT_BRANCH_PREFIX):
            commit = git.resolve(f"refs/remotes/origin/{prefix}{_NAME}") if git else ""
            if git and commit:
                return cls(CommitFiles(git, commit))
        return cls(None)

    @classmethod
    def fetch(cls, remote: Remote) -> "Ledger":
        return cls(fetch_ref(remote, _ref(remote)))

    def runs(self, paths: TargetPaths) -> dict[str, SavedRun]:
        files = self.files
        return runs.read_all(files.read_once, files.glob(run_path(paths, "*"))) if files else {}

    def state(self, paths: TargetPaths) -> LedgerState | None:
        return self._state(state_path(paths))

    def states(self) -> dict[TargetPaths, LedgerState]:
        paths = self.files.glob("targets/*/*/*/state.json") if self.files else []
        return {TargetPaths(s.standing.folder, s.standing.slot): s for path in paths if (s := self._state(path))}

    def files_of(self, paths: TargetPaths) -> list[str]:
        return self.files.glob(f"targets/{paths.key}/**") if self.files else []

    def _state(self, path: str) -> LedgerState | None:
        content = self.files.read(path) if self.files else None
        return (
            decode(content, LedgerState, f"{BRANCH}:{path}", "Delete the branch; refbot starts it anew.")
            if content
            else None
        )


def update_ledger(remote: Remote, change: Callable[[Ledger], Changes]) -> Ledger:
    """Apply `change` to the newest version of the ledger, push it, and return the result."""
    return Ledger(update_ref(remote, _ref(remote), _MESSAGE, lambda f: change(Ledger(f))))


def update_unsaved(remote: Remote, ledger: Ledger, change: Callable[[Ledger], Changes]) -> Ledger:
    """Apply `change` to a ledger without pushing it, and return the result."""
    start = ledger.files.commit if ledger.files else ""
    return Ledger(CommitFiles(remote.git, remote.commit(start, change(ledger), _MESSAGE, parents=[])))


def _ref(remote: Remote) -> str:
    return branch_ref(remote.branch_prefix + _NAME)
