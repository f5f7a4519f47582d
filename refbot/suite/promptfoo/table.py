"""Reads promptfoo's tests from a CSV file or a workbook."""

import csv
import io
import re
from collections.abc import Iterator

from refbot.core.errors import UsageError
from refbot.suite import tables
from refbot.suite.importing.result import Json
from refbot.suite.promptfoo.source import CODE, Source, is_file

_TYPES = (
    r"equals|i?contains(-any|-all)?|(contains|is)-(json|html|sql|xml)|is-refusal|is-valid-[\w-]+-call|starts-with|regex"
    r"|(llm|agent|search)-rubric|similar(:cosine|:dot|:euclidean)?|javascript|python|ruby|cost|latency|levenshtein"
    r"|rouge-n|bleu|gleu|meteor|g-eval|factuality|model-graded-\w+|(answer|conversation)-relevance|context-\w+|webhook"
    r"|perplexity(-score)?|classifier|finish-reason|guardrails|moderation|pi|tool-call-f1|skill-used|word-count"
    r"|trajectory:[\w-]+|trace-[\w-]+"
)
_CELL = re.compile(rf"(?P<type>(not-)?({_TYPES}))(\((?P<limit>\d+(\.\d+)?)\))?(:(?P<value>.*))?", re.DOTALL)
_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
# In a cell, promptfoo reads a threshold only for some types, and has defaults of its own for them.
_THRESHOLDS = {"similar": 0.8, "cost": 0.75, "latency": 0.75, "context-faithfulness": 0.75}


def read(source: Source, name: str) -> Iterator[Json]:
    """Yield each row as the test that it stands for."""
    source.note_copy(name)
    if name.endswith(".xlsx"):
        known = frozenset({"__expected", "__expected1", "__description"})
        rows = [row for _, row in tables.read_workbook(name, source.folder.bytes(name), "", known)]
    else:
        rows = _read_csv(source.folder.locate(name), source.folder.text(name))
    for row in rows:
        yield _test({key.strip(): cell for key, cell in row.items()}, source, name)


def _read_csv(path: str, text: str) -> list[dict[str, str]]:
    """Return the rows that are not empty. refbot's own reader trims cells, which promptfoo does not."""
    reader = csv.reader(io.StringIO(text))
    try:
        lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise UsageError(f"{path}: this is not valid CSV ({error}). Correct it.") from None
    if len(lines) < 2:
        raise UsageError(f"{path}: there is no test below the header. Add one, or take the file out of `tests`.")
    header = lines[0][1]
    fix = "promptfoo takes the first line for the header, and commas between the cells. Save the file in that form."
    if not all(name.strip() for name in header) or any(re.search(r"[;\t|]|^sep=", name) for name in header):
        raise UsageError(f"{path}:{lines[0][0]}: this line is not a list of column names. {fix}")
    for number, cells in lines[1:]:
        if len(cells) != len(header):
            raise UsageError(f"{path}:{number}: this row and the header differ in their number of cells. {fix}")
        if "__expected" in cells:
            raise UsageError(f"{path}:{number}: this row looks like the header. {fix}")
    return [dict(zip(header, cells, strict=True)) for _, cells in lines[1:]]


def _test(row: dict[str, str], source: Source, file: str) -> Json:
    test: Json = {"vars": {}, "assert": []}
    for key, cell in row.items():
        if not key.startswith("__"):
            test["vars"][key] = cell
        elif not cell.strip():
            continue
        elif key.startswith("__expected"):
            metric = {"metric": row["__metric"]} if row.get("__metric") else {}
            test["assert"].append(_assertion(cell.strip()) | metric)
        elif key in ("__description", "__threshold"):
            test[key.removeprefix("__")] = cell
        else:
            source.losses.add_unknown([key], ["__metric"], "column", file)
    return test


def _assertion(cell: str) -> Json:
    """Return the assertion in an `__expected` cell, such as `contains: Paris`, `latency(500)` or an exact answer."""
    word, colon, rest = cell.partition(":")
    if colon and word in _ALIASES:
        return {"type": _ALIASES[word], "value": rest.strip()}
    if is_file(cell) and (code := CODE.fullmatch(cell)):
        return {"type": "python" if code["ending"] == "py" else "javascript", "value": cell}
    match = _CELL.fullmatch(cell)
    if not match:
        return {"type": "equals", "value": cell}
    assertion: Json = {"type": match["type"]}
    if match["value"]:
        assertion["value"] = match["value"].strip()
    if default := _THRESHOLDS.get(match["type"].removeprefix("not-")):
        assertion["threshold"] = float(match["limit"] or default)
    return assertion
