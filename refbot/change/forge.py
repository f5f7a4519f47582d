"""The repository on the forge: its base branches, its ledger and its pull requests' files."""

from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path

from refbot.change.base_branch import BaseBranch
from refbot.change.suites import LoadedSuites, SuiteLoader
from refbot.core.files import Changes
from refbot.git.checkout import Checkout
from refbot.git.remote import WHOLE_HISTORY, Remote, branch_ref, fetch_ref
from refbot.git.repository import CommitFiles, GitError
from refbot.git.working_tree import DiskFiles
from refbot.github.step import JobStep
from refbot.store.ci_recordings import CI_RECORDINGS_REF, CiRecordings
from refbot.store.ledger import Ledger, update_ledger, update_unsaved


class ForgeRepository:
    def __init__(self, remote: Remote, step: JobStep, loader: SuiteLoader) -> None:
        self.remote, self._step, self._loader = remote, step, loader
        self.ci_recordings = CiRecordings(self._fetch_ci_recordings)
        self.ledger_error = ""  # Why this job's changes to the ledger were not saved.

    def _fetch_ci_recordings(self) -> CommitFiles | None:
        with self._step.warn_on_error():  # Without them replies are missing, which is never green.
            return fetch_ref(self.remote, CI_RECORDINGS_REF, contents=False)
        return None

    @cached_property
    def ledger(self) -> Ledger:
        """The ledger. If it cannot be read it is empty, so every reference is ACTIVE, which is the stricter choice."""
        with self._step.warn_on_error():
            ledger = Ledger.fetch(self.remote)
            ledger.states()
            return ledger
        return Ledger(None)

    def update_ledger(self, change: Callable[[Ledger], Changes]) -> None:
        """Change the ledger. If it cannot be pushed, warn once, and keep the change for the rest of this job."""
        if not self.ledger_error:
            try:
                self.ledger = update_ledger(self.remote, change)
                return
            except GitError as error:
                self.ledger_error = f"The ledger was not saved. {error}"
                self._step.warn(self.ledger_error)
        self.ledger = update_unsaved(self.remote, self.ledger, change)

    def base_at(self, tip: CommitFiles, head: LoadedSuites, merge_base: CommitFiles | None = None) -> BaseBranch:
        """Return a base branch that is at `tip`. The change started there too, unless `merge_base` is given."""
        history = cache(lambda: self.remote.fetch(tip.commit, WHOLE_HISTORY))
        return BaseBranch(tip, merge_base or tip, self.ledger, history, head, self._loader, self.ci_recordings)

    def base_branch(self, branch: str, head_commit: str, checkout: Checkout, head: LoadedSuites) -> BaseBranch:
        """Return the base branch for a checkout of `head_commit`, or of GitHub's test merge of it."""
        tip = self.remote.fetch(branch_ref(branch))
        parents = (
            checkout.git.parents(checkout.commit) if checkout.git and checkout.commit not in ("", head_commit) else []
        )
        # The event's base commit can be out of date. The test merge's first parent is what was really merged.
        start = parents[0] if parents[1:] == [head_commit] else self.remote.merge_base(tip.commit, head_commit)
        return self.base_at(tip, head, tip if start == tip.commit else self.remote.fetch(start))

    def checkout_of(self, commit: str, current: Checkout) -> Checkout:
        """Return a checkout of a pull request's commit: the current one if it holds it, or else a temporary export."""
        if current.git and current.commit and commit in (current.commit, *current.git.parents(current.commit)[1:]):
            return current
        return self.export(commit)

    def export(self, commit: str) -> Checkout:
        """Return a checkout of a commit in a temporary folder."""
        self._export = self.remote.fetch(commit)  # Its folder is deleted when this object is.
        files = DiskFiles(Path(self._export.directory()), self._export.content_ids)
        return Checkout(files, None, commit, files.root)
