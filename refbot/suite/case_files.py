"""Reads the records in CSV, TSV, Excel, JSON and YAML files of cases."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from refbot.core.errors import UsageError
from refbot.core.files import MAX_CELLS, MAX_FILE_BYTES
from refbot.core.text import normalize_name
from refbot.core.wording import code_span, format_names
from refbot.suite.documents import Document, is_json_lines, parse_json
from refbot.suite.folder import Folder

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # rows
FAR_BELOW = 10  # empty rows
MAX_CASES = 200_000
MAX_ROWS = MAX_CASES + 1000  # leaves room for titles and repeated headers
_LINE = re.compile(r".*\n|.+")
_UNIT = re.compile(r"\([^()]{1,20}\)|\[[^\[\]\"',{]{1,20}\]|[%$€£]|USD|EUR|GBP|kg|km|cm|mm|ms|°[CF]")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_FIGURE = re.compile(r"[-+$€£(]*[\d.,\s]+[%$€£)]*")

Warn = Callable[[str], None]
Line = tuple[int, list[str]]
Row = tuple[str, dict[str, str]]  # a row's file and line, and its cells by column
Record = tuple[str, Any]  # a case's file and line, and its raw data


def _ignore(_message: str) -> None:
    pass


def too_many_cases(place: str) -> UsageError:
    return UsageError(f"{place}: a suite holds {MAX_CASES:,} cases at most. Split it.")


def _check_cells(name: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise UsageError(f"{name}: a table holds {MAX_CELLS:,} cells at most. Delete empty rows and columns.")


def read_text(name: str, text: str, known: frozenset[str], warn: Warn = _ignore) -> Iterator[Row]:
    """Return the rows of a CSV or TSV file, working out its separator and header row.

    `known` holds the normalized column names that the suite reads. The row with the most of them is the header.
    """
    csv.field_size_limit(MAX_FILE_BYTES)
    _check_cells(name, max(map(text.count, SEPARATORS + "\n")))

    def fitness(separator: str) -> tuple[int, int]:
        lines = islice(_lines(name, text, separator, strict=False), HEADER_WITHIN)
        return max((_header_score(cells, known) for _, cells in lines), default=(0, 0))

    separators = "\t" + SEPARATORS if name.lower().endswith(".tsv") else SEPARATORS
    return _records(name, _lines(name, text, max(separators, key=fitness), strict=True), known, warn)


def _lines(name: str, text: str, separator: str, strict: bool) -> Iterator[Line]:
    """Return the line number and cells of each non-empty row. Unless `strict`, read only the start of the text."""
    # Google Sheets quotes nothing in a TSV, so a stray quote there is text.
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
        pieces = (
            match[0] for match in _LINE.finditer(text)
        )  # `io.StringIO` would copy the text at four times its size
        reader = csv.reader(pieces, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)
        lines, start = [], 1
        try:
            for cells in islice(reader, None if strict else 10 * HEADER_WITHIN):
                stripped = list(map(str.strip, cells))
                if any(stripped):
                    lines.append((start, stripped))
                if len(lines) > MAX_ROWS:
                    raise too_many_cases(f"{name}:{start}")
                start = reader.line_num + 1
        except csv.Error:
            if separator != "\t":
                break
        else:
            return iter(lines)
    raise UsageError(
        f"{name}:{start}: a quoted cell does not end where it should. "
        'Close its quote right before the separator, and double any quote inside it ("").'
    )


def read_workbook(name: str, content: bytes, sheet: str, known: frozenset[str], warn: Warn = _ignore) -> Iterator[Row]:
    """Return the rows of one sheet of an .xlsx file. If `sheet` is empty, use the one with the most `known` columns."""
    from refbot.suite.workbooks import read_sheets

    sheets = read_sheets(name, content, sheet)
    fitness = {
        title: max((_header_score(cells, known)[0] for _, cells in lines[:HEADER_WITHIN]), default=-1)
        for title, lines in sheets.items()
    }
    best = [title for title in sheets if fitness[title] == max(fitness.values())]
    if len(best) > 1:
        example = code_span(f"{name.rpartition('/')[2]}#{best[0]}")
        raise UsageError(
            f"{name}: the sheets {format_names(best)} could each hold the cases. Name one, as in {example}."
        )
    return _records(name, sheets[best[0]], known, warn)


def _header_score(cells: Sequence[str], known: frozenset[str]) -> tuple[int, int]:
    """Return a sort key for how much a row looks like the header: its known names or, if it has none, its width."""
    names = len({normalize_name(cell[:200]) for cell in cells} & known)
    return names, 0 if names else sum(map(bool, cells))


def _column(header: str) -> str:
    """Return the variable name for a header cell. `Expected answer` becomes `expected_answer`, and `orderId` stays."""
    return header if header[:1].islower() and header.isidentifier() else normalize_name(header)


def _records(name: str, lines: Iterable[Line], known: frozenset[str], warn: Warn) -> Iterator[Row]:
    """Find the header row, and yield each row below it with its cells by column."""
    rows = list(lines)
    if not rows:
        return
    top = max(range(min(len(rows), HEADER_WITHIN)), key=lambda index: _header_score(rows[index][1], known))
    line, header = rows[top]
    case_width = max(3, sum(map(bool, header)))
    for number, cells in rows[:top]:
        if sum(map(bool, cells)) >= case_width:
            raise UsageError(f"{name}:{number}: this row looks like a case, but the header is on line {line}. Move it.")
    columns = [_column(cell) for cell in header]
    normalized = [normalize_name(column) for column in columns if column]
    if repeated := sorted({column for column in normalized if normalized.count(column) > 1}):
        raise UsageError(f"{name}:{line}: the header repeats the column {format_names(repeated)}. Rename one.")
    body = rows[top + 1 :]
    if len(body) > 1 and all(_UNIT.fullmatch(cell) for cell in body[0][1] if cell):
        warn(f"{name}:{body.pop(0)[0]}: this row holds only units, so it is no case.")
    while body and body[-1][0] > line + len(body) + FAR_BELOW and not any(body[-1][1][: len(columns)]):
        warn(f"{name}:{body.pop()[0]}: this row lies far outside the table, so it is no case.")
    if len(body) > 2 and _is_total(body[-1][1]):
        warn(f"{name}:{body.pop()[0]}: this row holds totals, so it is no case.")
    for line, cells in body:
        if cells == header:  # the header repeats where several exports were pasted together
            continue
        record = dict(zip(columns, cells, strict=False))
        if (len(cells) > len(columns) or "" in record) and (cell := _stray_cell(columns, cells)):
            raise UsageError(
                f"{name}:{line}: the cell {code_span(cell, 40)} is in a column that has no name. "
                "Quote text that holds the separator, or name the column."
            )
        record.pop("", None)
        yield f"{name}:{line}", record


def _is_total(cells: Sequence[str]) -> bool:
    """Return True for a row that has only a word such as Total, and figures."""
    label, *figures = filter(None, cells)
    return bool(_TOTAL.fullmatch(label)) and all(map(_FIGURE.fullmatch, figures))


def _stray_cell(columns: Sequence[str], cells: Sequence[str]) -> str:
    """Return the first text in a column with no name. A first column with no name is a data frame's index."""
    stray = (cell for index, cell in enumerate(cells) if index >= len(columns) or (index and not columns[index]))
    return next(filter(None, stray), "")


def read_records(folder: Folder, pattern: str, known: frozenset[str], warn: Warn = _ignore) -> Iterator[Record]:
    """Yield the records in the files that match `pattern`. `cases.xlsx#Sheet` picks one sheet.

    `known` holds the normalized names of the columns that the suite reads, by which a table's header is found.
    """
    name, _, sheet = pattern.partition("#") if ".xlsx#" in pattern.lower() else (pattern, "", "")
    for file in folder.matching(name) if "*" in name else [name]:
        path, kind = folder.locate(file), file.rpartition(".")[2].lower()
        if kind == "xlsx":
            yield from read_workbook(path, folder.bytes(file), sheet, known, warn)
        elif kind in ("csv", "tsv", "txt"):
            yield from read_text(path, folder.table(file), known, warn)
        elif kind in ("jsonl", "ndjson") or (kind == "json" and is_json_lines(folder.text(file))):
            for number, line in enumerate(folder.text(file).split("\n"), 1):
                if line.strip():
                    yield f"{path}:{number}", parse_json(path, line, number).data
        elif kind in ("json", "yml", "yaml"):
            yield from _listed(folder.document(file))
        else:
            raise UsageError(
                f"{folder.named_at}: {code_span(file)} is not a .csv, .tsv, .xlsx, .json, .jsonl or .yml file."
            )


def _listed(document: Document) -> Iterator[Record]:
    """Yield the records of a JSON or YAML file, which holds a list or a mapping with exactly one list in it."""
    data, at = document.data, []
    if isinstance(data, dict):
        list_keys = [key for key, value in data.items() if isinstance(value, list)]
        if len(list_keys) == 1:
            data, at = data[list_keys[0]], list_keys
    if not isinstance(data, list):
        raise UsageError(f"{document.name}: the file must hold a list of cases.")
    for index, record in enumerate(data):
        yield document.where(*at, index) if document.lines else f"{document.name}, case {index + 1}", record
