"""The branch `refbot/runs`: recent default-branch runs, observed drift, and the References page."""

import random
import time
from collections.abc import Callable

import msgspec

from refbot.core.errors import RefbotError
from refbot.core.paths import TargetPaths
from refbot.core.records.status import Drift, TargetStatus
from refbot.git.remote import Changes, PushConflictError, Remote
from refbot.git.repository import CommitFiles, Git, GitError
from refbot.store import runs
from refbot.store.formats import decode
from refbot.store.runs import StoredRun

BRANCH = "refbot/runs"
MAX_TRIES = 30


class State(msgspec.Struct, frozen=True):
    """What the ledger knows of one target, besides its runs."""

    format: int
    suite_path: str
    drift: Drift | None
    standing: TargetStatus
    reference: str  # the seal at which the retired ones were listed, which takes the branch's whole history


def state_path(paths: TargetPaths) -> str:
    return f"targets/{paths.key}/state.json"


def run_path(paths: TargetPaths, run_id: str) -> str:
    return f"targets/{paths.key}/runs/{run_id}.json"


class Ledger:
    """One version of the branch, which may not exist yet."""

    def __init__(self, files: CommitFiles | None) -> None:
        self.files = files

    @classmethod
    def last_fetched(cls, git: Git | None) -> "Ledger":
        commit = git.resolve(f"refs/remotes/origin/{BRANCH}") if git else ""
        return cls(CommitFiles(git, commit) if git and commit else None)

    @classmethod
    def fetch(cls, remote: Remote) -> "Ledger":
        return cls(remote.fetch(f"refs/heads/{BRANCH}", contents=True) if remote.tip(BRANCH) else None)

    def runs(self, paths: TargetPaths) -> dict[str, StoredRun]:
        return runs.read_all(self.files, f"targets/{paths.key}/runs") if self.files else {}

    def state(self, paths: TargetPaths) -> State | None:
        return self._state(state_path(paths))

    def states(self) -> dict[TargetPaths, State]:
        paths = self.files.glob("targets/*/*/*/state.json") if self.files else []
        return {TargetPaths(s.standing.folder, s.standing.slot): s for path in paths if (s := self._state(path))}

    def files_of(self, paths: TargetPaths) -> list[str]:
        return self.files.glob(f"targets/{paths.key}/**") if self.files else []

    def _state(self, path: str) -> State | None:
        content = self.files.read(path) if self.files else None
        return (
            decode(content, State, f"{BRANCH}:{path}", "Delete the branch; refbot starts it anew.") if content else None
        )


def update(remote: Remote, change: Callable[[Ledger], Changes]) -> Ledger:
    """Compare and swap. The branch is always one commit, so what leaves its tree leaves its history too."""
    for attempt in range(1, MAX_TRIES + 1):
        try:
            ledger = Ledger.fetch(remote)
        except GitError:  # the tip can be replaced while it is being fetched
            if attempt % 3 == 0:
                raise
            continue
        start = ledger.files.commit if ledger.files else ""
        if not (changes := change(ledger)):
            return ledger
        commit = remote.commit(start, changes, "Update the ledger [skip ci]", orphan=True)
        try:
            remote.push(commit, BRANCH, start)
        except PushConflictError:
            time.sleep(random.uniform(0, min(3, 0.2 * attempt)))
        else:
            return Ledger(CommitFiles(remote.git, commit))
    raise RefbotError(f"Other jobs changed the ledger {MAX_TRIES} times on end, so this job's runs were not stored.")
