"""The base branch, which a change is judged against."""

from collections.abc import Callable
from dataclasses import dataclass, field

from refbot.core import lifecycle
from refbot.core.errors import UsageError
from refbot.core.files import Files
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Reference
from refbot.core.records.status import Drift
from refbot.git.repository import CommitFiles
from refbot.store import references
from refbot.store.ledger import Ledger
from refbot.suite.model import Target
from refbot.usecases.job import Job
from refbot.wording import code_span


@dataclass
class BaseBranch:
    job: Job
    tip: Files  # holds the reference
    fork: Files | None  # the change's starting point; None where the working tree is its own base
    ledger: Ledger
    history: Callable[[], CommitFiles | None]  # the tip, with its past at hand
    _suites: dict[str, list[Target]] = field(default_factory=dict)

    @classmethod
    def local(cls, job: Job, revision: str = "") -> "BaseBranch":
        ledger, git = Ledger.last_fetched(job.git), job.git
        if not revision:
            return cls(
                job, job.files, None, ledger, lambda: CommitFiles(git, job.commit) if git and job.commit else None
            )
        if git is None:
            raise UsageError("`--base` needs a git repository. Run this inside one, or leave it out.")
        if not (commit := git.resolve(revision) or git.resolve(f"origin/{revision}")):
            raise UsageError(
                f"git knows no commit {code_span(revision)}. Fetch it, or name another, such as `origin/main`."
            )
        # In the middle of a merge, the working tree already holds what is being merged.
        heads = [head for head in (job.commit, git.resolve("MERGE_HEAD")) if head]
        tip = CommitFiles(git, commit)
        return cls(job, tip, CommitFiles(git, git.try_run("merge-base", commit, *heads) or commit), ledger, lambda: tip)

    def home(self, place: TargetPaths) -> TargetPaths:
        """Where the base branch keeps this target's files: elsewhere, if this change moves the suite's folder."""
        if self.fork is None or self.tip.read(place.reference) is not None:
            return place
        kept = (target.paths for target in self.job.loaded[0])
        others = set(map(references.paths_of, self.tip.glob(f"**/{TargetPaths('', place.slot).reference}"))).difference(
            kept
        )
        moved = [other for other in others if other and self.job.files.read(other.reference) is None]
        return moved[0] if len(moved) == 1 else place

    def reference(self, place: TargetPaths) -> Reference | None:
        return references.read_active(self.tip, self.home(place))

    def drift(self, place: TargetPaths, reference: Reference | None) -> Drift | None:
        state = self.ledger.state(self.home(place))
        return lifecycle.applies(state.drift if state else None, reference)

    def earlier(self, place: TargetPaths, *suite_files: str) -> Target | None:
        """The target as it was before this change. A suite that did not load then had no targets."""
        for path in map(place.inside, suite_files) if self.fork else ():
            if self.fork and path not in self._suites:
                try:
                    self._suites[path] = self.job.load(self.fork, path).targets()
                except UsageError:
                    self._suites[path] = []
            if found := next((target for target in self._suites[path] if target.paths == place), None):
                return found
        return None
