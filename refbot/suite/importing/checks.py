"""Tries out converted checks, and puts those that all cases share into the suite."""

import json
import re
from dataclasses import dataclass, field

from refbot.core.errors import UsageError
from refbot.suite.documents import Document
from refbot.suite.folder import Folder
from refbot.suite.importing.draft import Draft
from refbot.suite.importing.result import CannotCarry, Json, Losses, unique
from refbot.suite.problems import Problems
from refbot.suite.rules import RuleReader
from refbot.templates import Template

_PLACE = "check"


def literal(text: str) -> str:
    """Return a template that gives exactly this text."""
    return with_line_end(re.sub(r"\{(?=[{%#])", "{{ '{' }}", text))


def with_line_end(source: str) -> str:
    """Return the template with an empty comment after its last line end, which Jinja would otherwise drop."""
    return source + "{##}" if source.endswith("\n") and "{" in source else source


def without_place(error: UsageError) -> str:
    """Return the first message of an error, without the file and line at its start, as a sentence."""
    message = str(error).partition("\n")[0].partition(": ")[2] or str(error)
    return message[0].upper() + message[1:]


@dataclass
class CheckTrial:
    """Loads checks as a suite does, so that one that would not be valid can be left out by itself."""

    draft: Draft
    tools: Json
    _templates: dict[str, list[Template]] = field(default_factory=dict)  # by the check, as JSON

    def verify(self, check: Json, variables: Json) -> None:
        """Raise `CannotCarry` unless the check is valid for a case with these variables."""
        key = json.dumps(check)
        try:
            if key not in self._templates:
                rules = RuleReader(Folder(self.draft, self.draft.suite_path), Problems(), "strict", self.tools)
                loaded = rules.checks([check], "check", Document(_PLACE, [check], {}), ("checks",))
                rules.problems.raise_any()
                self._templates[key] = rules.templates[loaded[0].rule.name]
            for template in self._templates[key]:
                template.verify(variables)
        except UsageError as error:
            raise CannotCarry(without_place(error)) from None


def share_checks(cases: list[Json], losses: Losses) -> list[Json]:
    """Take the checks that every case has out of the cases, and return them. A case with no check gets one."""
    shared = [check for check in cases[0]["checks"] if all(check in case["checks"] for case in cases)]
    for case in cases:
        own = [check for check in case.pop("checks") if check not in shared]
        if not (own or shared):
            own = [{"name": "answers", "type": "length", "min": 1}]
            losses.add("A case that has no check now only has to get some text as its answer.", case["id"])
        if own:
            case["checks"] = _with_unique_names(own)
    return _with_unique_names(shared)


def _with_unique_names(checks: list[Json]) -> list[Json]:
    taken: set[str] = set()
    named = []
    for check in checks:
        name = unique(check.get("name") or check["type"], taken)
        taken.add(name)
        named.append(check | {"name": name} if "name" in check else check)
    return named
