"""Makes the calls that Lane A lacks in a CI job, and keeps the replies where later jobs find them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.analysis import never_recorded
from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.lane_a import CheckedTarget, check_target
from refbot.change.suites import Selection
from refbot.core.errors import RefbotError
from refbot.core.records.reference import Reference
from refbot.core.records.replies import REFUSED, Recording
from refbot.core.records.status import Drift
from refbot.core.targets import address_of, is_stored_by_files
from refbot.core.wording import pluralize
from refbot.git.remote import Remote
from refbot.replies.console import Clock, Console, ConsoleProgress
from refbot.replies.estimates import describe_missing_calls
from refbot.replies.evaluate import Evaluator, ProgressDisplay
from refbot.replies.spending import Spending
from refbot.replies.store import Asked, ReplyStore, key_of, replay
from refbot.report.outcome import CiRecordingResult
from refbot.store.ci_recordings import CI_RECORDINGS_REF, CiRecording, CiRecordings, IsFresh, add_ci_recordings
from refbot.suite.model import Target

PUSH_EVERY = timedelta(seconds=30)


class RecordedCheck(Struct, frozen=True):
    """Lane A's result, after the job has recorded what it could."""

    checked: CheckedTarget
    paid: list[Recording]  # The replies that this job paid for. Lane B uses them too.
    batches: set[str]  # The files of CI's recordings that Lane A replayed.
    recordings: CiRecordings  # CI's recordings, with those of this job.
    may_call: bool = False
    on_hold: str = ""  # Why the job may make no further call for this target.


def freshness_rule(target: Target, reference: Reference | None, drift: Drift | None, now: datetime) -> IsFresh:
    """Return the test of whether a job with a key may still use a reply that CI recorded."""
    oldest = now - timedelta(days=target.suite.spec.promotion.window_days)
    own_address = target.address

    def is_fresh(address: str, found: CiRecording) -> bool:
        if found.at < oldest:
            return False
        if address != own_address or reference is None or reference.setup.key.model_id != target.setup.key.model_id:
            return True
        as_in_reference = found.recording.reply.model in (*reference.answered_by, "")
        if drift and drift.kind == "model" and as_in_reference:
            return found.at >= drift.since
        return as_in_reference or found.at >= reference.origin.at

    return is_fresh


class CiRecorder(Struct, frozen=True):
    evaluator: Evaluator
    spending: Spending
    remote: Remote
    console: Console
    clock: Clock

    def check(
        self, target: Target, base: BaseBranch, *, may_call: bool, prepaid: Sequence[Recording] = ()
    ) -> RecordedCheck:
        """Run Lane A. A job that may call records what is missing or too old, and keeps it for later jobs.

        A change that alters nothing makes no call, and nor does the one that adds the target.
        `prepaid` are the replies that shards paid for.
        """
        reference = base.reference(target)
        earlier = base.target_before_change(target, reference)
        may_record = may_call and bool(earlier or reference or not never_recorded(base, target))
        if not may_record or (earlier and earlier.setup.matches(target.setup)):
            replayed = replace(self._replay(target, base, base.ci_recordings), may_call=may_call)
            given = replayed.checked.judged.given
            if not (may_record and (given.base is None or given.base.is_altered or given.promotion)):
                return replayed
        is_fresh = freshness_rule(target, reference, base.drift(target.paths, reference), self.clock())
        with self.recording(target, base.ci_recordings, is_fresh, prepaid) as session:
            progress = None if prepaid else self._announce(target, base, session.store)
            made = check_target(target, base, self.evaluator, Selection(), session.store, progress=progress)
            looks = (made.now.run.cases, *made.judged.looks.taken)
            session.discard_failed(target, {case for look in looks for case, result in look.items() if result.error})
            if made.judged.decision.is_outage:
                session.discarded |= session.store.new.keys()
        result = RecordedCheck(made, [], session.batches, session.recordings)
        if made.judged.decision.is_outage:
            return replace(result, paid=session.paid, on_hold="both sides fail")
        if (session.error or session.has_rival) and not made.now.run.errors:
            # The verdict must be the one that the next job reaches from the stored replies.
            result = self._replay(target, base, session.recordings)
        outcome, replayed_any = result.checked.outcome, bool(session.paid) and not session.error
        recording = CiRecordingResult(outcome.ci_recording.replayed or replayed_any, len(session.paid), session.error)
        checked = replace(result.checked, outcome=replace(outcome, ci_recording=recording))
        return replace(result, checked=checked, paid=session.paid, may_call=not session.error)

    def _announce(self, target: Target, base: BaseBranch, store: ReplyStore) -> ProgressDisplay | None:
        """Say how many calls the first look will make, and return its progress display if it makes any."""
        replies = replay(base.recordings(target), store.lookup)
        self.evaluator.evaluate(target, replies)
        if not replies.missed:
            return None
        self.console.log(describe_missing_calls(target, replies.missed))
        return ConsoleProgress(self.console, "Recording", self.spending.limit(target))

    @contextmanager
    def recording(
        self, target: Target, recordings: CiRecordings, is_fresh: IsFresh, prepaid: Sequence[Recording] = ()
    ) -> Iterator["RecordingSession"]:
        """Give a session that records. Its replies are pushed now and then, and at the end even if it is cancelled."""
        with self.spending.live_calls(target, "ci") as calls:
            batches: set[str] = set()
            store = ReplyStore(ci_lookup(recordings, is_fresh, batches), calls.caller(0, prepaid))
            session = RecordingSession(store, recordings, batches, self.remote, is_fresh, self.clock, self.clock())
            if not is_stored_by_files(target.spec):  # Only the verdict shows whether such results are an outage.
                store.on_scored = session.push_if_due
            try:
                yield session
            finally:
                session.paid = list(dict(store.new).values())
                session.push(dict(store.new).keys() - session.discarded)
                if session.pushed:
                    count = pluralize(len(session.pushed), "reply", "replies")
                    self.console.log(f"Recorded {count} in {CI_RECORDINGS_REF}.")

    def _replay(self, target: Target, base: BaseBranch, recordings: CiRecordings) -> RecordedCheck:
        batches: set[str] = set()
        store = ReplyStore(ci_lookup(recordings, None, batches))
        return RecordedCheck(check_target(target, base, self.evaluator, Selection(), store), [], batches, recordings)


@dataclass
class RecordingSession:
    """The calls that one piece of work makes in CI."""

    store: ReplyStore
    recordings: CiRecordings  # After the session, this includes the new replies.
    batches: set[str]  # The files of CI's recordings that hold the replies that it used.
    remote: Remote
    is_fresh: IsFresh
    clock: Clock
    last_push: datetime
    paid: list[Recording] = field(default_factory=list)
    pushed: set[Asked] = field(default_factory=set)
    discarded: set[Asked] = field(default_factory=set)
    has_rival: bool = False  # Another job stored one of its replies first.
    error: str = ""  # Why the replies could not be pushed.
    _scored: set[Asked] = field(default_factory=set)

    def push_if_due(self, replies: Iterable[Recording]) -> None:
        """Note the replies of a case that was scored, and now and then push those, so a killed job loses little."""
        self._scored.update(key_of(one)[1:] for one in replies)
        if self.clock() - self.last_push >= PUSH_EVERY:
            self.push(self._scored)

    def push(self, wanted: Collection[Asked]) -> None:
        """Push those of the wanted replies that are new and not pushed yet."""
        new = {
            asked: one for asked, one in dict(self.store.new).items() if asked in wanted and asked not in self.pushed
        }
        try:
            if new:
                self.recordings, all_kept = add_ci_recordings(self.remote, new, self.is_fresh, self.clock())
                self.has_rival, self.error = self.has_rival or not all_kept, ""
                self.batches.update(found.batch for asked in new if (found := self.recordings.find(*asked)))
                self.pushed |= new.keys()
        except RefbotError as error:
            self.error = str(error)
        self.last_push = self.clock()

    def discard_failed(self, target: Target, failed: Collection[str]) -> None:
        """Leave out the judges' replies and the refusals of cases with an error, which would fail on every replay."""
        judges = {address_of(spec, is_judge=True) for spec in target.suite.judges.values()}
        self.discarded |= {
            asked
            for asked, one in self.store.new.items()
            if one.case in failed and (asked[0] in judges or one.reply.finish == REFUSED)
        }
