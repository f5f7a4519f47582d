"""Converts promptfoo's prompts. The suite names the user's own file wherever refbot can send that as it is."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from refbot.authoring.draft import Json, to_yaml, without_place
from refbot.authoring.promptfoo import nunjucks
from refbot.authoring.promptfoo.source import DATA_ENDINGS, FILE, Source
from refbot.core.errors import UsageError
from refbot.core.fields import as_typed, listed
from refbot.core.templates import filler
from refbot.core.text import one_line
from refbot.core.wording import code_span
from refbot.suite.documents import Document, parse_json, parse_yaml
from refbot.suite.prompts import read_messages

_FILE_NAME = re.compile(r"\S+\.(txt|md|j2|json|jsonl|ya?ml|csv|xlsx|sh|rb|py|[cm]?[jt]s)(:\w+)?|\w+://\S+")
_CHAT = re.compile(r"\s*(\[\s*(\{|$)|- role:)")
_DUMPED = re.compile(r"(:\s*)\{\{\s*([\w.]+)\s*\|\s*dump\s*\}\}")
_SINGLE_BRACE = re.compile(r"(?<!\{)\{(?= *(\w+) *\})")


class _Prompt(Struct, frozen=True):
    text: str
    file: str = ""  # the file that holds it
    is_whole_file: bool = False

    @property
    def label(self) -> str:
        return self.file or one_line(self.text, 40)


def convert(source: Source, cases: list[Json]) -> list[str]:
    """Return the names of the prompt files. A case that cannot fill one of them is suspended."""
    names: list[str] = []
    for prompt in _prompts(source, source.config["prompts"]):
        try:
            original = _content(prompt)
            content = _mapped(original, {name for case in cases for name in case})
            _fill_for_cases(source, content, cases, prompt.label)
        except UsageError as error:
            source.losses.add(f"The prompt {code_span(prompt.label)} was left out. {without_place(error)}")
            continue
        is_chat = isinstance(content, list)
        if not is_chat and content.endswith("\n"):
            source.losses.add("refbot does not send the line end with which a prompt ends.", prompt.label)
        is_read_alike = is_chat == prompt.file.endswith(DATA_ENDINGS) and not _DUMPED.search(prompt.text)
        if prompt.is_whole_file and content == original and is_read_alike:
            names.append(source.for_suite(prompt.file))
            continue
        if prompt.file:
            source.note_copy(prompt.file)
        stem = f"prompt-{len(names) + 1}" if names else "prompt"
        text = to_yaml(content) if is_chat else content.rstrip("\n") + "\n"
        names.append(source.draft.add(stem + (".yml" if is_chat else ".md"), text))
    return names


def _prompts(source: Source, value: Any) -> Iterator[_Prompt]:
    if isinstance(value, dict) and not {"raw", "id"} & set(value):
        value = list(value)  # a mapping from each prompt to its label
    for item in listed(value):
        if isinstance(item, dict):
            source.losses.add_unknown(item, ("raw", "id", "label"), "prompt key")
        text = str(item.get("raw") or item["id"]) if isinstance(item, dict) else str(item)
        if not (text.startswith((FILE, "exec:")) or _FILE_NAME.fullmatch(text)):
            yield _Prompt(text)
            continue
        for name in source.matching(text, "prompt"):
            yield from _in_file(source, name)


def _in_file(source: Source, name: str) -> Iterator[_Prompt]:
    if not name.endswith((".txt", ".md", ".j2", *DATA_ENDINGS)):
        source.losses.add(f"The prompts in {code_span(name)} were left out. Put each in a text file of its own.")
        return
    text = source.folder.text(name)
    if not name.endswith(".txt"):
        yield _Prompt(text, name, is_whole_file=True)
        return
    for part in re.split(r"(?m)^[ \t]*---[ \t]*$", text):  # One file can hold several.
        if part.strip():
            yield _Prompt(part.strip(), name, is_whole_file=part.strip() == text.rstrip("\n"))


def _content(prompt: _Prompt) -> Any:
    """Return a prompt's chat messages, or its text if it is not a chat."""
    if not prompt.text.strip():
        raise UsageError("prompt: it is empty.")
    if not (prompt.file.endswith(DATA_ENDINGS) or _CHAT.match(prompt.text)):
        return prompt.text
    parse = parse_json if prompt.text.lstrip().startswith(("[", "{")) else parse_yaml
    # In JSON, `{{ text | dump }}` is how promptfoo's users quote a variable. refbot fills each text by itself.
    data = as_typed(parse("prompt", _DUMPED.sub(r'\1"{{ \2 }}"', prompt.text)).data)
    if f"'{FILE}" in repr(data):
        raise UsageError('prompt: a message reads a file. Write `{% include "file" %}` in its place.')
    return read_messages(Document("prompt", data, {}))


def _mapped(content: Any, variables: set[str]) -> Any:
    """Return the content with each text as Jinja. `{name}` is escaped, as refbot would take it for a mistake."""
    if isinstance(content, list):
        return [_mapped(item, variables) for item in content]
    if isinstance(content, dict):
        return {key: _mapped(item, variables) for key, item in content.items()}
    if not isinstance(content, str):
        return content
    known = {name.casefold() for name in variables}
    return _SINGLE_BRACE.sub(lambda m: "{{ '{' }}" if m[1].casefold() in known else "{", nunjucks.to_jinja(content))


def _fill_for_cases(source: Source, content: Any, cases: list[Json], label: str) -> None:
    """Fill the prompt for each case, and suspend those that cannot. Raise `UsageError` if none can."""
    fill, failures = filler(content, "prompt", []), {}
    active = [case for case in cases if "suspended" not in case]
    for case in active:
        for text in _texts(content):
            nunjucks.prepare_case(text, case, source.losses, label)
        try:
            filled = fill(case)
        except UsageError as error:
            failures[case["id"]] = error
            continue
        if isinstance(filled, str) and _CHAT.match(filled):
            source.losses.add("A variable makes the prompt a list of messages, which is now sent as one text.", label)
    if failures and len(failures) == len(active):
        raise next(iter(failures.values()))
    for case in active:
        if case["id"] in failures:
            case["suspended"] = "It cannot fill the prompt."
            source.losses.add(f"A case was suspended. {without_place(failures[case['id']])}", case["id"])
        elif _has_only_blanks(content, case):
            case["suspended"] = "Every variable of the prompt is empty."
            source.losses.add("A case was suspended, because every variable of the prompt is empty.", case["id"])


def _has_only_blanks(content: Any, case: Json) -> bool:
    templates: list[Any] = []
    filler(content, "prompt", templates)
    values = [case.get(name, "") for template in templates for name in template.names]
    return bool(values) and all(value == "" for value in values)


def _texts(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list | dict):
        for item in content.values() if isinstance(content, dict) else content:
            yield from _texts(item)
