"""Draws a table: with Rich on a terminal, and as aligned text anywhere else."""

import sys
from collections.abc import Sequence

from click import style
from msgspec.structs import replace

from refbot.cli.console import Console
from refbot.core.text import escape_workflow_commands, printable
from refbot.report.tables import Table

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
        if rows and sys.stdout.isatty():
            _draw_with_rich(cleaned)
        elif rows:
            console.print_result(_aligned(cleaned))
        console.print_result("\n".join(f"  {printable(note)}" for note in table.notes))


def _aligned(table: Table) -> str:
    rows = [table.columns, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column in table.numeric else cell.ljust(widths[column])

    return "\n".join("".join(f"  {padded(*cell)}" for cell in enumerate(row)).rstrip() for row in rows)


def _draw_with_rich(table: Table) -> None:
    import rich.box
    import rich.console
    import rich.table
    from rich.text import Text  # Rich reads a plain string as markup, and never a `Text`.

    drawn = rich.table.Table(box=rich.box.ROUNDED, border_style="dim")
    for index, name in enumerate(table.columns):
        drawn.add_column(Text(name), justify="right" if index in table.numeric else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in row))
    rich.console.Console(markup=False, emoji=False, highlight=False).print(drawn)
