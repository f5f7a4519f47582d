"""Makes the calls that Lane A lacks in a CI job, and keeps the replies where later jobs find them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.errors import RefbotError
from refbot.core.records.reference import Reference
from refbot.core.records.replies import REFUSED, Recording
from refbot.core.records.status import Drift
from refbot.git.remote import Remote
from refbot.pipeline.base_branch import BaseBranch, ci_lookup
from refbot.pipeline.cost_estimate import count_calls, describe_missing_calls
from refbot.pipeline.lane_a import CheckedTarget, check_target
from refbot.project.console import Clock, Console, ConsoleProgress
from refbot.project.selection import Selection
from refbot.project.spending import Spending
from refbot.runner.evaluate import Evaluator
from refbot.runner.live_calls import Asked, Recorder
from refbot.runner.replies import RecordMissing, ReplayOnly, Replies, address_of
from refbot.store.ci_recordings import CI_RECORDINGS_REF, CiRecording, CiRecordings, IsFresh, add_ci_recordings
from refbot.suite.model import Target
from refbot.wording import pluralize


class RecordedCheck(Struct, frozen=True):
    """Lane A's result, after the job has recorded what it could."""

    checked: CheckedTarget
    paid: list[Recording]  # The replies that this job paid for. Lane B uses them too.
    batches: set[str]  # The files of CI's recordings that Lane A replayed.
    recordings: CiRecordings  # CI's recordings, with those of this job.
    may_call: bool = False


def freshness_rule(target: Target, reference: Reference | None, drift: Drift | None, now: datetime) -> IsFresh:
    """Return the test of whether a job with a key may still use a reply that CI recorded."""
    oldest = now - timedelta(days=target.suite.spec.promotion.window_days)
    own_address = address_of(target.spec)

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


def run_calls(target: Target, reference: Reference | None) -> int:
    """Estimate the calls of one run. Only the reference knows how many an application makes."""
    return max(count_calls(target, target.suite.active(), 1), reference.spend.calls if reference else 0)


class CiRecorder(Struct, frozen=True):
    evaluator: Evaluator
    spending: Spending
    remote: Remote
    console: Console
    clock: Clock

    def check(
        self, target: Target, base: BaseBranch, *, may_call: bool, prepaid: Sequence[Recording] = ()
    ) -> RecordedCheck:
        """Run Lane A. If replies are missing or too old and the job may call, record and keep them, and run it again.

        `prepaid` are the replies that shards paid for.
        """
        reference = base.reference(target)
        is_fresh = freshness_rule(target, reference, base.drift(target.paths, reference), self.clock())
        first = self._replay(target, base, base.ci_recordings, is_fresh if may_call else None)
        if not (may_call and first.checked.missed) or first.checked.outcome.change.adopting:
            return replace(first, may_call=may_call)
        if not prepaid:
            self.console.log(describe_missing_calls(target, first.checked.missed))
        with self.recording(target, reference, base.ci_recordings, is_fresh, prepaid) as session:
            progress = ConsoleProgress(self.console, "Recording", self.spending.limit(target))
            made = check_target(target, base, self.evaluator, Selection(), session.open_replies, progress=progress)
            looks = (made.now.run.cases, *made.now.run.second_looks)
            session.discard_failed(target, {case for look in looks for case, result in look.items() if result.error})
        final = self._replay(target, base, session.recordings, None)
        result = replace(final.checked.outcome.ci_recording, made=len(session.paid), error=session.error)
        checked = replace(final.checked, outcome=replace(final.checked.outcome, ci_recording=result))
        return RecordedCheck(checked, session.paid, final.batches, session.recordings, not session.error)

    @contextmanager
    def recording(
        self,
        target: Target,
        reference: Reference | None,
        recordings: CiRecordings,
        is_fresh: IsFresh,
        prepaid: Sequence[Recording] = (),
    ) -> Iterator["RecordingSession"]:
        """Give a session that records. Its replies are pushed at the end, even if the job is being cancelled."""
        allowance = self.spending.allowance(target, run_calls(target, reference))
        with self.spending.live_calls(target, "ci", allowance=allowance) as calls:
            session = RecordingSession(Recorder(calls.caller(0, prepaid)), recordings, is_fresh)
            try:
                yield session
            finally:
                new = dict(session.recorder.new)
                session.paid = list(new.values())
                worth_keeping = {asked: one for asked, one in new.items() if asked not in session.discarded}
                try:
                    if worth_keeping:
                        session.recordings = add_ci_recordings(self.remote, worth_keeping, is_fresh, self.clock())
                        self.console.log(
                            f"Recorded {pluralize(len(worth_keeping), 'reply', 'replies')} in {CI_RECORDINGS_REF}."
                        )
                except RefbotError as error:
                    session.error = str(error)

    def _replay(
        self, target: Target, base: BaseBranch, recordings: CiRecordings, is_fresh: IsFresh | None
    ) -> RecordedCheck:
        batches: set[str] = set()
        open_replies = partial(ReplayOnly, lookup=ci_lookup(recordings, is_fresh, batches))
        return RecordedCheck(
            check_target(target, base, self.evaluator, Selection(), open_replies), [], batches, recordings
        )


@dataclass
class RecordingSession:
    """The calls that one piece of work makes in CI."""

    recorder: Recorder
    recordings: CiRecordings  # After the session, this includes the new replies.
    is_fresh: IsFresh
    paid: list[Recording] = field(default_factory=list)
    discarded: set[Asked] = field(default_factory=set)
    error: str = ""  # Why the replies could not be pushed.

    def open_replies(self, recorded: Iterable[Recording]) -> Replies:
        return RecordMissing(recorded, self.recorder, ci_lookup(self.recordings, self.is_fresh))

    def discard_failed(self, target: Target, failed: Collection[str]) -> None:
        """Leave out the judges' replies and the refusals of cases with an error, which would fail on every replay."""
        judges = {address_of(spec, is_judge=True) for spec in target.suite.judges.values()}
        self.discarded |= {
            asked
            for asked, one in self.recorder.new.items()
            if one.case in failed and (asked[0] in judges or one.reply.finish == REFUSED)
        }
