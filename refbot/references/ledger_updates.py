"""Writes one target's runs and status to the ledger."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from refbot.change.forge import ForgeRepository
from refbot.change.lane_b import LiveRunner, Prepaid, against_reference
from refbot.change.suites import LoadedSuites
from refbot.core.files import Changes
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import FORMAT
from refbot.core.records.replies import Recording
from refbot.core.records.runs import CaseResult, Run
from refbot.core.records.status import Links
from refbot.git.remote import WHOLE_HISTORY, branch_ref
from refbot.git.repository import CommitFiles, same_file
from refbot.github.step import JobStep
from refbot.references.candidate import Candidate
from refbot.references.lifecycle import runs_to_keep
from refbot.references.page.chart import chart_image
from refbot.references.page.health import build_overview
from refbot.references.page.markdown import references_readme
from refbot.references.past_promotions import Promotions, read_promotions
from refbot.references.run_history import RunHistory
from refbot.references.target_status import build_status, redact_status
from refbot.replies.console import Clock
from refbot.report import formatting
from refbot.report.case_record import WITHHELD
from refbot.report.outcome import LaneResult
from refbot.report.reasons import describe_passed_over
from refbot.store import references
from refbot.store.ledger import Ledger, LedgerState, run_path, state_path
from refbot.store.recordings import RecordingStore
from refbot.store.references import list_acceptances, read_acceptances
from refbot.store.runs import SavedRun, StoredRun
from refbot.suite.model import Target
from refbot.suite.versions import reference_under_todays_names

GIVE_UP_AFTER = 2  # A job stops making runs when this many have not qualified.


class TargetLedger:
    """One target's part of the ledger, for a job on a commit of the default branch."""

    def __init__(
        self,
        repository: ForgeRepository,
        target: Target,
        suites: LoadedSuites,
        commit: str,
        clock: Clock,
        *,
        redact: bool,
        replay: Run,
    ) -> None:
        self._repository, self._suites, self._commit, self._clock = repository, suites, commit, clock
        self.target, self.redact = target, redact
        self._sent_hash = None if replay.errors else replay.sent_hash
        self._since: datetime | None = None
        self.news: dict[str, Any] = {}  # The fields of the target's status that this job has learnt.
        self.reference = reference_under_todays_names(references.read_active(suites.files, target.paths), target)
        self.acceptances = read_acceptances(suites.files, target.paths)
        self.history = self._read(repository.ledger)
        state = repository.ledger.state(target.paths)
        # If the ledger was deleted, it may have held a regression whose issue is still open.
        self.had_regression = bool(state.standing.trouble if state else self.reference)

    @property
    def save_error(self) -> str:
        """Why this job's changes to the ledger were not saved, or "" if they were."""
        return self._repository.ledger_error

    def count_runs_from_now(self) -> None:
        """Ask for a new candidate, to which the runs so far do not count."""
        self._since = self._clock()

    def candidate(self) -> Candidate:
        return self.history.candidate(self._since)

    @property
    def runs_are_for_candidate(self) -> bool:
        """Whether a new reference is due. Its runs are then compared with the old one only once, all together."""
        return self.history.wants_candidate or self._since is not None

    def runs_needed(self) -> int:
        """Return how many more runs must qualify. It is 0 if no new reference is due."""
        return self.candidate().runs_lacking if self.runs_are_for_candidate else 0

    def tip_if_unchanged(self, branch: str) -> CommitFiles | None:
        """Fetch the branch, and return None if it has changed this target since the job's commit."""
        remote, paths = self._repository.remote, self.target.paths
        tip, ours = remote.fetch(branch_ref(branch)), CommitFiles(remote.git, self._commit)
        same_files = all(same_file(tip, ours, path) for path in (*self.target.suite.files, paths.reference))
        same_files = same_files and list_acceptances(tip, paths) == list_acceptances(ours, paths)
        return tip if same_files and RecordingStore(tip).same_in(ours, paths) else None

    def add_run(self, stored: StoredRun) -> None:
        """Save a run to the ledger, and write its README again."""
        self._update(lambda ledger: self._changes(ledger, new_run=stored))

    def set_regression(self, summary: str, links: Links) -> set[TargetPaths]:
        """Save the target's open regression, or clear it with "", and save the links to its pull request and issue.

        Drop the targets that are gone, and return them.
        """
        removed: set[TargetPaths] = set()

        def change(ledger: Ledger) -> Changes:
            gone = [paths for paths, state in ledger.states().items() if self._is_gone(paths, state)]
            removed.update(gone)
            return self._changes(ledger, regression=summary, links=links, gone=gone)

        self._update(change)
        return removed

    def _read(self, ledger: Ledger) -> RunHistory:
        history = RunHistory.from_ledger(self.target, self.reference, ledger, self._clock(), self._sent_hash)
        return replace(history, acceptances=self.acceptances)

    def _update(self, change: Callable[[Ledger], Changes]) -> None:
        self._repository.update_ledger(change)
        self.history = self._read(self._repository.ledger)

    def _changes(
        self,
        ledger: Ledger,
        new_run: StoredRun | None = None,
        regression: str | None = None,
        links: Links | None = None,
        gone: Sequence[TargetPaths] = (),
    ) -> Changes:
        paths, history = self.target.paths, self._read(ledger)
        changes: dict[str, bytes | None] = {}
        if new_run and new_run.run.id not in history.stored:
            new_run = self._without_unread_text(new_run)
            saved = SavedRun(new_run.run, new_run.encode)
            history = replace(history, stored=history.stored | {new_run.run.id: saved})
            changes[run_path(paths, new_run.run.id)] = new_run.encode()
        window = self.target.suite.spec.promotion.window_days
        kept = {run.id: history.stored[run.id] for run in runs_to_keep(history.runs, history.now, window)}
        changes |= {run_path(paths, expired): None for expired in history.stored.keys() - kept.keys()}
        history = replace(history, stored=kept, stored_drift=history.drift)

        states = ledger.states()
        state = self._state(history, states.get(paths), regression, links)
        if state != states.get(paths):
            changes[state_path(paths)] = msgspec.json.encode(state)
        for removed in gone:
            changes |= dict.fromkeys(ledger.files_of(removed))
            del states[removed]
        if changes:
            page = build_overview([one.status for one in (states | {paths: state}).values()], history.now)
            changes["README.md"] = references_readme(page).encode()
            changes["trend.svg"] = chart_image(page).encode()
        return changes

    def _state(
        self, history: RunHistory, old: LedgerState | None, regression: str | None, links: Links | None
    ) -> LedgerState:
        """Return the target's new state. It keeps the old regression and links, unless new ones are given."""
        seal = self.reference.seal if self.reference else ""
        status = build_status(history, "bot", self._promotions(old, seal), old.standing if old else None)
        if regression is None:
            regression = old.standing.trouble if old else ""
        if links is None:
            links = old.links_for(seal) if old else Links()
        status = replace(status, trouble=regression, links=links, **self.news)
        if self.redact:
            status = redact_status(status)
        return LedgerState(FORMAT, self.target.suite.path, history.drift, status, seal, self.redact)

    def _promotions(self, old: LedgerState | None, seal: str) -> Promotions:
        """Return the stored promotions if they are up to date, as reading them needs the whole history."""
        stored = Promotions.stored_in(old.standing) if old else Promotions(None, [])
        if self.reference is None:
            return Promotions(None, stored.retired)
        if old and stored.current and (old.reference, old.redacted) == (seal, self.redact):
            return stored
        tip = self._repository.remote.fetch(self._commit, WHOLE_HISTORY)
        return read_promotions(tip, self.target.paths, self.reference)

    def _is_gone(self, paths: TargetPaths, state: LedgerState) -> bool:
        """Return True if a target's suite file is deleted, or was loaded and no longer has that target."""
        targets = self._suites.targets
        if any(target.paths == paths for target in targets):
            return False
        loaded = any(target.suite.path == state.suite_path for target in targets)
        return loaded or not self._suites.files.glob(state.suite_path)

    def _without_unread_text(self, stored: StoredRun) -> StoredRun:
        """Drop the inputs and replies of the cases that passed. Redact errors, which the References page shows."""

        def trimmed(result: CaseResult) -> CaseResult:
            if self.redact and result.error:
                return replace(result, error=WITHHELD)
            return result if result.notes else replace(result, input="", reply="")

        cases = {case: trimmed(result) for case, result in stored.run.cases.items()}
        return replace(stored, run=replace(stored.run, cases=cases))


def collect_runs(
    ledger: TargetLedger,
    runner: LiveRunner,
    step: JobStep,
    planned: int,
    prepaid: Prepaid | None,
    *,
    until_ready: bool,
    paid: Sequence[Recording] = (),
) -> list[LaneResult]:
    """Make live runs and save each to the ledger at once, so that a cancelled job loses at most one.

    With `until_ready`, go on until the candidate has enough runs or too many have failed to qualify.
    """
    target, made = ledger.target, []
    reasons: list[str] = []
    until_ready = until_ready and not prepaid
    spare = target.suite.spec.promotion.min_runs + GIVE_UP_AFTER if until_ready else 0
    reference = None if ledger.runs_are_for_candidate else ledger.reference
    decide_on = against_reference(target, reference, repeats_faults=(len(prepaid) if prepaid else planned) == 1)
    source = (
        runner.merged_runs(target, decide_on, prepaid)
        if prepaid
        else runner.runs(target, decide_on, planned, spare, paid)
    )
    with source as runs:
        for live in runs:
            made.append(live.lane)
            ledger.add_run(live.stored())
            passed_over = describe_passed_over(ledger.candidate())
            reasons += [why for run, why in passed_over if run.id == live.lane.run.id]
            if ledger.save_error and not prepaid:  # Further runs would be paid for and then lost.
                break
            if until_ready and (not ledger.runs_needed() or len(reasons) >= GIVE_UP_AFTER):
                break
    if ledger.runs_needed() and reasons:
        listed = "see `refbot status`" if ledger.redact else "; ".join(dict.fromkeys(reasons))
        step.warn(f"{formatting.title(target.setup.slot)} stopped collecting runs, as they did not qualify: {listed}.")
    return made
