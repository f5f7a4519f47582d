"""The commands that run a suite."""

from pathlib import Path
from typing import Any

import click

from refbot.cli import options
from refbot.core.errors import Exit, UsageError
from refbot.pipeline.live_runs import run_live, run_shard
from refbot.store import shard_files


@click.command()
@options.base
@options.narrow
@options.suite
@options.redact
@options.as_json
def check(base: str, as_json: bool, **flags: Any) -> int:
    """Lane A: replay the recordings, offline, and gate.

    \b
    Example:
      refbot check --base origin/main
    """
    from refbot.pipeline.base_branch import BaseBranch
    from refbot.usecases.check import check

    job = options.open_job(**flags)
    return options.show(check(job, BaseBranch.local(job, base)), as_json, base)


@click.command()
@options.base
@click.option("--case", "cases", metavar="ID", multiple=True, help="Record this case again. Can be repeated.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Record the cases with this tag again.")
@click.option("--all", "everything", is_flag=True, help="Record every case again.")
@options.dry_run
@options.spend
@options.suite
@options.as_json
def record(base: str, everything: bool, dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Ask the provider for the recordings that are missing.

    \b
    Example:
      refbot record --base origin/main
    """
    from refbot.pipeline.base_branch import BaseBranch
    from refbot.pipeline.cost_estimate import estimate
    from refbot.usecases import record

    job = options.open_job(**flags)
    if dry_run:
        costs = [estimate(job, t, record.wanted(job, t, everything=everything)[1]) for t in job.targets()]
        options.show_data({"estimates": costs}, "\n".join(map(str, costs)), as_json)
        return Exit.FINE
    against = BaseBranch.local(job, base)
    faults = [why for target in job.targets() if (why := record.record(job, against, target, everything=everything))]
    for fault in faults:
        job.console.log(fault)
    next_step = (
        "" if faults else f"Next: run `refbot check{f' --base {base}' * bool(base)}`, and commit the recordings."
    )
    options.show_data({"written": list(job.written), "errors": faults}, next_step, as_json)
    return Exit.UNJUDGED if faults else Exit.FINE


@click.command()
@click.option("--runs", metavar="N", type=click.IntRange(1, 100), default=1, help="How many runs to make.")
@options.base
@options.narrow
@click.option("--shard", metavar="I/N", help="Run one share of the cases, for `refbot merge`.")
@click.option(
    "--parts",
    type=click.Path(file_okay=False, path_type=Path),
    default="refbot-parts",
    show_default=True,
    help="Where a shard puts its file.",
)
@options.dry_run
@options.spend
@options.suite
@options.redact
@options.as_json
def run(runs: int, base: str, shard: str | None, parts: Path, dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Lane B: ask the live provider, and store each run.

    \b
    Example:
      refbot run --runs 3
    """
    from refbot.core.records.shards import Shard

    pass
    from refbot.pipeline.base_branch import BaseBranch
    from refbot.pipeline.cost_estimate import estimate

    job, share = options.open_job(**flags), Shard.parse(shard) if shard else None
    if share and (flags["cases"] or flags["tags"]):
        raise UsageError("A shard is part of a whole run, so it takes no `--case` or `--tag`.")
    if dry_run:
        chosen = [
            (t, [c for c in t.suite.active(job.only(t)) if not share or share.holds(c.id)]) for t in job.targets()
        ]
        costs = [estimate(job, target, cases, runs) for target, cases in chosen]
        options.show_data({"estimates": costs}, "\n".join(map(str, costs)), as_json)
        return Exit.FINE
    if share:
        files = [str(run_shard(job, target, share, runs, parts)) for target in job.targets()]
        options.show_data({"parts": files}, "Next: gather every shard's file, and run `refbot merge`.", as_json)
        return Exit.FINE
    return options.show(run_live(job, BaseBranch.local(job, base), runs), as_json, base)


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@options.base
@options.spend
@options.suite
@options.redact
@options.as_json
def merge(paths: tuple[Path, ...], base: str, as_json: bool, **flags: Any) -> int:
    """Join the shards' files into whole runs, and judge them.

    \b
    Example:
      refbot merge refbot-parts
    """
    pass
    pass
    from refbot.pipeline.base_branch import BaseBranch

    job = options.open_job(**flags)
    return options.show(
        run_live(job, BaseBranch.local(job, base), 0, shard_files.read(paths or [Path(shard_files.FOLDER)])),
        as_json,
        base,
    )


@click.command()
@click.option("--accept", metavar="REASON", help="Accept a loss, for this reason.")
@options.base
@options.suite
@options.as_json
def promote(accept: str | None, base: str, as_json: bool, **flags: Any) -> int:
    """Make the median of the stored runs the reference.

    \b
    Example:
      refbot promote --accept "refunds moved to another team"
    """
    from refbot.core.records.reference import Acceptance
    from refbot.pipeline.base_branch import BaseBranch
    from refbot.report import terminal
    from refbot.usecases.promote import promote

    if accept is not None and not accept.strip():
        raise UsageError('`--accept` needs a reason, as in `--accept "refunds moved to another team"`.')
    job = options.open_job(**flags)
    who = job.git.try_run("config", "user.name") if job.git else ""
    proposals = promote(job, BaseBranch.local(job, base), Acceptance(accept.strip(), who) if accept else None)
    promoted = [
        {"path": p.outcome.paths.reference, "median": p.reference.runs[p.reference.median].id, "losses": p.losses}
        for p in proposals
    ]
    options.show_data({"promoted": promoted}, terminal.promoted(proposals), as_json)
    return Exit.FINE


@click.command()
def ci() -> int:
    """The action's entry point: act on a GitHub event.

    It reads the GITHUB_* variables, and the action's inputs as INPUT_*.

    \b
    Example:
      INPUT_SUITE=evals/refbot.yml refbot ci
    """
    import os

    from refbot.bot.main import ci

    return ci(os.environ, options.console(), options.now)
