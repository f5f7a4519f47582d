"""Drafts a suite around a prompt and a file of cases that a repository already has."""

import posixpath
import re
from itertools import islice

from msgspec import Struct

from refbot.authoring.draft import Draft, Json, to_yaml
from refbot.core.errors import UsageError
from refbot.core.fields import as_typed
from refbot.core.text import as_text, normalize_name, slug
from refbot.core.wording import code_span, format_names
from refbot.suite.case_files import read_records
from refbot.suite.cases import RESERVED, as_conversation
from refbot.suite.documents import Document
from refbot.suite.folder import Folder
from refbot.suite.problems import Problems
from refbot.suite.prompts import read_system
from refbot.suite.spec import SuiteSpec

# The usual names of the columns that hold what a user says and the right answer, the likeliest first.
_INPUTS = ("input", "message", "question", "query", "text", "prompt", "user")
_ANSWERS = (
    "expected",
    "expected_output",
    "expected_answer",
    "ideal",
    "answer",
    "label",
    "category",
    "intent",
    "output",
)
_ROWS_READ = 200
_LONGEST_LABEL = 60  # A reply will hardly ever equal a longer answer.
_JSON_FIELD = re.compile(r'"([A-Za-z_]\w*)\\?" *: *\\?"([^"\\]+)')  # Its quotes are escaped inside a JSON string.
_MESSAGE_KEYS = ("role", "content", "system", "user", "assistant")
_PARAMS_HINT = "    # params: {temperature: 0} # sent to the model's API unchanged; see docs/providers.md\n"


class PromptFile(Struct, frozen=True):
    name: str  # as a suite names it
    variables: frozenset[str]
    is_python: bool  # true if its placeholders are written as `{text}`
    text: str


class CaseFile(Struct, frozen=True):
    name: str  # as a suite names it
    rows: list[dict[str, str]]  # the first ones, by the normalized names of their columns
    is_conversation: bool

    @property
    def columns(self) -> set[str]:
        return {name for row in self.rows for name in row}


def read_prompt(draft: Draft, path: str) -> PromptFile:
    """Return the variables that a prompt reads, and how it writes them. Raise `UsageError` if it cannot be read."""
    name = draft.relative(path)

    def read(placeholders: str) -> tuple[frozenset[str], str]:
        keys = {"name": "suite", "cases": [], "targets": {"main": {"provider": "openai", "model": "any"}}}
        spec = SuiteSpec.model_validate(keys | {"prompt": name, "placeholders": placeholders})
        problems = Problems()
        system = read_system(spec, Document("--prompt", {}, {}), Folder(draft, draft.suite_path), problems)
        problems.raise_any()
        text = "\n".join(line for prompt in system.frozen.values() for line in prompt.lines)
        return frozenset(normalize_name(one) for template in system.templates for one in template.names), text

    try:
        variables, text = read("jinja")
    except UsageError:
        if ".py:" not in path:
            raise
        variables, text = read("python")
        return PromptFile(name, variables, is_python=True, text=text)
    if not variables and re.search(r"\{[a-zA-Z_]\w*\}", text):
        return PromptFile(name, read("python")[0], is_python=True, text=text)
    return PromptFile(name, variables, is_python=False, text=text)


def read_cases(draft: Draft, path: str, variables: frozenset[str]) -> CaseFile:
    """Return the first rows of a file of cases. `variables` are those that prompts read, which mark the header."""
    name, folder = draft.relative(path), Folder(draft, draft.suite_path)
    folder.named_at = "--cases"
    found = islice(read_records(folder, name, variables | RESERVED | {*_INPUTS, *_ANSWERS}), _ROWS_READ)
    records = [(place, record) for place, record in found if isinstance(record, dict)]
    conversations = [one for place, record in records if (one := as_conversation(place, record))]
    is_conversation = bool(records) and len(conversations) == len(records)
    rows = [
        {normalize_name(key): as_text(as_typed(value)) for key, value in record.items()}
        for record in (conversations if is_conversation else [record for _, record in records])
    ]
    return CaseFile(name, rows, is_conversation)


def draft_suite(draft: Draft, prompt: PromptFile | None, cases: CaseFile, target: Json) -> list[str]:
    """Add the suite to the draft, and return what to tell the user. Raise `UsageError` if the files do not fit."""
    title = posixpath.basename((prompt or cases).name)
    name = slug(title.partition(":")[2] or title.partition(".")[0]) or "suite"
    suite: Json = {"name": name, **_prompt_keys(draft, prompt, cases)}
    if prompt and prompt.is_python:
        suite["placeholders"] = "python"
    checks, note = _checks(cases, prompt)
    suite |= {"cases": cases.name, "gate": "balance", "targets": {"main": target}}
    hint = "" if "params" in target else _PARAMS_HINT
    draft.new[draft.suite_path] = to_yaml(suite) + hint + to_yaml({"checks": checks})
    return [note]


def _prompt_keys(draft: Draft, prompt: PromptFile | None, cases: CaseFile) -> Json:
    """Return the suite's `prompt` and `system`. A prompt that reads no variable is taken for the system message."""
    has = f"Its columns are {format_names(sorted(cases.columns), 10)}." if cases.columns else "It holds no case."
    if prompt and prompt.variables:
        if missing := sorted(prompt.variables - cases.columns):
            raise UsageError(f"{cases.name}: the prompt reads {format_names(missing)}. Add such a column. {has}")
        return {"prompt": prompt.name}
    system = {"system": prompt.name} if prompt else {}
    if cases.is_conversation:
        return system
    column = next((name for name in _INPUTS if name in cases.columns), "")
    if not column:
        raise UsageError(f"{cases.name}: no column is clearly the user's message. Name that one `input`. {has}")
    return system | {"prompt": draft.add("message.md", f"{{{{ {column} }}}}\n")}


def _checks(cases: CaseFile, prompt: PromptFile | None) -> tuple[list[Json], str]:
    """Return a first check for these cases, and a sentence about it."""
    inputs = prompt.variables if prompt else frozenset()
    column = next((name for name in _ANSWERS if name in cases.columns - inputs), "")
    if column and all(len(row.get(column, "")) <= _LONGEST_LABEL for row in cases.rows):
        check = {"name": "answer", "type": "equals", "value": f"{{{{ {column} }}}}", "ignore_case": True}
        what = "each reply"
        if field := _answer_field(prompt.text if prompt else "", {row.get(column, "") for row in cases.rows}):
            check["path"], what = f"$.{field}", f"the field {code_span(field)} of each reply"
        return [check], f"The suite checks that {what} equals {code_span(column)}. docs/checks.md has other checks."
    note = "The suite checks only that there is a reply, which guards little. Add checks from docs/checks.md."
    return [{"name": "answers", "type": "length", "min": 1}], note


def _answer_field(prompt: str, answers: set[str]) -> str:
    """Return the JSON field in which the prompt's examples give one of these answers, or "" if they do not."""
    known = {answer.casefold() for answer in answers}
    fields = (name for name, value in _JSON_FIELD.findall(prompt) if value.casefold() in known)
    return next((name for name in fields if name not in _MESSAGE_KEYS), "")
