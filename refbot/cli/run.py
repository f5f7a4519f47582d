"""The commands that run a suite."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from refbot.cli import options
from refbot.core.errors import Exit, UsageError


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
    from refbot.usecases.check import check

    workspace = options.workspace(**flags)
    return options.show(check(workspace, workspace.base_branch(base)), as_json, base)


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
    from refbot.usecases.record import estimate_recording, record

    workspace = options.workspace(**flags)
    if dry_run:
        return _show_estimates(
            estimate_recording(workspace, workspace.base_branch(base), everything=everything), as_json
        )
    result = record(workspace, workspace.base_branch(base), everything=everything)
    for error in result.errors:
        workspace.console.log(error)
    command = f"refbot check --base {base}" if base else "refbot check"
    next_step = "" if result.errors else f"Next: run `{command}`. Commit the recordings if CI should replay them."
    options.show_data({"written": list(result.written), "errors": result.errors}, next_step, as_json)
    return Exit.UNJUDGED if result.errors else Exit.FINE


def _show_estimates(estimates: Sequence[object], as_json: bool) -> int:
    options.show_data({"estimates": estimates}, "\n".join(map(str, estimates)), as_json)
    return Exit.FINE


@click.command()
@click.option("--runs", metavar="N", type=click.IntRange(1, 100), default=1, help="How many runs to make.")
@options.base
@options.narrow
@click.option("--failing", is_flag=True, help="Only the cases that failed when last asked.")
@click.option(
    "--variant",
    "variants",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="Try this file in place of the prompt, and store nothing. Can be repeated.",
)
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
def run(
    runs: int,
    base: str,
    failing: bool,
    variants: tuple[Path, ...],
    shard: str | None,
    parts: Path,
    dry_run: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Lane B: ask the live provider, and store each run.

    \b
    Examples:
      refbot run --runs 3
      refbot run --case double-charge --runs 10
      refbot run --variant short.md --variant polite.md
    """
    from refbot.cli.results import show_live_results, show_variants
    from refbot.store.shard_files import parse_shard
    from refbot.usecases.run import estimate_runs, run_live, run_one_shard, select_cases
    from refbot.usecases.try_variants import estimate_variants, load_variants, run_variants

    if variants:
        flags["suites"] = options.nearest_suite(flags["suites"])
    workspace, share = options.workspace(**flags), parse_shard(shard) if shard else None
    if share and (flags["cases"] or flags["tags"]):
        raise UsageError("A shard is part of a whole run, so it takes no `--case` or `--tag`.")
    if share and (failing or variants):
        raise UsageError("A shard is part of a whole run, so it takes no `--failing` or `--variant`.")
    base_branch = workspace.base_branch("" if share else base)
    selected = select_cases(workspace, base_branch, failing=failing)
    if variants and selected:
        loaded = load_variants(workspace, selected, variants)
        if dry_run:
            estimates = estimate_variants(workspace, loaded, runs)
            lines = [f"With {one.name}, {estimate}" for one, estimate in zip(loaded, estimates, strict=True)]
            options.show_data({"estimates": estimates}, "\n".join(lines), as_json)
            return Exit.FINE
        return show_variants(*run_variants(workspace, loaded, runs), as_json=as_json)
    if dry_run:
        return _show_estimates(estimate_runs(workspace, selected, share, runs), as_json)
    if share:
        files = list(map(str, run_one_shard(workspace, share, runs, parts)))
        options.show_data({"parts": files}, "Next: gather every shard's file, and run `refbot merge`.", as_json)
        return Exit.FINE
    return show_live_results(run_live(workspace, base_branch, selected, runs), base, failing=failing, as_json=as_json)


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
    from refbot.store import shard_files
    from refbot.usecases.run import merge_shards

    workspace = options.workspace(**flags)
    shards = shard_files.read(paths or [Path(shard_files.FOLDER)])
    return options.show(merge_shards(workspace, workspace.base_branch(base), shards), as_json, base)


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
    from refbot.references.promotion_report import build_promotion_report
    from refbot.references.proposals import promote
    from refbot.report import terminal
    from refbot.report.json import promotions_json

    if accept is not None and not accept.strip():
        raise UsageError('`--accept` needs a reason, as in `--accept "refunds moved to another team"`.')
    workspace = options.workspace(**flags)
    accepted = Acceptance(accept.strip(), workspace.checkout.user_name()) if accept else None
    proposals = promote(workspace, workspace.base_branch(base), accepted)
    reports = [build_promotion_report(proposal) for proposal in proposals]
    options.show_data(promotions_json(reports), terminal.render_promotions(reports), as_json)
    return Exit.FINE


@click.command()
@click.argument("reason", nargs=-1)
@options.base
@options.suite
@options.as_json
def accept(reason: tuple[str, ...], base: str, as_json: bool, **flags: Any) -> int:
    """Accept this change's losses, with a reason. No model is called.

    \b
    Example:
      refbot accept --base origin/main "refunds moved to another team"
    """
    from refbot.core.records.reference import Acceptance
    from refbot.report.messages import describe_accepted, describe_finding
    from refbot.usecases.check import accept

    text = " ".join(" ".join(reason).split())
    if not any(letter.isalnum() for letter in text):
        raise UsageError('`refbot accept` needs a reason, as in `refbot accept "refunds moved to another team"`.')
    workspace = options.workspace(**flags)
    result = accept(workspace, workspace.base_branch(base), Acceptance(text, workspace.checkout.user_name()))
    data = {
        "written": list(result.written),
        "accepted": list(map(describe_finding, result.losses)),
        "still_blocking": list(map(describe_finding, result.obstacles)),
    }
    options.show_data(
        data, "\n".join(describe_accepted(result.losses, result.obstacles, list(result.written))), as_json
    )
    return Exit.BLOCKED if result.obstacles else Exit.FINE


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
