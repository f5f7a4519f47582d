"""Lane B: makes live runs, whole or in shards."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_side import can_be_asked
from refbot.change.judge import gate_input
from refbot.change.lane_a import CheckedTarget
from refbot.change.suites import Selection
from refbot.core.errors import RefbotError, UsageError
from refbot.core.records.reference import FORMAT, Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run, Shard, ShardResult
from refbot.core.wording import pluralize
from refbot.references.candidate import median
from refbot.replies.console import Console, ConsoleProgress
from refbot.replies.estimates import describe_planned_calls
from refbot.replies.evaluate import Evaluator, ProgressDisplay, SecondLooks
from refbot.replies.live_calls import LiveCalls
from refbot.replies.spending import Spending
from refbot.replies.store import Replies, live
from refbot.report import formatting
from refbot.report.case_record import case_verdicts
from refbot.report.outcome import LaneResult
from refbot.report.reasons import describe_failure
from refbot.report.redaction import RedactionPolicy, redact
from refbot.store import shard_files
from refbot.store.runs import LocalRuns, StoredRun
from refbot.suite.model import Target
from refbot.verdict.gate.decision import GateDecision, decide
from refbot.verdict.sides import Side, cannot_ask, side_of

Prepaid = Mapping[str, Sequence[Recording]]  # Replies that are already paid for, by the id of their run.


Decide = Callable[[SecondLooks], GateDecision]
"""Takes a live run's first look with the means for second looks, and decides on it."""


def against_reference(target: Target, reference: Reference | None, **about_the_run: Any) -> Decide:
    """Return the function that compares a live run with the reference. The further arguments are for `GateInput`."""
    return lambda looks: decide(gate_input(target, reference, Side(looks.first.run, looks), **about_the_run))


def against_base(checked: CheckedTarget, **about_the_run: Any) -> Decide:
    """Return the function that compares a live run with the base branch, which is asked live too.

    If Lane A has just paid for the same looks, that makes no call. Only the reference knows latency.
    """
    judged, target = checked.judged, checked.target
    base, before = judged.given.base, judged.before
    if not (base and before) or judged.warning or target.setup.checks_latency:
        return against_reference(target, checked.outcome.reference, **about_the_run)

    def decide_on(looks: SecondLooks) -> GateDecision:
        # The base branch gets replies of its own, because `ignore` can give two different requests one hash.
        side, own = Side(looks.first.run, looks), looks.first.replies
        live_looks = SecondLooks(before, replies=live(own.run_id, own.caller, own.recorded.values()))
        earlier = replace(base.side, ask=live_looks if can_be_asked(before.runner.target, target) else cannot_ask)
        live_base = replace(base, side=earlier, on_same_tests=side, same_replies=(), is_altered=True, unanswered={})
        return decide(
            gate_input(target, judged.given.reference, side, base=live_base, stored_looks=looks.stored, **about_the_run)
        )

    return decide_on


def judge_stored_run(target: Target, reference: Reference | None, run: Run, **about_the_run: Any) -> LaneResult:
    """Compare a stored run with a reference, using only the second looks that the run took."""
    return LaneResult(run, decide(gate_input(target, reference, side_of(run), **about_the_run)))


class LiveRun(Struct, frozen=True):
    """A live run, with the replies that would become the recordings if it were promoted."""

    lane: LaneResult
    replies: list[Recording]

    def stored(self) -> StoredRun:
        return StoredRun.of(self.lane.run, self.replies)


class LiveRunner(Struct, frozen=True):
    evaluator: Evaluator
    spending: Spending
    console: Console
    selection: Selection
    redaction: RedactionPolicy

    @contextmanager
    def runs(
        self, target: Target, decide_on: Decide, planned: int, spare: int = 0, paid: Sequence[Recording] = ()
    ) -> Iterator[Iterator[LiveRun]]:
        """Give an iterator of the planned runs and `spare` more. Each is paid for only when it is taken.

        `paid` are replies that this job has just recorded. The first run uses them, so that nothing is paid twice.
        """
        cases = self.selection.case_ids(target)
        self._announce(target, cases, planned, paid)
        with self._live_calls(target, "run", planned, cases, []) as calls:

            def make_runs() -> Iterator[LiveRun]:
                for index in range(planned + spare):
                    if calls.halted:
                        return
                    replies = live(calls.run_id(index + 1), calls.caller(index), () if index else paid)
                    progress = ConsoleProgress(self.console, f"Run {index + 1}", calls.limit)
                    made = self._run(target, replies, decide_on, cases, progress)
                    if planned + spare > 1:
                        self._log_result(target, index, made.lane.run)
                    yield made

            yield make_runs()

    @contextmanager
    def merged_runs(self, target: Target, decide_on: Decide, prepaid: Prepaid) -> Iterator[Iterator[LiveRun]]:
        """Give an iterator of the runs that shards paid for. Only second looks and missing replies are called."""
        with self._live_calls(target, "run", 0, None, sorted(prepaid)) as calls:

            def make_runs() -> Iterator[LiveRun]:
                for index, (run_id, recorded) in enumerate(prepaid.items()):
                    made = self._run(target, live(run_id, calls.caller(index), recorded), decide_on, None, None)
                    if len(prepaid) > 1:
                        self._log_result(target, index, made.lane.run)
                    yield made

            yield make_runs()

    def _run(
        self,
        target: Target,
        replies: Replies,
        decide_on: Decide,
        cases: Sequence[str] | None,
        progress: ProgressDisplay | None,
    ) -> LiveRun:
        made = self.evaluator.evaluate(target, replies, cases=cases, progress=progress)
        looks = SecondLooks(made, progress=progress)
        decision = decide_on(looks)
        run = replace(made.run, second_looks=looks.taken, total_spend=made.runner.total_spend())
        return LiveRun(LaneResult(run, decision, made.samples), replies.used)

    def run_shard(self, target: Target, shard: Shard, runs: int, commit: str, folder: Path) -> Path:
        """Pay for one shard's first looks and write them to a file. The merge judges them, as it sees every case."""
        if target.setup.runs_tests:
            raise UsageError("A test command cannot be split into shards. Use its runner's own workers instead.")
        cases = [case for case in target.suite.cases if shard.holds(case)]
        self._announce(target, cases, runs)
        config, paid, failure = target.setup, [], ""
        with self.spending.live_calls(target, "shard", shard, runs) as calls:
            for index in range(runs):
                replies = live(calls.run_id(index), calls.caller(index))
                progress = ConsoleProgress(self.console, f"Run {index + 1}", calls.limit)
                run = self.evaluator.evaluate(target, replies, cases=cases, progress=progress).run
                if run.errors and not failure:
                    failure = describe_failure(redact(run) if self.redaction.applies_to(target) else run)
                paid.append(replies.used)
            made_under = (config.baseline_key, config.corpus_hash, commit)
            file = shard_files.write(
                folder, ShardResult(FORMAT, calls.journal.batch, target.paths.key, shard, *made_under, paid)
            )
        size = pluralize(len(cases), "case")
        self.console.log(f"Shard {shard} of {formatting.title(config.slot)}: {size}, in {file.name}.")
        if failure:
            raise RefbotError(f"In shard {shard}, {failure}. The merge will ask again for what is missing.")
        return file

    def _announce(self, target: Target, cases: Sequence[str] | None, runs: int, paid: Sequence[Recording] = ()) -> None:
        """Say how many calls are about to be made, or raise an error if none can be."""
        why = self.evaluator.providers.why_unavailable(target)
        if why:
            raise RefbotError(f"{formatting.title(target.setup.slot)} cannot be run live: {why}.")
        self.spending.allow_runs(target, runs)
        answered = {one.case for one in paid if one.draw == 0} if runs == 1 else set()
        to_ask = [case for case in target.suite.active(cases) if case.id not in answered]
        if to_ask or not paid:
            self.console.log(describe_planned_calls(target, to_ask, runs))

    @contextmanager
    def _live_calls(self, target: Target, *purpose: object) -> Iterator[LiveCalls]:
        with self.spending.live_calls(target, *purpose) as calls:
            before = calls.limit.calls
            yield calls
            if calls.limit.calls > before:
                self.console.log(f"Made {pluralize(calls.limit.calls - before, 'live call')} in all.")

    def _log_result(self, target: Target, index: int, run: Run) -> None:
        if run.narrowed and not run.errors:
            verdicts = case_verdicts(run).values()
            self.console.log(f"Run {index + 1}: {sum(verdicts):,} of {pluralize(len(verdicts), 'case')} passed.")
            return
        run = redact(run, target.suite.tags) if self.redaction.applies_to(target) else run
        failure = describe_failure(run)
        self.console.log(f"Run {index + 1} {run.status}: {failure or formatting.figures(run.figures)}.")


def join_shards(target: Target, results: Mapping[str, ShardResult], commit: str) -> Prepaid:
    """Join the shards' files into the replies of whole runs. It is an error if a shard is missing or out of date."""
    return shard_files.join(results, target.paths.key, target.setup, commit)


def save_runs(target: Target, runs: Iterable[LiveRun], local_runs: LocalRuns, now: datetime) -> LaneResult:
    """Store each run beside the suite as it finishes, and return the one that stands for them all."""
    return representative_run(save_each_run(target, runs, local_runs, now))


def save_each_run(target: Target, runs: Iterable[LiveRun], local_runs: LocalRuns, now: datetime) -> list[LaneResult]:
    """Store each run beside the suite as it finishes, and return them all."""
    expiry = now - timedelta(days=target.suite.spec.promotion.window_days)
    made = []
    for run in runs:
        local_runs.save(target.paths, run.stored(), expiry)
        made.append(run.lane)
    return made


def representative_run(made: Sequence[LaneResult]) -> LaneResult:
    """Return the run to show for several: one that went wrong if there is one, or else the median."""
    for status in ("non-reproducible", "failed"):
        for lane in made:
            if lane.run.status == status:
                return lane
    chosen = median([lane.run for lane in made]).run
    return next(lane for lane in made if lane.run is chosen)
