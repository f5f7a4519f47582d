"""The flags that commands share, the workspace that they describe, and how results are printed."""

import os
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from refbot.cli.console import Console
from refbot.core.files import EVERY_SUITE

if TYPE_CHECKING:  # `--version` and `--help` import nothing heavy
    from refbot.report.outcome import Outcome
    from refbot.workspace import Workspace

F = TypeVar("F", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def _split_suites(_context: click.Context, _option: click.Parameter, values: Sequence[str]) -> list[str]:
    """Split each value at commas and line breaks, as the action does, unless a file has that very name."""
    parts = [part for value in values for part in ([value] if os.path.lexists(value) else re.split("[,\n]", value))]
    return [part.strip() for part in parts if part.strip()] or [EVERY_SUITE]


suite = _together(
    click.option(
        "--suite",
        "suites",
        metavar="PATH",
        multiple=True,
        default=[EVERY_SUITE],
        callback=_split_suites,
        help="Suite files or globs, with commas between them.  [default: every refbot.yml in and under this folder]",
    ),
    click.option("--target", metavar="NAME", default="", help="Only this target."),
    click.option(
        "--concurrency", metavar="N", type=click.IntRange(1, 512), help="Calls in flight at most.  [default: 8]"
    ),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
base = click.option("--base", metavar="REF", default="", help="Compare with the reference on this branch or commit.")
redact = click.option("--redact", is_flag=True, help="Keep scores; drop inputs, replies, reasons and prompts.")
dry_run = click.option("--dry-run", is_flag=True, help="Estimate the calls and their cost, and make none.")
narrow = _together(
    click.option("--case", "cases", metavar="ID", multiple=True, help="Only this case. Can be repeated."),
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag. Can be repeated."),
)
spend = _together(
    click.option("--max-calls", metavar="N", type=click.IntRange(min=1), help="Stop after this many live calls."),
    click.option("--max-cost", metavar="USD", type=click.FloatRange(0, min_open=True), help="Stop at this cost."),
)


def _start_debug_log(_context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted:
        console().debug_log.start()


# GitHub sets RUNNER_DEBUG when a job is run again with debug logging.
verbose = click.option(
    "--verbose",
    is_flag=True,
    envvar="RUNNER_DEBUG",
    expose_value=False,
    callback=_start_debug_log,
    help="Log each step, call and git command.",
)


def now() -> datetime:
    return datetime.now(UTC)


def console() -> Console:
    return click.get_current_context().find_root().ensure_object(Console)


def workspace(
    suites: Sequence[str],
    target: str = "",
    cases: Sequence[str] = (),
    tags: Sequence[str] = (),
    redact: bool = False,
    published: bool = False,
    **limits: Any,
) -> "Workspace":
    """Open the workspace that the flags describe. It is closed when the command ends."""
    from refbot.change.suites import Selection
    from refbot.report.redaction import RedactionPolicy
    from refbot.workspace import Settings, open_workspace

    settings = Settings(Selection(target, cases, tags), RedactionPolicy(redact, published), **limits)
    opened = open_workspace(Path(), suites, settings, os.environ, console(), now)
    click.get_current_context().call_on_close(opened.close)
    return opened


def nearest_suite(suites: Sequence[str]) -> Sequence[str]:
    """Return this folder's own suite in place of the default, for a command that works on only one."""
    return ["refbot.yml"] if list(suites) == [EVERY_SUITE] and os.path.lexists("refbot.yml") else suites


def show(outcome: "Outcome", as_json: bool, base: str | None) -> int:
    """Print an outcome as JSON or as text, and return its exit code."""
    from refbot.report import terminal
    from refbot.report.build import build_report
    from refbot.report.json import report_json
    from refbot.report.model import ReportContext

    report = build_report(outcome, ReportContext(base=base or ""))
    if as_json:
        console().data(report_json(report))
    else:
        console().print_result(terminal.render(report, next_steps=base is not None))
    return outcome.exit_code


def show_data(value: object, text: str, as_json: bool) -> None:
    from refbot.report.json import to_json

    if as_json:
        console().data(to_json(value))
    else:
        console().print_result(text)
