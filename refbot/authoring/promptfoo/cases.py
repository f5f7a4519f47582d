"""Reads promptfoo's tests from its configuration, a CSV file or a workbook, with the variables of each."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any

from refbot.authoring.draft import CannotCarry, Json
from refbot.authoring.promptfoo import nunjucks
from refbot.authoring.promptfoo.source import CODE, DATA_ENDINGS, FILE, Source, is_file
from refbot.core.errors import UsageError
from refbot.core.fields import as_values, listed
from refbot.core.text import MAX_TEMPLATE_OUTPUT, as_text
from refbot.core.wording import code_span
from refbot.suite import case_files
from refbot.suite.case_files import MAX_CASES, too_many_cases
from refbot.suite.documents import parse_json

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
_MEDIA = re.compile(r".*\.(pdf|png|jpe?g|gif|webp|bmp|svg|tiff?|avif|heic|mp[34]|m4[av]|wav|ogg|flac|aac|webm|mov|avi)")
_REFERENCE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_ROUNDS = 5  # How deep promptfoo follows variables that name other variables.


def read(source: Source, name: str) -> Iterator[Json]:
    """Yield each row as the test that it stands for."""
    source.note_copy(name)
    if name.endswith(".xlsx"):
        known = frozenset({"__expected", "__expected1", "__description"})
        rows = [row for _, row in case_files.read_workbook(name, source.folder.bytes(name), "", known)]
    else:
        rows = _read_csv(source.folder.locate(name), source.folder.table(name))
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


def all_tests(source: Source) -> Iterator[Json]:
    """Yield the configuration's tests, and then each test of a scenario with each item of its `config`."""
    scenarios = [one for item in listed(source.config.get("scenarios") or []) for one in listed(source.loaded(item))]
    # With neither tests nor scenarios, promptfoo runs each prompt once.
    yield from read_tests(source, source.config.get("tests") or ([] if scenarios else [{}]))
    for scenario in scenarios:
        source.losses.add_unknown(scenario, ("description", "config", "tests"), "scenario key")
        tests = list(read_tests(source, scenario.get("tests") or [{}]))
        for shared, test in product(read_tests(source, scenario["config"]), tests):
            variables = given_variables(source, shared) | given_variables(source, test)
            assertions = [*shared.get("assert", []), *test.get("assert", [])]
            source.losses.add_unknown(shared, ("description", "vars", "assert"), "scenario key")
            description = test.get("description") or shared.get("description")
            yield test | {"description": description, "vars": variables, "assert": assertions}


def read_tests(source: Source, value: Any) -> Iterator[Json]:
    """Yield the tests under `tests`, which may be written inline or in files."""
    for item in listed(value):
        if isinstance(item, dict) and "path" not in item:
            yield source.loaded(item)
            continue
        for name in source.matching(str(item["path"] if isinstance(item, dict) else item), "tests"):
            if name.endswith(DATA_ENDINGS):
                yield from read_tests(source, source.data(name))
            elif name.endswith(".jsonl"):
                lines = enumerate(source.text(name).split("\n"), 1)
                yield from (as_values(parse_json(name, line, number).data) for number, line in lines if line.strip())
            else:
                yield from read(source, name)


def given_variables(source: Source, test: Json) -> Json:
    """Return a test's `vars`, which may be the names of files that hold them."""
    given = source.loaded(test.get("vars") or {})
    if isinstance(given, dict):
        return given
    files = (name for pattern in listed(given) for name in source.matching(pattern, "variables"))
    return {key: value for name in files for key, value in source.data(name).items()}


def combinations(source: Source, given: Json, place: str, *, expand: bool) -> Iterator[Json]:
    """Yield the variables of each case of a test. promptfoo makes a case for each item of a list of texts."""
    choices = [_choices(source, value) if expand else [value] for value in given.values()]
    if prod(map(len, choices)) > MAX_CASES:
        raise too_many_cases(source.folder.suite_path)
    for chosen in product(*choices):
        variables, case = {}, {}
        for name, value in zip(given, chosen, strict=True):
            try:
                variables[name] = _value(source, value)
            except CannotCarry as reason:
                source.losses.add(f"A case was suspended, because its variable {code_span(name)} {reason}.", place)
                variables[name], case["suspended"] = value, f"The variable {name} {reason}."
        for name, value in _resolved(variables, source.folder.suite_path).items():
            _name_differences(source, name, value, place)
            case[nunjucks.case_name(name)] = value
        yield case


def _choices(source: Source, value: Any) -> list[Any]:
    if is_file(value) and "*" in value:
        return [FILE + name for name in source.folder.matching(value.removeprefix(FILE))]
    return value if isinstance(value, list) and value and isinstance(value[0], str) else [value]


def _value(source: Source, value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        return value
    if value.startswith("package:") or (is_file(value) and CODE.fullmatch(value)):
        raise CannotCarry("is computed by code")
    if not is_file(value):
        return value.removesuffix("\n")
    name = value.removeprefix(FILE)
    if _MEDIA.fullmatch(name.lower()):
        raise CannotCarry("is a file that is not text")
    if name.endswith((".yml", ".yaml")):
        return json.dumps(source.data(name), separators=(",", ":"), ensure_ascii=False)
    return source.text(name).strip()


def _resolved(variables: Json, path: str) -> Json:
    """Return the variables with each `{{ name }}` in a text replaced by the variable of that name."""

    def fill(match: re.Match[str]) -> str:
        value = variables.get(match[1])
        return as_text(value) if isinstance(value, str | int | float) else match[0]

    for _ in range(_ROUNDS):
        for name, value in variables.items():
            if isinstance(value, str) and name not in _REFERENCE.findall(value):
                if sum(len(fill(match)) for match in _REFERENCE.finditer(value)) > MAX_TEMPLATE_OUTPUT:
                    limit = f"the limit of {MAX_TEMPLATE_OUTPUT:,} characters"
                    raise UsageError(f"{path}: the variable {code_span(name)} grows past {limit}. Shorten it.")
                variables[name] = _REFERENCE.sub(fill, value)
    return variables


def _name_differences(source: Source, name: str, value: Any, place: str) -> None:
    shown = code_span(name)
    if nunjucks.case_name(name) != name:
        source.losses.add(
            f"The variable {shown} is now {code_span(nunjucks.case_name(name))}, as refbot uses its name."
        )
    if isinstance(value, str) and re.search(r"\{[{%#]", value):
        source.losses.add(f"The variable {shown} holds a template, which is now sent as it is typed.", place)
    if _holds(value, lambda item: isinstance(item, float)):
        source.losses.add(f"The variable {shown} holds a decimal number, which templates and code now get as text.")
    if not isinstance(value, str) and _holds(value, is_file):
        source.losses.add(f"The variable {shown} names a file inside a list or mapping, which was not read.", place)


def _holds(value: Any, is_wanted: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return any(_holds(item, is_wanted) for item in value) if isinstance(value, list) else is_wanted(value)
