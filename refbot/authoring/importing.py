"""Drafts suites from another tool's file, for `refbot init --from`."""

import json
import posixpath
import shlex
import textwrap

from msgspec import Struct

from refbot.authoring import github_models
from refbot.authoring.draft import Draft, Imported, Json, to_yaml
from refbot.authoring.own_tests import promptfoo_command
from refbot.authoring.promptfoo import config as promptfoo
from refbot.authoring.promptfoo.code import ADAPTERS
from refbot.core.errors import UsageError
from refbot.core.wording import code_span
from refbot.suite import prompt_files

HEADING = "This was not carried over exactly:"


class DraftedSuites(Struct, frozen=True):
    paths: list[str]
    notes: list[str]  # what to tell the user


def draft_suites(draft: Draft, source: str, fallback: Json) -> DraftedSuites:
    """Add a suite for each prompt in the file `source` to the draft. `fallback` is the target if it names none."""
    imported = _read(draft, source, fallback)
    losses = [f"- {sentence}" for sentence in imported.losses.sentences()]
    as_tests = []
    if not source.lower().endswith(prompt_files.ENDINGS):
        command = shlex.join(
            ["refbot", "init", "--tests", " ".join(promptfoo_command(shlex.quote(draft.relative(source))))]
        )
        as_tests = [f"To keep all of it, let promptfoo go on running it: {code_span(command, 500)}"]
    if not imported.prompts or all("suspended" in case for case in imported.cases):
        lacking = "case" if imported.prompts else "prompt"
        first = f"{source}: no {lacking} can be carried over, so nothing was written. See docs/promptfoo.md."
        raise UsageError("\n".join([first, *losses, *as_tests]))
    _drop_unused_adapters(draft, imported)
    cases = _add_cases(draft, imported.cases)
    comment = _comment([f"Imported from {code_span(source)}. {HEADING}", *losses]) if losses else ""
    stem, ending = posixpath.splitext(posixpath.basename(draft.suite_path))
    paths = [draft.suite_path]
    for number, prompt in enumerate(imported.prompts, 1):  # A suite guards one prompt.
        suffix = f"-{number}" if number > 1 else ""
        suite = {"name": (imported.name or "suite") + suffix, "prompt": prompt, "cases": cases, "gate": "balance"}
        text = comment + to_yaml(suite | imported.settings)
        if number == 1:
            draft.new[draft.suite_path] = text
        else:
            paths.append(posixpath.join(draft.folder, draft.add(stem + suffix + ending, text)))
    return DraftedSuites(paths, [HEADING, *losses, *as_tests] if losses else ["Everything was carried over."])


def _read(draft: Draft, path: str, fallback: Json) -> Imported:
    is_prompt_file = path.lower().endswith(prompt_files.ENDINGS)
    try:
        return github_models.read(draft, path, fallback) if is_prompt_file else promptfoo.read(draft, path, fallback)
    except (AttributeError, TypeError, LookupError, ValueError, RecursionError):
        fix = "Compare it with docs/promptfoo.md." if is_prompt_file else "Run `promptfoo validate`."
        raise UsageError(f"{path}: a value has a shape that this format does not take. {fix}") from None


def _drop_unused_adapters(draft: Draft, imported: Imported) -> None:
    """Take out an adapter that was drafted for a check that was then left out."""
    written = json.dumps([imported.settings, imported.cases])
    for path in list(draft.new):
        if path.endswith(tuple(ADAPTERS.values())) and posixpath.basename(path) not in written:
            del draft.new[path]


def _add_cases(draft: Draft, cases: list[Json]) -> str:
    """Add the file of cases, and return its name. It is JSON if a variable is not text, as YAML's are read as text."""
    if all(isinstance(value, str) for case in cases for name, value in case.items() if name != "checks"):
        return draft.add("cases.yml", to_yaml(cases))
    return draft.add("cases.json", json.dumps(cases, indent=2, ensure_ascii=False) + "\n")


def _comment(sentences: list[str]) -> str:
    lines = (
        line
        for sentence in sentences
        for line in textwrap.wrap(sentence, 118, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    )
    return "".join(f"# {line}\n" for line in lines)
