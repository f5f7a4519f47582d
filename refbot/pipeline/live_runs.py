"""`refbot run` and `refbot merge`: Lane B."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from refbot.core.errors import RefbotError
from refbot.core.median import median
from refbot.core.outcome import LaneResult, Outcome, TargetOutcome
from refbot.core.promotion import failure_reason
from refbot.core.records.reference import FORMAT, Reference
from refbot.core.records.replies import Recording
from refbot.core.records.shards import Shard, ShardResult
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.cost_estimate import announce
from refbot.pipeline.explanation import explained
from refbot.report import formatting
from refbot.store import runs as run_files
from refbot.store import shard_files
from refbot.store.runs import StoredRun
from refbot.suite.model import Target
from refbot.usecases import lanes
from refbot.usecases.job import Job
from refbot.wording import pluralize

Tapes = Mapping[str, Sequence[Recording]]  # replies that are already paid for, by the id of their run


@dataclass(frozen=True)
class Sampled:
    lane: LaneResult
    replies: list[Recording]

    def stored(self) -> StoredRun:
        return StoredRun.of(self.lane.run, self.replies)


def joined(job: Job, target: Target, parts: Mapping[str, ShardResult] | None) -> Tapes | None:
    return None if parts is None else shard_files.join(parts, target.paths.key, target.setup, job.commit)


def _require_provider(job: Job, target: Target) -> None:
    if why := job.unavailable(target):
        raise RefbotError(f"{formatting.title(target.setup.slot)} cannot be run live: {why}.")


@contextmanager
def live_runs(
    job: Job, target: Target, reference: Reference | None, planned: int, tapes: Tapes | None = None, spare: int = 0
) -> Iterator[Iterator[Sampled]]:
    """Each run is paid for only when it is taken. `spare` more can follow the planned ones."""
    only = job.only(target)
    if tapes is None:
        _require_provider(job, target)
        announce(job, target, target.suite.active(only), planned)
    with job.account(target, "run", planned, only, sorted(tapes or ())) as account:
        ids = list(tapes) if tapes else [account.run_id(number + 1) for number in range(planned + spare)]

        def runs() -> Iterator[Sampled]:
            for index, run_id in enumerate(ids):
                if account.halted and not tapes:
                    return
                tape = account.tape(index, tapes[run_id] if tapes else ())
                label = "" if tapes else f"Run {index + 1}"
                lane = lanes.play(job, target, tape, reference, run_id=run_id, label=label, only=only)
                if len(ids) > 1:
                    why = "" if job.redacts(target) else failure_reason(lane.run)
                    job.console.log(
                        f"Run {index + 1} {lane.run.status}: {why or formatting.figures(lane.run.figures)}."
                    )
                yield Sampled(lane, tape.played)

        before = account.meter.calls
        yield runs()
        if paid := account.meter.calls - before:
            job.console.log(f"Made {pluralize(paid, 'live call')} in all.")


def representative_run(made: Sequence[LaneResult]) -> LaneResult:
    """The run that stands for several: one that went wrong, or else the median."""
    for status in ("non-reproducible", "failed"):
        if found := next((lane for lane in made if lane.run.status == status), None):
            return found
    chosen = median([lane.run for lane in made]).run
    return next(lane for lane in made if lane.run is chosen)


def run_and_keep(
    job: Job, target: Target, reference: Reference | None, runs: int, tapes: Tapes | None = None
) -> LaneResult:
    expiry = job.clock() - timedelta(days=target.suite.spec.promotion.window_days)
    made = []
    with live_runs(job, target, reference, runs, tapes) as samples:
        for sampled in samples:
            run_files.keep(job.files, target.paths, sampled.stored(), job.secrets, expiry)
            made.append(sampled.lane)
    return representative_run(made)


def run_live(job: Job, base: BaseBranch, runs: int, parts: Mapping[str, ShardResult] | None = None) -> Outcome:
    outcomes = []
    for target, tapes in [(target, joined(job, target, parts)) for target in job.targets()]:
        reference = base.reference(target.paths)
        drift = base.drift(target.paths, reference)
        lane = lanes.advised(job, target, run_and_keep(job, target, reference, runs, tapes), stale=bool(drift))
        outcome = TargetOutcome(
            target.paths, reference, drift, None, lane, findings=lane.findings, suite_path=job.typed(target.suite.path)
        )
        outcomes.append(explained(job, base, target, outcome, None, lane))
    return Outcome(outcomes, job.clock())


def run_shard(job: Job, target: Target, shard: Shard, runs: int, folder: Path) -> Path:
    """Pays for this shard's first looks. Judging them is left to the merge, which sees every case."""
    _require_provider(job, target)
    cases = [case for case in target.suite.cases if shard.holds(case)]
    announce(job, target, target.suite.active(cases), runs)
    replies, failed = [], ""
    with job.account(target, "shard", shard, runs) as account:
        for index in range(runs):
            tape = account.tape(index)
            made = lanes.play(
                job, target, tape, None, run_id=account.run_id(index), label=f"Run {index + 1}", only=cases
            )
            failed = failed or (failure_reason(made.run) if made.run.errors else "")
            replies.append(tape.played)
        setup = target.setup
        part = ShardResult(
            FORMAT,
            account.journal.batch,
            target.paths.key,
            shard,
            setup.baseline_key,
            setup.corpus_hash,
            job.commit,
            replies,
        )
        file = shard_files.write(folder, part)
    job.console.log(
        f"Shard {shard} of {formatting.title(setup.slot)}: {pluralize(len(cases), 'case')}, in {file.name}."
    )
    if failed:
        raise RefbotError(f"In shard {shard}, {failed}. The merge will ask again for what is missing.")
    return file
