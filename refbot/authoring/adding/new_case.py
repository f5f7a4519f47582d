"""The case that is about to be added, the names that a suite gives its parts, and how its text is inserted."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from refbot.core.calls import Message
from refbot.core.errors import UsageError
from refbot.core.templates import Template, filler
from refbot.core.text import as_text, digest, normalize_name, slug
from refbot.suite.cases import read_turns
from refbot.suite.documents import parse_yaml
from refbot.suite.model import Case, Suite
from refbot.suite.prompts import read_messages

WORDS_IN_ID = 5
LINE_END = re.compile(r"\r\n|\n|\r")


class NewCase(Struct, frozen=True):
    id: str
    variables: dict[str, Any]
    tags: tuple[str, ...] = ()
    history: list[Message] = []
    turns: Sequence[str] = ()
    suspended: str = ""

    @property
    def record(self) -> dict[str, Any]:
        """The case as a file holds it."""
        optional: dict[str, Any] = {"history": self.history, "turns": [{"user": text} for text in self.turns]}
        optional |= {"tags": list(self.tags), "suspended": self.suspended}
        return {"id": self.id, **self.variables, **{key: value for key, value in optional.items() if value}}

    def as_case(self) -> Case:
        return Case(self.id, "", self.variables, "", self.tags, history=tuple(self.history), turns=tuple(self.turns))


def build_case(suite: Suite, values: Mapping[str, Any], tags: Iterable[str], made_ids: Counter[str]) -> NewCase:
    """Return the case that has these values. If they include no `id`, one is made from the longest input.

    `made_ids` counts how often each such id has been used.
    """
    variables = {key: value for key, value in values.items() if normalize_name(key) not in ("id", "tags")}
    named = by_name(values)
    history: list[Message] = []
    if "history" not in suite.input_names:
        variables = {key: value for key, value in variables.items() if normalize_name(key) != "history"}
        if named.get("history"):
            history = read_messages(parse_yaml("history", as_text(named["history"])))
    turns = [text for text, _ in read_turns("turns", variables)]
    variables = {key: value for key, value in variables.items() if not (turns and normalize_name(key) == "turns")}
    case_id = as_text(named.get("id") or "").strip() or _made_up_id(suite, variables, history, turns, made_ids)
    return NewCase(case_id, variables, split_tags([as_text(named.get("tags") or ""), *tags]), history, turns)


def split_tags(texts: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct tags in the texts, each of which may list several."""
    tags = (part.strip(" \"'[]").casefold() for text in texts for part in re.split("[,;|\n]", text))
    return tuple(dict.fromkeys(filter(None, tags)))


def by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values by their normalized names."""
    return {normalize_name(key): value for key, value in values.items()}


def filled(variables: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each variable that is not empty, by its normalized name."""
    return {normalize_name(key): as_text(value) for key, value in variables.items() if value != ""}


def names_in_checks(suite: Suite, case: Case) -> set[str]:
    """Return the variables that the templates in a case's checks read."""
    templates: list[Template] = []
    for check in suite.checks_for(case):
        for value in check.rule.definition.values():
            with suppress(UsageError):  # not every setting with a brace is a template
                filler(value, suite.path, templates)
    return {normalize_name(name) for template in templates for name in template.names}


def known_names(suite: Suite) -> frozenset[str]:
    """Return the variables that the suite reads, or that one of its cases has."""
    in_cases = {normalize_name(name) for case in suite.cases.values() for name in case.variables}
    return suite.input_names | in_cases | names_in_checks(suite, NewCase("", {}).as_case())


def _made_up_id(
    suite: Suite, variables: Mapping[str, Any], history: list[Message], turns: list[str], made: Counter[str]
) -> str:
    inputs = turns[:1] or [text for name, text in filled(variables).items() if name in suite.input_names]
    letters = unicodedata.normalize("NFKD", max(inputs, key=len, default="")).encode("ascii", "ignore").decode()
    stem = "-".join(slug(letters).split("-")[:WORDS_IN_ID]) or f"case-{digest([inputs, history], 6)}"
    while True:
        made[stem] += 1
        case_id = stem if made[stem] == 1 else f"{stem}-{made[stem]}"
        if case_id not in suite.cases and (case_id == stem or case_id not in made):
            made[case_id] = made[case_id] or 1
            return case_id


def line_end(text: str) -> str:
    """Return the first line end in the text, or a Unix one if it has none."""
    found = LINE_END.search(text)
    return found[0] if found else "\n"


def column(text: str, position: int) -> int:
    """Return how many characters come before `position` on its line."""
    return position - max(text.rfind("\n", 0, position), text.rfind("\r", 0, position)) - 1


def insert_lines(text: str, position: int, lines: list[str]) -> str:
    """Return the text with `lines` below the line that holds `position`, or above it if `position` starts it."""
    newline = line_end(text)
    added = newline.join(lines)
    if column(text, position) == 0:
        return text[:position] + added + newline + text[position:]
    found = LINE_END.search(text, position)
    end = found.start() if found else len(text)
    return text[:end] + newline + added + text[end:]
