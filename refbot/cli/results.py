"""Prints the result of `refbot run`, and tables as aligned text."""

from collections.abc import Sequence

from click import style
from msgspec.structs import replace

from refbot.cli import options
from refbot.cli.console import Console
from refbot.core.errors import Exit
from refbot.core.text import escape_workflow_commands, printable
from refbot.report import tables, terminal
from refbot.report.build import build_report
from refbot.report.case_record import case_tallies
from refbot.report.case_text import render_cases
from refbot.report.json import cases_json, report_json, to_json
from refbot.report.model import ReportContext
from refbot.report.ranking import Ranking
from refbot.report.tables import Table
from refbot.usecases.run import LiveResults

_COLOURS = {"best": "green", "pass": "green", "passes": "green", "fail": "red", "fails": "red", "beyond noise": "red"}


def print_tables(tables: Sequence[Table], console: Console, *, after_text: bool = False) -> None:
    """Print the tables with a blank line between them, and one before them if they come `after_text`."""

    def clean(text: str) -> str:
        """Mask a cell before it is drawn, because a secret that is folded over two lines could not be found."""
        return escape_workflow_commands(" ".join(console.secrets.mask(text).split()))

    for index, table in enumerate(tables):
        gap = "\n" if index or after_text else ""
        console.print_result(gap + style(clean(table.title), bold=True))
        rows = [list(map(clean, row)) for row in table.rows]
        cleaned = replace(table, columns=list(map(clean, table.columns)), rows=rows)
        if rows:
            console.print_result(_aligned(cleaned))
        console.print_result("\n".join(f"  {printable(note)}" for note in table.notes))


def _aligned(table: Table) -> str:
    rows = [table.columns, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - len(cell))
        shown = style(cell, fg=_COLOURS[cell]) if cell in _COLOURS else cell
        return gap + shown if column in table.numeric else shown + gap

    return "\n".join("".join(f"  {padded(*cell)}" for cell in enumerate(row)).rstrip() for row in rows)


def show_live_results(results: LiveResults, base: str, *, failing: bool, as_json: bool) -> int:
    """Print the runs' report, cases and tables, and return the exit code."""
    console, outcome = options.console(), results.outcome
    report = build_report(outcome, ReportContext(base=base))
    if as_json:
        more: dict[str, object] = {"cases": cases_json(results.cases), "rankings": results.rankings}
        console.data(report_json(report, {name: value for name, value in more.items() if value}))
        return outcome.exit_code
    texts = [render_cases(results.cases)] if results.cases else []
    # With chosen cases, the figures say little. The report is then printed only to explain the exit code.
    if outcome.exit_code != Exit.FINE or not (results.cases or failing):
        texts.append(terminal.render(report))
    console.print_result("\n\n".join(texts))
    drawn = [tables.failing_table(target, case_tallies(runs)) for target, runs in results.runs] if failing else []
    drawn += [table for ranking in results.rankings for table in tables.ranking_tables(ranking)]
    print_tables(drawn, console, after_text=bool(texts))
    return outcome.exit_code


def show_variants(ranking: Ranking, errors: list[str], *, as_json: bool) -> int:
    """Print the variants' ranking, and return the exit code. No variant blocks anything."""
    console, exit_code = options.console(), Exit.UNJUDGED if errors else Exit.FINE
    if as_json:
        console.data(to_json({"exit_code": exit_code, "errors": errors, "rankings": [ranking]}))
        return exit_code
    print_tables(tables.ranking_tables(ranking), console)
    for error in errors:
        console.log(error)
    return exit_code
