"""Reads cases from any of their formats."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from refbot.core.errors import UsageError
from refbot.core.fields import as_typed
from refbot.core.text import as_text, digest, normalize_name
from refbot.suite import tables
from refbot.suite.documents import Document, parse_json, parse_yaml
from refbot.suite.folder import Folder
from refbot.suite.model import Case
from refbot.suite.problems import Problems
from refbot.suite.prompts import read_messages
from refbot.suite.rules import RuleReader
from refbot.wording import code_span, format_names

RESERVED = frozenset({"id", "tags", "suspended", "history", "checks"})
MAX_CASES = 200_000
_NOT_SUSPENDED = ("", "false", "no", "n", "0", "null", "-")

Record = tuple[str, Any]  # its place, and what stands there


@dataclass(frozen=True)
class CaseReader:
    folder: Folder
    problems: Problems
    rules: RuleReader
    inputs: frozenset[str]  # the folded names that the prompt reads; empty if a program reads them
    used: frozenset[str]  # those, and the ones that checks read
    opaque: bool  # code, or a judge's own prompt, may read any variable

    def read(self, document: Document, items: Sequence[Any]) -> dict[str, Case]:
        cases: dict[str, Case] = {}
        for index, item in enumerate(items):
            where = self.folder.named_at = document.where("cases", index)
            with self.problems.noted():
                for place, record in self._records(item) if isinstance(item, str) else [(where, item)]:
                    self._add(cases, place, record)
                    if len(cases) > MAX_CASES:
                        raise UsageError(f"{place}: a suite holds {MAX_CASES:,} cases at most. Split it.")
        return cases

    def _add(self, cases: dict[str, Case], place: str, record: Any) -> None:
        try:
            case = self._case(place, record)
        except UsageError as error:
            self.problems.add(str(error))
            return
        if (first := cases.setdefault(case.id, case)) is not case:
            named = any(normalize_name(key) == "id" and value for key, value in record.items())
            cause = (
                f"duplicate case id {code_span(case.id)}" if named else "duplicate case, with the same inputs and no id"
            )
            self.problems.add(f"{place}: {cause}, first seen at {first.place}. Give each case its own `id`.")

    def _records(self, pattern: str) -> Iterator[Record]:
        name, _, sheet = pattern.partition("#") if ".xlsx#" in pattern.lower() else (pattern, "", "")
        for file in self.folder.matching(name) if "*" in name else [name]:
            path, kind, known = (self.folder.locate(file), file.rpartition(".")[2].lower(), self.used | RESERVED)
            if kind == "xlsx":
                yield from tables.read_workbook(path, self.folder.bytes(file), sheet, known)
            elif kind in ("csv", "tsv", "txt"):
                yield from tables.read_text(path, self.folder.text(file), known)
            elif kind in ("jsonl", "ndjson"):
                for number, line in enumerate(self.folder.text(file).split("\n"), 1):
                    if line.strip():
                        yield f"{path}:{number}", parse_json(path, line, number).data
            elif kind in ("json", "yml", "yaml"):
                yield from _listed(self.folder.document(file))
            else:
                raise UsageError(
                    f"{self.folder.named_at}: {code_span(file)} is no .csv, .tsv, .xlsx, .json, .jsonl or .yml file."
                )

    def _case(self, place: str, record: Any) -> Case:
        if not isinstance(record, dict):
            raise UsageError(
                f"{place}: a case is a set of `name: value` pairs, and this is {code_span(as_text(record), 40)}."
            )
        special, variables, texts = {}, {}, {}
        for key, raw in record.items():
            name, value = normalize_name(key), raw if type(raw) is str else as_typed(raw)
            if name in RESERVED and (name != "history" or name not in self.used):
                special[name] = raw
            if name not in RESERVED or name in self.used:
                variables[key] = value
                # An empty cell is left out of the hash, so a new column edits only the cases that fill it.
                if value != "":
                    texts[name] = value if isinstance(value, str | list | dict) else as_text(value)
        history = read_messages(_nested(place, special["history"])) if special.get("history") else []
        inputs = {
            name: text for name, text in texts.items() if name in self.inputs or not (self.inputs or name in self.used)
        }
        suspended = _text(special.get("suspended"))
        if suspended.lower() in _NOT_SUSPENDED:
            suspended = ""
        if not (inputs or history or suspended) and self.inputs and self.inputs <= set(map(normalize_name, variables)):
            raise UsageError(f"{place}: {format_names(sorted(self.inputs))} is empty. Fill it in, or delete the row.")
        case_id = _text(special.get("id")) or digest([inputs, history], 10)
        own = _nested(place, special.get("checks")).data
        read = (
            texts
            if self.opaque or own or texts.keys() <= self.used
            else {n: texts[n] for n in texts.keys() & self.used}
        )
        return Case(
            id=case_id,
            hash=digest([read, history], 12) + ("" if read is texts else "/" + digest([texts, history], 12)),
            variables=variables,
            place=place,
            tags=_tags(special.get("tags")),
            suspended=suspended,
            history=tuple(history),
            checks=tuple(self.rules.checks(own, "check", Document(place, own, {}), ("checks",), case_id))
            if own
            else (),
        )


def _listed(document: Document) -> Iterator[Record]:
    data, at = document.data, []
    if isinstance(data, dict) and len(lists := [key for key, value in data.items() if isinstance(value, list)]) == 1:
        data, at = data[lists[0]], lists
    if not isinstance(data, list):
        raise UsageError(f"{document.name}: the file must hold a list of cases.")
    for index, record in enumerate(data):
        yield document.where(*at, index) if document.lines else f"{document.name}, case {index + 1}", record


def _text(value: Any) -> str:
    return "" if value is None else as_text(as_typed(value)).strip()


def _nested(place: str, value: Any) -> Document:
    """In a table, a list is written in its cell as JSON or YAML."""
    return Document(
        place, parse_yaml(f"{place}, in the cell", value).data if value and type(value) is str else value, {}
    )


def _tags(value: Any) -> tuple[str, ...]:
    if not value:
        return ()
    parts = map(_text, value) if isinstance(value, list) else re.split("[,;|\n]", _text(value).strip("[]"))
    return tuple(sorted({tag for part in parts if (tag := part.strip(" \"'").casefold())}))
