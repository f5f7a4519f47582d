"""Prints tables as aligned text."""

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
