"""The command that checks a judge against people's verdicts."""

from pathlib import Path
from typing import Any

import click

from refbot.cli import options
from refbot.core.errors import Exit


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--write", is_flag=True, help="Write FILE from the recordings, for people to fill in.")
@click.option("--rows", metavar="N", type=click.IntRange(min=1), help="How many rows to write.  [default: 50]")
@options.spend
@options.suite
@options.as_json
def calibrate(file: Path | None, write: bool, rows: int | None, as_json: bool, **flags: Any) -> int:
    """Measure how well each judge agrees with people.

    FILE is a table with the columns `case`, `reply` and `verdict`. By default it is the suite's `calibration`.
    It exits 0 whatever it finds, and 2 if it could not finish.

    \b
    Examples:
      refbot calibrate verdicts.csv --write
      refbot calibrate verdicts.csv
    """
    from refbot.cli.tables import print_tables
    from refbot.report.calibration import calibration_json, calibration_tables
    from refbot.usecases.calibrate import calibrate, write_blank_verdicts
    from refbot.wording import pluralize

    if rows and not write:
        raise click.UsageError("`--rows` says how many rows to write. Add `--write`, or leave it out.")
    flags["suites"] = options.nearest_suite(flags["suites"])
    workspace = options.workspace(**flags)
    if write:
        file, written = write_blank_verdicts(workspace, file, rows or 50)
        text = f"Wrote {pluralize(written, 'row')} to {file}. Put `pass` or `fail` in the column `verdict`."
        options.show_data({"file": file.as_posix(), "rows": written}, text, as_json)
        return Exit.FINE
    results = calibrate(workspace, file)
    if as_json:
        options.show_data(calibration_json(results), "", as_json)
    else:
        print_tables(calibration_tables(results), options.console())
    return Exit.UNJUDGED if any(result.call_error for result in results) else Exit.FINE
