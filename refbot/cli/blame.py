"""The command that finds the line that broke a case."""

from typing import Any

import click

from refbot.cli import options
from refbot.core.errors import Exit


@click.command()
@click.option("--base", metavar="REF", required=True, help="The branch or commit that has the prompt before your edit.")
@click.option("--patch", "only_patch", is_flag=True, help="Print only the patch, for `git apply`.")
@options.spend
@options.suite
@options.redact
@options.as_json
def blame(base: str, only_patch: bool, as_json: bool, **flags: Any) -> int:
    """Find which lines of your edit fixed and broke which cases.

    It exits 0 whatever it finds, and 2 if it could not finish.

    \b
    Examples:
      refbot blame --base origin/main
      refbot blame --base origin/main --patch | git apply
    """
    from refbot.report import terminal
    from refbot.report.build import build_report
    from refbot.report.json import blame_json
    from refbot.report.model import ReportContext
    from refbot.usecases.blame import blame

    workspace = options.workspace(**flags)
    outcome = blame(workspace, workspace.base_branch(base))
    report = build_report(outcome, ReportContext(base=base))
    data = blame_json(report)
    if only_patch and not as_json:
        if data["patch"]:
            options.console().data(str(data["patch"]).removesuffix("\n"))
        else:
            workspace.console.log("No patch was found that does better.")
    else:
        options.show_data(data, terminal.render_blame(report), as_json)
    unfinished = (t.decision.verdict == "unjudged" or (t.blame and t.blame.stopped) for t in outcome.targets)
    return Exit.UNJUDGED if any(unfinished) else Exit.FINE
