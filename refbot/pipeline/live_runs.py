"""Lane B: makes live runs, whole or in shards."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from refbot.core.case_details import case_verdicts
from refbot.core.errors import RefbotError
from refbot.core.gate.decision import decide
from refbot.core.median import median
from refbot.core.outcome import LaneResult
from refbot.core.records.acceptances import AcceptedLosses
from refbot.core.records.reference import FORMAT, Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run
from refbot.core.records.shards import Shard, ShardResult
from refbot.pipeline.cost_estimate import describe_planned_calls
from refbot.project.console import Console, ConsoleProgress
from refbot.project.redaction import RedactionPolicy
from refbot.project.selection import Selection
from refbot.project.spending import Spending
from refbot.report import formatting
from refbot.report.reasons import describe_failure
from refbot.runner.evaluate import Evaluation, Evaluator
from refbot.runner.live_calls import LiveCalls
from refbot.runner.replies import Live
from refbot.store import shard_files
from refbot.store.runs import LocalRuns, StoredRun
from refbot.suite.model import Target
from refbot.wording import pluralize

Prepaid = Mapping[str, Sequence[Recording]]  # Replies that are already paid for, by the id of their run.


class LiveRun(Struct, frozen=True):
    """A live run, with the replies that would become the recordings if it were promoted."""

    evaluation: Evaluation
    replies: list[Recording]

    def stored(self) -> StoredRun:
        return StoredRun.of(self.evaluation.run, self.replies)


class LiveRunner(Struct, frozen=True):
    evaluator: Evaluator
    spending: Spending
    console: Console
    selection: Selection
    redaction: RedactionPolicy
    repeat_floors: bool = True  # A single run that is under a floor is repeated, to rule out chance.

    @contextmanager
    def runs(
        self, target: Target, reference: Reference | None, planned: int, spare: int = 0, paid: Sequence[Recording] = ()
    ) -> Iterator[Iterator[LiveRun]]:
        """Give an iterator of the planned runs and `spare` more. Each is paid for only when it is taken.

        `paid` are replies that this job has just recorded. The first run uses them, so that nothing is paid twice.
        """
        cases = self.selection.case_ids(target)
        repeat_floors = self.repeat_floors and planned == 1
        self._announce(target, cases, planned, paid)
        with self._live_calls(target, "run", planned, cases, []) as calls:

            def make_runs() -> Iterator[LiveRun]:
                for index in range(planned + spare):
                    if calls.halted:
                        return
                    replies = Live(calls.run_id(index + 1), calls.caller(index), () if index else paid)
                    progress = ConsoleProgress(self.console, f"Run {index + 1}", calls.limit)
                    made = self.evaluator.evaluate(
                        target, replies, reference, cases=cases, progress=progress, repeat_floors=repeat_floors
                    )
                    if planned + spare > 1:
                        self._log_result(target, index, made.run)
                    yield LiveRun(made, replies.used)

            yield make_runs()

    @contextmanager
    def merged_runs(self, target: Target, reference: Reference | None, prepaid: Prepaid) -> Iterator[Iterator[LiveRun]]:
        """Give an iterator of the runs that shards paid for. Only second looks and missing replies are called."""
        with self._live_calls(target, "run", 0, None, sorted(prepaid)) as calls:

            def make_runs() -> Iterator[LiveRun]:
                for index, (run_id, recorded) in enumerate(prepaid.items()):
                    replies = Live(run_id, calls.caller(index), recorded)
                    made = self.evaluator.evaluate(target, replies, reference, repeat_floors=len(prepaid) == 1)
                    if len(prepaid) > 1:
                        self._log_result(target, index, made.run)
                    yield LiveRun(made, replies.used)

            yield make_runs()

    def run_shard(self, target: Target, shard: Shard, runs: int, commit: str, folder: Path) -> Path:
        """Pay for one shard's first looks and write them to a file. The merge judges them, as it sees every case."""
        cases = [case for case in target.suite.cases if shard.holds(case)]
        self._announce(target, cases, runs)
        config, paid, failure = target.setup, [], ""
        with self.spending.live_calls(target, "shard", shard, runs) as calls:
            for index in range(runs):
                replies = Live(calls.run_id(index), calls.caller(index))
                progress = ConsoleProgress(self.console, f"Run {index + 1}", calls.limit)
                run = self.evaluator.evaluate(target, replies, None, cases=cases, progress=progress).run
                if run.errors and not failure:
                    failure = describe_failure(run)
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
        failure = "" if self.redaction.applies_to(target) else describe_failure(run)
        self.console.log(f"Run {index + 1} {run.status}: {failure or formatting.figures(run.figures)}.")


def join_shards(target: Target, results: Mapping[str, ShardResult], commit: str) -> Prepaid:
    """Join the shards' files into the replies of whole runs. It is an error if a shard is missing or out of date."""
    return shard_files.join(results, target.paths.key, target.setup, commit)


def save_runs(target: Target, runs: Iterable[LiveRun], local_runs: LocalRuns, now: datetime) -> Evaluation:
    """Store each run beside the suite as it finishes, and return the one that stands for them all."""
    return representative_run(save_each_run(target, runs, local_runs, now))


def save_each_run(target: Target, runs: Iterable[LiveRun], local_runs: LocalRuns, now: datetime) -> list[Evaluation]:
    """Store each run beside the suite as it finishes, and return them all."""
    expiry = now - timedelta(days=target.suite.spec.promotion.window_days)
    made = []
    for run in runs:
        local_runs.save(target.paths, run.stored(), expiry)
        made.append(run.evaluation)
    return made


def representative_run(made: Sequence[Evaluation]) -> Evaluation:
    """Return the run to show for several: one that went wrong if there is one, or else the median."""
    for status in ("non-reproducible", "failed"):
        for evaluation in made:
            if evaluation.run.status == status:
                return evaluation
    chosen = median([evaluation.run for evaluation in made]).run
    return next(evaluation for evaluation in made if evaluation.run is chosen)


def decide_on_scores(
    evaluation: Evaluation, *, stale: bool = False, acceptances: Iterable[AcceptedLosses] = ()
) -> LaneResult:
    """Let the gate decide on a run's scores alone, without asking which change caused them."""
    decision = decide(evaluation.gate_input(stale=stale, acceptances=list(acceptances)))
    return LaneResult(evaluation.run, evaluation.comparison, decision, evaluation.samples)
