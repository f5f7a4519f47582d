"""One target's part of the ledger, as the bot keeps it."""

from dataclasses import dataclass, field
from dataclasses import replace as replaced
from datetime import datetime

import msgspec
from msgspec.structs import replace

from refbot.bot.bot import Bot
from refbot.core import lifecycle
from refbot.core.paths import TargetPaths
from refbot.core.promotion import Candidate
from refbot.core.records.reference import FORMAT, Reference
from refbot.core.redaction import WITHHELD
from refbot.git.remote import WHOLE_HISTORY
from refbot.git.repository import CommitFiles
from refbot.pipeline.run_history import RunHistory
from refbot.report import pages, references_page
from refbot.report.overview import overview
from refbot.store import history, ledger
from refbot.store.ledger import Ledger, State
from refbot.store.runs import StoredRun
from refbot.suite.model import Target


@dataclass
class TargetLedger:
    bot: Bot
    target: Target
    reference: Reference | None
    sent_hash: str | None
    since: datetime | None = None  # set when only runs from now on are to count
    evidence: RunHistory = field(init=False)
    gone: set[TargetPaths] = field(default_factory=set)  # other targets, which no suite has any more

    def __post_init__(self) -> None:
        self.evidence = self._read(self.bot.ledger)
        self._found = self.bot.ledger.state(self.target.paths)

    def _read(self, version: Ledger) -> RunHistory:
        return RunHistory.read(
            self.bot.job, self.target, self.reference, version, for_bot=True, sent_hash=self.sent_hash
        )

    def candidate(self) -> Candidate:
        return self.evidence.candidate(self.since)

    def lacking(self) -> int:
        candidate = self.candidate()
        wanted = self.evidence.wants_candidate or self.since
        return max(0, candidate.needed - len(candidate.qualifying)) if wanted else 0

    def had_trouble(self) -> bool:
        """A deleted ledger may have forgotten some."""
        return bool(self._found.standing.trouble if self._found else self.reference)

    def current_tip(self) -> CommitFiles | None:
        """The default branch, unless it has changed this target since the job's commit."""
        bot, place = self.bot, self.target.paths
        tip, ours = bot.remote.fetch(f"refs/heads/{bot.default_branch}"), CommitFiles(bot.remote.git, bot.job.commit)
        paths = (*self.target.suite.files, place.reference, place.recordings)
        return tip if all(tip.listing.get(path) == ours.listing.get(path) for path in paths) else None

    def enter(self, stored: StoredRun | None, trouble: str | None = None) -> None:
        """Adds a run, or with `trouble` states the last word on the target; either way the page is rewritten."""
        self.bot.ledger = ledger.update(self.bot.remote, lambda version: self._changes(version, stored, trouble))
        self.evidence = self._read(self.bot.ledger)

    def _changes(self, version: Ledger, stored: StoredRun | None, trouble: str | None) -> dict[str, bytes | None]:
        job, place = self.bot.job, self.target.paths
        evidence = self._read(version)
        changes: dict[str, bytes | None] = {}
        if stored and stored.run.id not in evidence.stored:
            stored = self._slim(stored)
            evidence = replaced(evidence, stored=evidence.stored | {stored.run.id: stored})
            changes[ledger.run_path(place, stored.run.id)] = stored.encode(job.secrets)
        kept = lifecycle.worth_keeping(evidence.runs, evidence.now, self.target.suite.spec.promotion.window_days)
        changes |= {ledger.run_path(place, old): None for old in evidence.stored.keys() - {run.id for run in kept}}
        evidence = replaced(evidence, stored={run.id: evidence.stored[run.id] for run in kept}, marked=evidence.drift)

        states = version.states()
        state = self._state(evidence, states.get(place), trouble)
        if state != states.get(place):
            changes[ledger.state_path(place)] = job.secrets.mask(msgspec.json.encode(state).decode()).encode()
        for gone in [other for other in states if trouble is not None and self._is_gone(other, states[other])]:
            changes |= dict.fromkeys(version.files_of(gone))
            del states[gone]
            self.gone.add(gone)
        if changes:
            page = overview([one.standing for one in (states | {place: state}).values()], evidence.now)
            changes["README.md"] = job.secrets.mask(references_page.markdown(page)).encode()
            changes["trend.svg"] = pages.chart(page.targets).encode()
        return changes

    def _state(self, evidence: RunHistory, old: State | None, trouble: str | None) -> State:
        seal = self.reference.seal if self.reference else ""
        retired = old.standing.retired if old else []
        if self.reference and (old is None or old.reference != seal):
            retired = history.retired(
                self.bot.remote.fetch(self.bot.job.commit, WHOLE_HISTORY), self.target.paths, self.reference
            )
        trouble = (old.standing.trouble if old else "") if trouble is None else trouble
        return State(FORMAT, self.target.suite.path, evidence.drift, evidence.standing(retired, trouble), seal)

    def _is_gone(self, place: TargetPaths, state: State) -> bool:
        targets = self.bot.job.loaded[0]
        loaded = any(target.suite.path == state.suite_path for target in targets)
        return all(target.paths != place for target in targets) and (
            loaded or not self.bot.job.files.glob(state.suite_path)
        )

    def _slim(self, stored: StoredRun) -> StoredRun:
        """People read only the cases that went wrong. An error is shown on the References page."""
        hidden = self.bot.job.redacts(self.target)
        cases = {
            case: replace(result, error=WITHHELD)
            if hidden and result.error
            else result
            if result.notes
            else replace(result, input="", reply="")
            for case, result in stored.run.cases.items()
        }
        return replace(stored, run=replace(stored.run, cases=cases))
