"""Works out a case file's new content, and loads the suite with it before anything is written."""

import codecs
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from refbot.authoring.adding.document import CaseDocument, cell_text
from refbot.authoring.adding.new_case import NewCase, filled, known_names, names_in_checks
from refbot.authoring.adding.table import append_rows, tag_row
from refbot.core.errors import UsageError
from refbot.core.files import Files
from refbot.core.text import as_text, digest
from refbot.core.wording import code_span, format_names
from refbot.suite.cases import RESERVED
from refbot.suite.documents import is_json_lines
from refbot.suite.folder import Folder, decode_table
from refbot.suite.load import load_suite
from refbot.suite.model import Case, Suite

TABLES = (".csv", ".tsv", ".txt")


class Draft(Struct, frozen=True):
    """The repository's files, with new content for one of them that is not yet written."""

    files: Files
    path: str
    content: bytes

    def read(self, path: str) -> bytes | None:
        return self.content if path == self.path else self.files.read(path)

    def glob(self, pattern: str) -> list[str]:
        return self.files.glob(pattern)

    def content_ids(self) -> Mapping[str, str]:
        return self.files.content_ids()

    def directory(self) -> str:
        return self.files.directory()


def case_files(files: Files, suite: Suite) -> list[str]:
    """Return the paths of the files that hold the suite's cases. The suite file is one if it has cases inline."""
    folder = Folder(files, suite.path)
    paths: list[str] = []
    for item in suite.spec.cases:
        if isinstance(item, str):
            name = item.partition("#")[0] if ".xlsx#" in item.lower() else item
            paths += map(folder.locate, folder.matching(name) if "*" in name else [name])
        else:
            paths.append(suite.path)
    return list(dict.fromkeys(paths)) or [suite.path]


def file_of(files: Files, suite: Suite, case: Case) -> str:
    """Return the path of the file that holds a case."""
    return next(path for path in case_files(files, suite) if _is_in(case, path))


def draft_new_cases(
    files: Files, suite: Suite, path: str, cases: Sequence[NewCase], warn: Callable[[str], None]
) -> Draft:
    """Return the file with the cases appended. Raise `UsageError` unless they read back and no other case changes."""
    if path.lower().endswith(".xlsx"):
        row = "".join(f"\n  {key}: {value}" for key, value in _cells(cases[0]).items())
        raise UsageError(
            f"{path}: refbot does not write workbooks. List a CSV file under `cases` too and name it with `--file`, "
            f"or add a row with these cells, formatted as text:{row}"
        )
    if path.lower().endswith(TABLES):
        values = (pair for new in cases for pair in new.variables.items())
        if trimmed := sorted({key for key, value in values if isinstance(value, str) and value != cell_text(value)}):
            warn(f"A table's cells are trimmed and have plain line ends, so {format_names(trimmed)} lost white space.")
        rows, known = list(map(_cells, cases)), known_names(suite) | RESERVED
        cases = [replace(new, variables={key: cell_text(one) for key, one in new.variables.items()}) for new in cases]
        draft = _edited(files, path, lambda text: append_rows(path, text, rows, known))
    else:
        draft = _edited(files, path, lambda text: _document(suite, path, text).append([new.record for new in cases]))
    _verify(draft, suite, cases)
    return draft


def _cells(new: NewCase) -> dict[str, str]:
    cells = {key: cell_text(value) for key, value in new.record.items()}
    return cells | {"tags": ", ".join(new.tags)} if new.tags else cells


def draft_new_tags(files: Files, suite: Suite, case: Case, tags: Sequence[str]) -> Draft:
    """Return the case's file with `tags` added to it. Raise `UsageError` unless nothing else changes."""
    path = file_of(files, suite, case)
    if path.lower().endswith(".xlsx"):
        raise UsageError(
            f"{case.place}: refbot does not write workbooks. Add {format_names(tags)} to the row's `tags`."
        )
    if path.lower().endswith(TABLES):
        line = int(case.place.rpartition(":")[2])
        draft = _edited(files, path, lambda text: tag_row(path, text, line, tags, known_names(suite) | RESERVED))
    else:
        index = [other.id for other in suite.cases.values() if _is_in(other, path)].index(case.id)
        draft = _edited(files, path, lambda text: _document(suite, path, text).tag(index, case.tags, tags))
    _verify(draft, suite, [NewCase(case.id, case.variables, (*case.tags, *tags), list(case.history), case.turns)])
    return draft


def _is_in(case: Case, path: str) -> bool:
    return case.place == path or case.place.startswith((f"{path}:", f"{path}, case "))


def _document(suite: Suite, path: str, text: str) -> CaseDocument:
    if path.lower().endswith((".jsonl", ".ndjson")) or (path.lower().endswith(".json") and is_json_lines(text)):
        return CaseDocument(text, "jsonl", is_suite=False)
    return CaseDocument(text, "json" if path.lower().endswith(".json") else "yaml", is_suite=path == suite.path)


def _edited(files: Files, path: str, edit: Callable[[str], str]) -> Draft:
    content = files.read(path) or b""
    text, encoding = decode_table(content)
    text = edit(text)
    try:
        mark = "\ufeff" if content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else ""
        return Draft(files, path, f"{mark}{text}".encode(encoding))
    except UnicodeEncodeError:  # The new case has a letter that Windows-1252 lacks.
        return Draft(files, path, text.encode("utf-8-sig"))


def inputs_of(suite: Suite, case: Case) -> str:
    """Return a hash of all that is sent for a case, or "" if nothing is."""
    texts = {name: cell_text(text) for name, text in filled(case.variables).items() if name in suite.input_names}
    return digest([texts, case.history, case.turns]) if texts or case.history or case.turns else ""


def refuse_repeat(suite: Suite, new: NewCase) -> None:
    if new.id in suite.cases:
        raise UsageError(f"{suite.cases[new.id].place}: the id {code_span(new.id)} is taken. Choose another `--id`.")
    wanted = inputs_of(suite, new.as_case())
    for case in suite.cases.values():
        if wanted and inputs_of(suite, case) == wanted:
            raise UsageError(f"{case.place}: the case {code_span(case.id)} has the same inputs. Edit that case.")


def required_variables(suite: Suite, new: NewCase) -> set[str]:
    """Return the variables that the suite reads for such a case, and that all of its cases fill."""
    needed = set(suite.input_names | names_in_checks(suite, new.as_case()))
    for case in suite.active():
        needed &= filled(case.variables).keys()
    return needed


def _verify(draft: Draft, before: Suite, wanted: Sequence[NewCase]) -> None:
    ids = {new.id for new in wanted}

    def others(suite: Suite) -> list[object]:
        return [(c.id, c.hash, c.tags, c.suspended) for c in suite.cases.values() if c.id not in ids]

    def plain(case: Case) -> object:
        texts = {name: text for name, text in filled(case.variables).items() if name not in (*RESERVED, "turns")}
        return texts, set(case.tags), as_text(case.history), case.turns

    try:
        after = load_suite(draft, before.path)
    except UsageError as error:
        raise UsageError(f"{draft.path} was not changed, as the suite would no longer load:\n{error}") from None
    wrong = [new for new in wanted if new.id not in after.cases or plain(after.cases[new.id]) != plain(new.as_case())]
    if wrong or others(after) != others(before):
        raise UsageError(
            f"{draft.path} was not changed, as its cases would not read back as they were given. "
            f"Write the case {code_span((wrong or wanted)[0].id)} by hand."
        )
