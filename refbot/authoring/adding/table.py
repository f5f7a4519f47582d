"""Adds a row or a tag to the text of a CSV or TSV file, and leaves the rest as it is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from msgspec import Struct

from refbot.authoring.adding.new_case import LINE_END, by_name, insert_lines
from refbot.core.text import normalize_name
from refbot.suite.case_files import HEADER_WITHIN, SEPARATORS

_QUOTED = r' *"[^"]*(?:""[^"]*)*"'
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?")


class _Row(Struct, frozen=True):
    start: int
    end: int  # before the line end
    cells: list[str]  # as they are written, with their quotes

    @property
    def values(self) -> list[str]:
        return [_unquoted(cell) for cell in self.cells]


class _Table(Struct, frozen=True):
    text: str
    separator: str
    can_quote: bool  # False in a TSV whose quotes are all text, as Google Sheets writes it.
    rows: list[_Row]
    header: _Row

    @property
    def columns(self) -> list[str]:
        return [normalize_name(name) for name in self.header.values]

    def cell(self, value: str, like: _Row) -> str:
        """Return the value as a cell, in quotes if it needs them or if the row `like` quotes all of its cells."""
        # A spreadsheet reads a cell that starts with a space as text, and refbot trims the space off.
        is_formula = value.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(value)
        if is_formula:
            value = " " + value
        if self.separator == "\t":
            needs_quotes = value.startswith('"') or "\t" in value or "\n" in value
        else:
            needs_quotes = is_formula or any(mark in value for mark in (self.separator, '"', "\n"))
        quotes_all = all(re.fullmatch(_QUOTED, cell) for cell in like.cells)
        if self.can_quote and (needs_quotes or quotes_all):
            return '"' + value.replace('"', '""') + '"'
        return value

    def with_cells(self, rows: Sequence[_Row], cells: Sequence[str]) -> str:
        """Return the file's text with each of these rows replaced by `cells`."""
        text = self.text
        for row in reversed(rows):
            text = text[: row.start] + self.separator.join(cells) + text[row.end :]
        return text


def append_rows(name: str, text: str, records: Sequence[Mapping[str, str]], known: frozenset[str]) -> str:
    """Return the text with new last rows. `known` holds the normalized names by which the header is recognized."""
    names = list({normalize_name(key): key for record in records for key in record}.values())
    if not text.strip():
        separator = "\t" if name.lower().endswith(".tsv") else ","
        text = insert_lines(text, len(text), [separator.join(names)])
    table = _with_columns(name, text, names, known)
    last, columns = table.rows[-1], table.columns
    rows = [
        table.separator.join(table.cell(values.get(column, ""), last) for column in columns)
        for values in map(by_name, records)
    ]
    return insert_lines(table.text, last.end, rows)


def tag_row(name: str, text: str, line: int, tags: Sequence[str], known: frozenset[str]) -> str:
    """Return the text with `tags` added to the row that starts on `line`."""
    table = _with_columns(name, text, ["tags"], known)
    line_starts = [0, *(found.end() for found in LINE_END.finditer(table.text))]
    row = next(row for row in table.rows if row.start == line_starts[line - 1])
    index = table.columns.index("tags")
    cells = row.cells + [""] * (index + 1 - len(row.cells))
    old = _unquoted(cells[index])
    new = ", ".join(filter(None, [old.strip("[]"), *tags]))
    cells[index] = table.cell(f"[{new}]" if old.startswith("[") else new, row)
    return table.with_cells([row], cells)


def _with_columns(name: str, text: str, needed: Sequence[str], known: frozenset[str]) -> _Table:
    """Return the table with the columns that it lacks named in its header. The other rows stay as they are."""
    table = _read(name, text, known)
    lacking = [table.cell(key, table.header) for key in needed if normalize_name(key) not in table.columns]
    if not lacking:
        return table
    named = max((index + 1 for index, column in enumerate(table.columns) if column), default=len(table.columns))
    cells = [*table.header.cells[:named], *lacking, *table.header.cells[named + len(lacking) :]]
    headers = [row for row in table.rows if row.values == table.header.values]  # pasted exports repeat it
    return _read(name, table.with_cells(headers, cells), known)


def _read(name: str, text: str, known: frozenset[str]) -> _Table:
    def known_names(row: _Row) -> int:
        return len(known.intersection(normalize_name(value[:200]) for value in row.values))

    def fitness(separator: str) -> int:
        return max(map(known_names, islice(_rows(text, separator, can_quote=True), HEADER_WITHIN)), default=0)

    separator = max("\t" + SEPARATORS if name.lower().endswith(".tsv") else SEPARATORS, key=fitness)
    rows = list(_rows(text, separator, can_quote=True))
    opened = (cell for row in rows for cell in row.cells if cell.lstrip(" ").startswith('"'))
    can_quote = separator != "\t" or all(re.fullmatch(_QUOTED, cell) for cell in opened)
    if not can_quote:
        rows = list(_rows(text, separator, can_quote=False))
    return _Table(text, separator, can_quote, rows, max(rows[:HEADER_WITHIN], key=known_names))


def _rows(text: str, separator: str, *, can_quote: bool) -> Iterator[_Row]:
    """Yield the rows that are not empty, each with its place in the text."""
    mark = re.escape(separator)
    quoted = f"{_QUOTED}|" if can_quote else ""
    start = 0
    cells: list[str] = []
    for found in re.finditer(rf"({quoted}[^{mark}\r\n]*)({mark}|\r\n|\n|\r|\Z)", text):
        cells.append(found[1])
        if found[2] != separator:
            if any(map(_unquoted, cells)):
                yield _Row(start, found.end(1), cells)
            start, cells = found.end(), []


def _unquoted(cell: str) -> str:
    if re.fullmatch(_QUOTED, cell):
        return cell.strip()[1:-1].replace('""', '"').strip()
    return cell.strip()
