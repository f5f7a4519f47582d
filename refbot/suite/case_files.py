"""Reads the records in CSV, Excel, JSON and YAML files of cases."""

from collections.abc import Iterator
from typing import Any

from refbot.core.errors import UsageError
from refbot.suite import tables
from refbot.suite.documents import Document, is_json_lines, parse_json
from refbot.suite.folder import Folder
from refbot.wording import code_span

Record = tuple[str, Any]  # a case's file and line, and its raw data


def read_records(folder: Folder, pattern: str, known: frozenset[str]) -> Iterator[Record]:
    """Yield the records in the files that match `pattern`. `cases.xlsx#Sheet` picks one sheet.

    `known` holds the normalized names of the columns that the suite reads, by which a table's header is found.
    """
    name, _, sheet = pattern.partition("#") if ".xlsx#" in pattern.lower() else (pattern, "", "")
    for file in folder.matching(name) if "*" in name else [name]:
        path, kind = folder.locate(file), file.rpartition(".")[2].lower()
        if kind == "xlsx":
            yield from tables.read_workbook(path, folder.bytes(file), sheet, known)
        elif kind in ("csv", "tsv", "txt"):
            yield from tables.read_text(path, folder.text(file), known)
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
