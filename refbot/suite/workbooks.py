"""Reads the sheets of an .xlsx file as a person sees them."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from refbot.core.errors import UsageError
from refbot.core.files import MAX_CELLS, MAX_FILE_BYTES
from refbot.core.text import as_text, normalize_name
from refbot.core.wording import code_span, format_names

MAX_CHARACTERS = 2 * MAX_FILE_BYTES  # Cells can share one text, so this can be far more than the file holds.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_PIECE = re.compile(
    r'"(?P<text>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].|(?P<mark>.)'
)

Line = tuple[int, list[str]]


def read_sheets(name: str, content: bytes, wanted: str) -> dict[str, list[Line]]:
    """Return the number and cells of each row that is not empty, for the `wanted` sheet or else for all."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > 2 * MAX_FILE_BYTES:
            raise UsageError(f"{name}: the workbook unpacks to over {2 * MAX_FILE_BYTES // 10**6} MB. Split it.")
        with warnings.catch_warnings(action="ignore"):  # They are about the parts that openpyxl would not save again.
            book: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            chosen = [
                one for one in book.worksheets if not wanted or normalize_name(one.title) == normalize_name(wanted)
            ]
            sheets = {one.title: list(_lines(name, one, archive.read(one._worksheet_path))) for one in chosen}
    except UsageError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise UsageError(f"{name}: this is not a readable workbook ({error}). Save it as .xlsx or CSV.") from None
    if not sheets:
        raise UsageError(f"{name}: there is no sheet {code_span(wanted)}. It has {format_names(book.sheetnames)}.")
    return sheets


def _lines(name: str, sheet: Any, xml: bytes) -> Iterator[Line]:
    """Yield the rows. A cell that is merged down a column gives its text to each row that it covers."""
    if formula := _UNCALCULATED.search(xml):
        place = f"{name}, cell {formula[1].decode()}"
        raise UsageError(f"{place}: this formula has no value yet. Open the file in a spreadsheet, and save it.")
    starts: dict[int, dict[int, int]] = {}  # The last row of each merged cell, by its first row and its column.
    for column, first, _, last in (range_boundaries(found.decode()) for found in _MERGED.findall(xml)):
        starts.setdefault(first or 0, {})[(column or 1) - 1] = last or 0
    merged: dict[int, tuple[int, str]] = {}
    sheet.reset_dimensions()  # Otherwise every row is as wide as the widest.
    size = characters = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = ["" if cell.value is None else _as_shown(cell.value, cell.number_format) for cell in row]
        merged |= {at: (last, cells[at]) for at, last in starts.get(number, {}).items() if at < len(cells)}
        if any(cells):
            merged = {at: one for at, one in merged.items() if one[0] >= number}
            cells += [""] * (max(merged, default=0) + 1 - len(cells))
            yield number, [merged[at][1] if at in merged else cell for at, cell in enumerate(cells)]
        size += max(1, len(cells))
        characters += sum(map(len, cells)) + sum(len(text) for _, text in merged.values() if cells)
        if size > MAX_CELLS or characters > MAX_CHARACTERS:
            raise UsageError(
                f"{name}:{number}: a sheet holds {MAX_CELLS:,} cells and {MAX_CHARACTERS:,} characters at most. "
                "Split it."
            )


def _as_shown(value: object, number_format: str) -> str:
    """Return a cell's text. A date is written as 2026-01-05, because its look depends on the reader's country."""
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return format_number(Decimal(f"{value:.15g}"), number_format) or f"{value:.15g}"  # Excel keeps 15 digits.
    if isinstance(value, str):  # Excel writes a carriage return like this.
        return value.replace("_x000D_", "").strip()
    return str(value) if isinstance(value, date | time | timedelta) else as_text(value)


def format_number(number: Decimal, number_format: str) -> str:
    """Return a number in one of Excel's formats, or "" if the format has no digits, an exponent or a fraction."""
    sections = re.split(r';(?=(?:[^"]*"[^"]*")*[^"]*$)', number_format[:255])
    has_own_sign = number < 0 and len(sections) > 1
    pieces = list(_PIECE.finditer(sections[has_own_sign]))
    marks = [piece["mark"] or " " for piece in pieces]
    digits = [at for at, mark in enumerate(marks) if mark in "0#?"]
    if not digits or not number.is_finite() or not set(marks).isdisjoint("Ee/"):
        return ""
    texts = ["".join(filter(None, piece.groups())) for piece in pieces]
    start = digits[0] - (marks[digits[0] - 1] == "." and digits[0] > 0)
    whole, _, fraction = "".join(marks[start : digits[-1] + 1]).partition(".")
    after = "".join(texts[digits[-1] + 1 :])
    thousands = len(after) - len(after.lstrip(","))  # Each comma after the digits divides by 1,000.
    scaled = abs(number).scaleb(2 * marks.count("%") - 3 * thousands)
    rounded = scaled.quantize(Decimal(1).scaleb(-len(fraction)), ROUND_HALF_UP, Context(prec=1200))
    left, _, right = f"{rounded:f}".partition(".")
    left, right = left.lstrip("0").zfill(whole.count("0")), right.rstrip("0").ljust(fraction.count("0"), "0")
    if "," in whole:
        left = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", left)
    else:  # Text may stand between the digits, as in 000-0000.
        unplaced, placed = list(left), ""
        for at in range(start + len(whole) - 1, start, -1):
            placed = ((unplaced.pop() if unplaced else "") if at in digits else texts[at]) + placed
        left = "".join(unplaced) + placed
    sign = "-" if number < 0 and rounded and not has_own_sign else ""
    return f"{sign}{''.join(texts[:start])}{left}{'.' if right else ''}{right}{after[thousands:]}".strip()
