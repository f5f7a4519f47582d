"""The base branch, against which a change is judged."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.renamed_targets import find_earlier_names, with_earlier_names
from refbot.change.suites import LoadedSuites, SuiteLoader
from refbot.core.errors import RefbotError, UsageError
from refbot.core.files import Files
from refbot.core.paths import TargetPaths
from refbot.core.records.formats import CorruptFileError
from refbot.core.records.reference import Reference
from refbot.core.records.replies import Recording
from refbot.core.records.status import Drift, Retirement
from refbot.core.wording import code_span
from refbot.git.checkout import Checkout
from refbot.git.repository import CommitFiles
from refbot.references.lifecycle import drift_of
from refbot.replies.store import Key, Lookup
from refbot.store import references
from refbot.store import references as promotion_history
from refbot.store.ci_recordings import CiRecordings, IsFresh, fetch_into_clone
from refbot.store.ledger import Ledger
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target
from refbot.suite.versions import edited_without_id, reference_under_todays_names, under_todays_names


class BaseBranch(Struct, frozen=True):
    tip: Files  # The reference is read from here.
    merge_base: Files | None  # Where the change started. It is None if the working tree is its own base.
    ledger: Ledger
    history: Callable[[], CommitFiles | None]  # Returns the tip, with its past commits fetched.
    head: LoadedSuites  # The suites with the change.
    loader: SuiteLoader
    ci_recordings: CiRecordings
    is_head: bool = False  # A commit is judged against itself, as at night, so no other job answers for its replies.
    _old_targets: dict[str, list[Target]] = {}

    def paths_on_base(self, paths: TargetPaths) -> TargetPaths:
        """Return where the base branch keeps a target's files. That differs if the change moves them."""
        if self.merge_base is None or self.tip.read(paths.reference) is not None:
            return paths
        namesakes = set(map(references.paths_of, self.tip.glob(f"**/{TargetPaths('', paths.slot).reference}")))
        unclaimed = namesakes.difference(target.paths for target in self.head.targets)
        moved = [other for other in unclaimed if other and self.head.files.read(other.reference) is None]
        if len(moved) == 1:
            return moved[0]
        neighbours = [target for target in self.head.targets if target.suite.folder == paths.folder]
        return find_earlier_names(neighbours, self.tip, self.head.files).get(paths.slot, paths)

    def stored_reference(self, paths: TargetPaths) -> Reference | None:
        """Return the target's reference exactly as the base branch has it.

        If the change repairs a damaged one, return the last version that can be read.
        """
        if not self.repairs_reference(paths):
            return references.read_active(self.tip, self.paths_on_base(paths))
        tip = self.history()
        last = next((one for _, one in promotion_history.promotions(tip, paths)), None) if tip else None
        return None if last is None or last.removed else last

    def repairs_reference(self, paths: TargetPaths) -> bool:
        """Return True if the base branch's reference cannot be read, and the change replaces it."""
        if self.merge_base is None or self.head.files.read(paths.reference) == self.merge_base.read(paths.reference):
            return False
        try:
            references.read(self.tip, paths)
        except CorruptFileError:
            return True
        return False

    def reference(self, target: Target) -> Reference | None:
        """Return the target's reference, with the names that its cases and checks have now."""
        return self.under_todays_names(self.stored_reference(target.paths), target)

    def under_todays_names(self, stored: Reference | None, target: Target) -> Reference | None:
        """Follow renames. A reference has no text, so a case without an id is followed through the earlier suites."""
        cases = target.suite.cases
        edited: dict[str, str] = {}
        if stored and stored.cases.keys() - cases.keys() and not all(case.has_own_id for case in cases.values()):
            with suppress(RefbotError):
                promoted = self._promoted_target(target, stored)
                for earlier in filter(None, (self.target_before_change(target, stored), promoted and promoted[0])):
                    edited |= edited_without_id(earlier.suite, target.suite)
        return reference_under_todays_names(stored, target, edited)

    def target_at_promotion(self, target: Target, reference: Reference) -> tuple[Target, Files] | None:
        """Return the target and the files at the commit that promoted the reference, if git still has that commit."""
        found = self._promoted_target(target, reference)
        return found and (under_todays_names(found[0], target)[0], found[1])

    def _promoted_target(self, target: Target, reference: Reference) -> tuple[Target, Files] | None:
        found = promotion_history.at_promotion(self.history(), self.paths_on_base(target.paths), reference)
        if found:
            files, paths = found
            for then in self.loader.load(files, paths.inside(reference.setup.suite_file)).targets():
                if then.paths == paths:
                    return then, files
        return None

    def recordings(self, target: Target, files: Files | None = None, *, salvage: bool = False) -> list[Recording]:
        """Return a target's committed recordings in these files, or else in the change's.

        A recording that names no address belongs to those that the suite had when its file was last committed.
        """
        files = files or self.head.files
        loaded = RecordingStore(files).load(target.paths, salvage=salvage)
        then = None if all(one.address or one.scores for one in loaded) else self.when_recorded(target)
        if (
            then is None
            or not RecordingStore(files).same_in(then[1], target.paths)
            or then[0].addresses == target.addresses
        ):
            return loaded
        old = then[0].addresses
        return [replace(one, address=address) for one in loaded for address in ([one.address] if one.address else old)]

    def when_recorded(self, target: Target) -> tuple[Target, Files] | None:
        """Return the target and the files at the base branch's last commit that changed its recordings."""
        with suppress(RefbotError):
            tip, paths = self.history(), self.paths_on_base(target.paths)
            start = self.merge_base if isinstance(self.merge_base, CommitFiles) else tip
            path = f":(top,literal){RecordingStore.path(paths)}"
            if tip and start and (commit := tip.git.text("log", "-1", "--format=%H", start.commit, "--", path)):
                files = CommitFiles(tip.git, commit)
                then = replace(self, merge_base=files, _old_targets={}).find_old_target(
                    paths, [target.setup.suite_file]
                )
                return (under_todays_names(then, target)[0], files) if then else None
        return None

    def drift(self, paths: TargetPaths, reference: Reference | None) -> Drift | None:
        """Return the drift that makes the reference STALE, or None if it is ACTIVE."""
        state = self.ledger.state(self.paths_on_base(paths))
        return drift_of(reference, state.drift if state else None)

    def retirements(self, target: Target) -> list[Retirement]:
        """Return the target's models that the scheduled job has found to end soon."""
        state = self.ledger.state(self.paths_on_base(target.paths))
        return target.still_uses(state.standing.retirements) if state else []

    def target_before_change(self, target: Target, reference: Reference | None) -> Target | None:
        """Return the target as it was at the merge base, or None if it was not there."""
        suite_files = [target.setup.suite_file]
        if reference:
            suite_files.append(reference.setup.suite_file)
        return self.find_old_target(self.paths_on_base(target.paths), suite_files)

    def find_old_target(self, paths: TargetPaths, suite_files: Iterable[str]) -> Target | None:
        """Look for a target in these suite files at the merge base. A suite that did not load had no targets."""
        if self.merge_base is None:
            return None
        for path in map(paths.inside, suite_files):
            if path not in self._old_targets:
                try:
                    self._old_targets[path] = with_earlier_names(
                        self.loader.load(self.merge_base, path).targets(), self.merge_base
                    )
                except UsageError:
                    self._old_targets[path] = []
            for target in self._old_targets[path]:
                if target.paths == paths:
                    return target
        return None


def local_base_branch(checkout: Checkout, revision: str, head: LoadedSuites, loader: SuiteLoader) -> BaseBranch:
    """Return the base branch at a revision of the local clone. With no revision, the working tree is its own base."""
    git = checkout.git
    ledger, ci_recordings = Ledger.last_fetched(git), CiRecordings(lambda: fetch_into_clone(git))
    if not revision:
        committed = CommitFiles(git, checkout.commit) if git and checkout.commit else None
        return BaseBranch(checkout.files, None, ledger, lambda: committed, head, loader, ci_recordings)
    if git is None:
        raise UsageError("`--base` needs a git repository. Run this inside one, or leave it out.")
    commit = git.resolve(revision) or git.resolve(f"origin/{revision}")
    if not commit and not git.resolve("HEAD"):
        raise UsageError(f"This repository has no commit yet. Commit your files on {code_span(revision)} first.")
    if not commit:
        raise UsageError(
            f"git knows no commit {code_span(revision)}. Fetch it, or name another, such as `origin/main`."
        )
    # In the middle of a merge, the working tree already holds what is being merged.
    heads = filter(None, (checkout.commit, git.resolve("MERGE_HEAD")))
    tip = CommitFiles(git, commit)
    merge_base = CommitFiles(git, git.try_run("merge-base", commit, *heads) or commit)
    return BaseBranch(tip, merge_base, ledger, lambda: tip, head, loader, ci_recordings)


def ci_lookup(recordings: CiRecordings, is_fresh: IsFresh | None = None, batches: set[str] | None = None) -> Lookup:
    """Return a lookup of the replies that CI recorded. It adds the files that it reads from to `batches`."""

    def lookup(key: Key) -> Recording | None:
        found = recordings.find(*key[1:])
        if found is None or (is_fresh and not is_fresh(key[1], found)):
            return None
        if batches is not None:
            batches.add(found.batch)
        return found.recording

    return lookup
