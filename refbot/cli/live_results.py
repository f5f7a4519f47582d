"""Prints the result of `refbot run`."""

from refbot.cli import options
from refbot.cli.tables import print_tables
from refbot.core.case_details import case_tallies
from refbot.core.errors import Exit
from refbot.core.ranking import Ranking
from refbot.report import tables, terminal
from refbot.report.build import build_report
from refbot.report.case_text import render_cases
from refbot.report.json import cases_json, report_json, to_json
from refbot.report.model import ReportContext
from refbot.usecases.run import LiveResults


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
