"""Reads and writes the file of replies with people's verdicts."""

import csv
import io
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct

from refbot.core.errors import UsageError
from refbot.core.records.replies import Reply, ToolCall
from refbot.core.text import as_text, normalize_name
from refbot.core.wording import code_span, suggestion
from refbot.suite import case_files
from refbot.suite.folder import Folder
from refbot.suite.model import Case, Check, Suite

# Every other column is a variable. `what_to_check` is there only for the person who fills in the file.
COLUMNS = frozenset({"case", "check", "what_to_check", "reply", "tool_calls", "verdict"})
_PASS = ("pass", "passed", "yes", "y", "true", "1", "1.0")
_FAIL = ("fail", "failed", "no", "n", "false", "0", "0.0")


class LabelledReply(Struct, frozen=True):
    """A reply, and whether a person says that it should pass."""

    place: str  # its file and line
    case_id: str
    check: str  # Empty if the verdict is for every judge check.
    cells: Mapping[str, str]  # The row's variables, by their normalized names.
    reply: Reply
    passes: bool

    def case_in(self, suite: Suite) -> Case:
        """Return the case that was replied to. Where the row and the suite differ, the row is what the person saw."""
        case = suite.cases.get(self.case_id) or Case(self.case_id, "", {}, self.place)
        variables, cells = dict(case.variables), dict(self.cells)
        for name, value in case.variables.items():
            cell = cells.pop(normalize_name(name), "")
            if cell and cell.split() != as_text(value).split():
                variables[name] = cell
        return msgspec.structs.replace(case, variables=variables | cells)

    def is_for(self, check: Check, suite: Suite) -> bool:
        """Return True if the verdict is about this check."""
        if self.check:
            return self.check == check.rule.name
        if self.case_id in suite.cases:
            return check in suite.checks_for(suite.cases[self.case_id])
        return not check.rule.case


def judge_checks(suite: Suite) -> dict[str, Check]:
    """Return the suite's checks of the type `judge`, by name."""
    return {name: check for name, check in suite.checks_by_name.items() if check.rule.type == "judge"}


def read_verdicts(folder: Folder, name: str, suite: Suite) -> tuple[list[LabelledReply], int]:
    """Return the rows that have a verdict, and the number of rows that have none yet."""
    rows: list[LabelledReply] = []
    blank, judges = 0, judge_checks(suite).keys()
    for place, record in _records(folder, name):
        cells = {normalize_name(column): cell for column, cell in record.items()}
        if not (rows or blank) and "reply" not in cells:
            raise UsageError(f"{place}: there is no column `reply`. The header needs `reply` and `verdict`.")
        if cells.get("verdict"):
            rows.append(_row(place, cells, judges))
        else:
            blank += 1
    if not rows:
        raise UsageError(f"{folder.locate(name)}: no row has a verdict. Put `pass` or `fail` in a column `verdict`.")
    return rows, blank


def _records(folder: Folder, name: str) -> Iterable[case_files.Row]:
    file, _, sheet = name.partition("#") if ".xlsx#" in name.lower() else (name, "", "")
    if file.lower().endswith(".xlsx"):
        return case_files.read_workbook(folder.locate(file), folder.bytes(file), sheet, COLUMNS)
    if file.lower().endswith((".csv", ".tsv", ".txt")):
        return case_files.read_text(folder.locate(file), folder.table(file), COLUMNS)
    raise UsageError(f"{folder.locate(file)}: verdicts are read from a table. Save it as .csv, .tsv or .xlsx.")


def _row(place: str, cells: Mapping[str, str], judges: Collection[str]) -> LabelledReply:
    verdict, check = cells["verdict"].casefold(), cells.get("check", "")
    if verdict not in (*_PASS, *_FAIL):
        raise UsageError(
            f"{place}: the verdict is {code_span(cells['verdict'], 40)}. Write `pass` or `fail`, or leave it empty."
        )
    if check and check not in judges:
        raise UsageError(f"{place}: there is no judge check {code_span(check)}. {suggestion(check, judges)}")
    try:
        calls = msgspec.json.decode(cells.get("tool_calls") or "[]", type=tuple[ToolCall, ...])
    except msgspec.DecodeError:
        raise UsageError(
            f"{place}: `tool_calls` cannot be read. Write a JSON list of objects with `name` and `arguments` as text."
        ) from None
    variables = {name: cell for name, cell in cells.items() if name not in COLUMNS}
    reply = Reply(cells.get("reply", ""), calls)
    return LabelledReply(place, cells.get("case", ""), check, variables, reply, verdict in _PASS)


def blank_verdicts(replies: Sequence[tuple[Case, Check, Reply]]) -> list[list[str]]:
    """Return the header and the rows of a file for people to fill in. It leaves out what the judge said."""
    records = []
    for case, check, reply in replies:
        record = {"case": case.id, "check": check.rule.name}
        for name, value in case.variables.items():
            if normalize_name(name) not in COLUMNS:
                record[normalize_name(name)] = as_text(value)
        record |= {"what_to_check": _what_to_check(check), "reply": reply.text}
        if reply.tool_calls:
            record["tool_calls"] = as_text(reply.tool_calls)
        records.append(record)
    header = [*dict.fromkeys(column for record in records for column in record), "verdict"]
    return [header, *([record.get(column, "") for column in header] for record in records)]


def _what_to_check(check: Check) -> str:
    settings = check.rule.definition
    keys = ("rubric", "faithful_to", "expected", "path", "negate")
    return "\n".join(f"{key}: {as_text(settings[key])}" for key in keys if key in settings)


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    """Return CSV that a spreadsheet opens as UTF-8, and in which it finds no formula."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(map(_as_plain_text, row) for row in rows)
    return "\ufeff" + text.getvalue()


def _as_plain_text(cell: str) -> str:
    """Put a space before what looks like a formula. The table readers trim it off again."""
    cell = cell.strip().replace("\0", "\ufffd")
    return f" {cell}" if cell.startswith(("=", "+", "-", "@")) else cell
