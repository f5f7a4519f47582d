"""The commands that look at references and runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from refbot.cli import options
from refbot.core.errors import Exit

if TYPE_CHECKING:
    from refbot.workspace import Workspace


def _save(file: Path, page: str) -> None:
    from refbot.git.checkout import keep_out_of_git
    from refbot.git.working_tree import write_masked

    write_masked(file.absolute(), page, options.console().secrets)
    keep_out_of_git(file.absolute(), os.environ)
    options.console().log(f"Wrote {file}.")


_default_branch = click.option(
    "--base", metavar="REF", default="", help="Read the references from this branch, not from the default branch."
)


def _open_suites(suites: Sequence[str], **flags: Any) -> tuple["Workspace", bool]:
    """Open the suites that `--suite` names, or else every suite in this folder. Also say whether it is every one."""
    from refbot.change.suites import find_suite_files

    all_suites = click.get_current_context().get_parameter_source("suites") is ParameterSource.DEFAULT
    return options.workspace(find_suite_files(Path(), os.environ) if all_suites else suites, **flags), all_suites


@click.command()
@_default_branch
@options.redact
@options.suite
@options.as_json
def status(base: str, as_json: bool, **flags: Any) -> None:
    """Show how each target is doing, and what to do next.

    Without --suite, it covers every suite in and under this folder.

    \b
    Example:
      git fetch && refbot status
    """
    from refbot.references.local_status import read_status
    from refbot.references.page import words

    workspace, all_suites = _open_suites(**flags)
    overview = read_status(workspace, base, all_suites=all_suites)
    options.show_data(overview, words.text(overview), as_json)


@click.command()
@click.argument("case", metavar="ID")
@options.base
@options.suite
@options.redact
@options.as_json
def show(case: str, base: str, as_json: bool, **flags: Any) -> int:
    """Show one case in full: what was sent, the reply and every check. No model is called.

    \b
    Example:
      refbot show double-charge
    """
    from refbot.report.case_text import render_cases
    from refbot.report.json import cases_json
    from refbot.usecases.show import show_case

    workspace = options.workspace(cases=[case], **flags)
    details = show_case(workspace, workspace.base_branch(base), case)
    options.show_data({"cases": cases_json(details)}, render_cases(details), as_json)
    return Exit.FINE if all(detail.tally.runs or detail.suspended for detail in details) else Exit.UNJUDGED


def _show_case_history(case: str, as_json: bool, **flags: Any) -> None:
    from refbot.cli.results import print_tables
    from refbot.references.past_promotions import list_case_changes
    from refbot.report.tables import case_history_table

    found = list_case_changes(options.workspace(cases=[case], **flags), case)
    if as_json:
        targets = [{"slot": slot, "changes": changes} for slot, changes in found]
        options.show_data({"case": case, "targets": targets}, "", as_json)
    else:
        print_tables([case_history_table(slot, case, changes) for slot, changes in found], options.console())


@click.command()
@click.option("--case", metavar="ID", help="Only the promotions at which this case changed.")
@options.suite
@options.as_json
def history(case: str | None, as_json: bool, **flags: Any) -> None:
    """List every promotion, from git.

    \b
    Example:
      refbot history --target main
    """
    from refbot.references.local_status import list_promotions
    from refbot.references.page import words
    from refbot.report import formatting

    if case is not None:
        _show_case_history(case, as_json, **flags)
        return
    found = list_promotions(options.workspace(**flags))
    text = "\n\n".join(words.history(formatting.title(slot), promotions) for slot, promotions in found)
    options.show_data({"targets": [{"slot": slot, "promotions": listed} for slot, listed in found]}, text, as_json)


@click.command()
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@options.suite
@options.redact
@options.as_json
def compare(old: str, new: str, as_json: bool, **flags: Any) -> int:
    """Judge B against A, from what is stored.

    Each is a run id, a file, a target (its reference, or else its latest run), `reference`, `latest`,
    or a commit (the reference there). With several targets, add `:TARGET` to the last three.

    \b
    Examples:
      refbot compare reference latest
      refbot compare HEAD~20:main reference:cheap
    """
    from refbot.usecases.compare import compare_stored

    return options.show(compare_stored(options.workspace(**flags), old, new), as_json, None)


@click.command()
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), default="refbot-report.html", show_default=True
)
@options.base
@options.redact
@options.suite
@options.as_json
def report(output: Path, base: str, as_json: bool, **flags: Any) -> None:
    """Write one HTML file in which to search, read and print every case.

    \b
    Example:
      refbot report --redact -o audit.html
    """
    from refbot.report.build import build_full_report
    from refbot.report.html.report import report_page
    from refbot.usecases.check import report

    workspace = options.workspace(published=True, whole_replies=True, **flags)
    outcome = report(workspace, workspace.base_branch(base))
    _save(output, report_page(build_full_report(outcome), options.console().secrets))
    if as_json:
        options.show(outcome, as_json, base)


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    default="refbot-dashboard.html",
    show_default=True,
)
@click.option("--serve", is_flag=True, help="Serve it, read-only and on loopback, and write no file.")
@click.option("--port", type=click.IntRange(0, 65535), default=8642, show_default=True)
@_default_branch
@options.redact
@options.suite
@options.as_json
def dashboard(output: Path, serve: bool, port: int, base: str, as_json: bool, **flags: Any) -> None:
    """The References page, as HTML.

    Without --suite, it covers every suite in and under this folder.

    \b
    Example:
      refbot dashboard --serve
    """
    from refbot.references.local_status import read_current_status, read_status
    from refbot.references.page import dashboard
    from refbot.references.page.dashboard import dashboard_page

    workspace, all_suites = _open_suites(published=True, **flags)
    overview = read_status(workspace, base, all_suites=all_suites)
    if serve:
        dashboard.serve(lambda: read_current_status(workspace, base, all_suites=all_suites), port, workspace.console)
    else:
        _save(output, dashboard_page(overview))
        options.show_data(overview, "", as_json)
