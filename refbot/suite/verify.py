"""Finds the mistakes that show only when a suite's prompts, checks and cases are put together."""

import posixpath
import re
from collections.abc import Iterator, Sequence, Sized
from itertools import chain, islice
from typing import Any

from refbot.checks.base import Sample
from refbot.core.errors import UsageError
from refbot.core.records.replies import Reply
from refbot.core.targets import HttpTarget, ModelTarget
from refbot.core.templates import Template
from refbot.core.text import normalize_name
from refbot.core.wording import code_span, pluralize, suggestion
from refbot.suite.attachments import media_type_of
from refbot.suite.folder import Folder
from refbot.suite.model import Case, Check, Suite, turn_variables
from refbot.suite.problems import Problems
from refbot.suite.prompt_files import holds_role_line
from refbot.suite.prompts import System
from refbot.suite.rules import RuleReader


def verify_cases(
    suite: Suite, system: System, templates: Sequence[Template], rules: RuleReader, problems: Problems
) -> None:
    """Add a problem for each case that cannot fill a template or has no check, before any call is paid for."""
    cases_by_message: dict[str, dict[str, Case]] = {}
    supplied: dict[str, Any] = {"prompt": "", "messages": []} if suite.spec.prompt else {}
    has_body = any(isinstance(target, HttpTarget) for target in suite.spec.targets.values())
    checks_tools = any(check.rule.type == "tool_schema" for check in suite.checks_by_name.values())
    loaded_cleanly = not problems.messages
    for case in _cases_to_verify(suite, templates, rules, cases_by_message, every_one=checks_tools):
        checks = suite.checks_for(case)
        if not checks and loaded_cleanly:
            message = f"{suite.path}: no check or contract applies. Add one under `checks:`."
            cases_by_message.setdefault(message, {})[case.id] = case
        variables = supplied | case.variables if has_body else case.variables
        try:
            if case.turns:
                variables = variables | turn_variables(case, 0, [], 0)
                suite.opening(case)
            _verify_tools(suite, case, checks if checks_tools else ())
        except UsageError as error:
            cases_by_message.setdefault(str(error), {})[case.id] = case
        for name in _shadowed(system, case):
            message = f"{suite.path}: {code_span(name)} is both in `vars` and in a case. Rename one of them."
            cases_by_message.setdefault(message, {})[case.id] = case
        own = [one for one in templates if not (case.turns and one in system.templates)]
        for template in (*own, *(t for check in checks for t in rules.templates[check.rule.name])):
            try:
                template.verify(system.with_shared(variables) if template in system.templates else variables)
            except UsageError as error:
                cases_by_message.setdefault(str(error), {})[case.id] = case
    for case in suite.active() if system.without_roles else ():
        for name, value in system.with_shared(case.variables).items():
            if normalize_name(name) in system.without_roles and holds_role_line(value):
                message = (
                    f"{suite.path}: {code_span(name)} holds a line such as `user:`, which Prompty refuses. "
                    "Take it out, or set `strict: false` under the prompt's `template` and `format`."
                )
                cases_by_message.setdefault(message, {})[case.id] = case
    for message, found in cases_by_message.items():
        cases = list(found.values())
        others = f" and {pluralize(len(cases) - 1, 'other')}" if len(cases) > 1 else ""
        problems.add(f"{message} This is in the case {code_span(cases[0].id)} at {cases[0].place}{others}.")


def _cases_to_verify(
    suite: Suite, templates: Sequence[Template], rules: RuleReader, mistakes: Sized, *, every_one: bool
) -> Iterator[Case]:
    """Yield the active cases. While there are no `mistakes`, skip each that is sure to fare like an earlier one.

    With plain templates, only a case's tags and the names of its variables matter.
    """
    are_plain = all(one.is_plain for one in chain(templates, *rules.templates.values()))
    seen = set()
    for case in suite.active():
        kind = (case.tags, *case.variables)
        if every_one or mistakes or case.checks or case.turns or not are_plain or kind not in seen:
            yield case
        if not (case.checks or case.turns):
            seen.add(kind)


def _verify_tools(suite: Suite, case: Case, checks: Sequence[Check]) -> None:
    """Raise `UsageError` if a `tool_schema` check has no tools for this case, or one with an invalid schema."""
    for check in checks:
        if check.rule.type == "tool_schema":
            check.score(Sample(case.variables, Reply(), suite.spec.normalization, tools=case.tool_schemas))


def _shadowed(system: System, case: Case) -> list[str]:
    """Return the names that both the suite's `vars` and this case give."""
    if not system.shared:
        return []
    return [name for name in case.variables if normalize_name(name) in system.shared]


def find_single_braces(suite: Suite, used: frozenset[str], problems: Problems) -> None:
    """Add a problem where a prompt has `{name}` for `{{ name }}`, as it would be sent to the model unfilled."""
    unused = {normalize_name(name) for case in islice(suite.cases.values(), 1) for name in case.variables} - used
    for name in filter(None, (suite.spec.system, suite.spec.prompt)):
        path = posixpath.normpath(posixpath.join(suite.folder, name))
        if path not in suite.prompts or suite.spec.placeholders == "python":
            continue
        for number, line in enumerate(suite.prompts[path].lines, 1):
            for variable in re.findall(r"(?<!\{)\{ *(\w+) *\}", line):
                if normalize_name(variable) in unused:
                    where = f"{path}:{number}" if path in suite.files else f"{path}, line {number}"
                    fix = f"Write `{{{{ {variable} }}}}`. Or set `placeholders: python` in the suite."
                    problems.add(f"{where}: a variable takes two braces. {fix}")


def verify_attachments(suite: Suite, folder: Folder, where: str, problems: Problems) -> None:
    """Add a problem if `attachments` cannot be honoured, and a warning if a column seems to be missing from it."""
    columns = {normalize_name(name) for name in suite.spec.attachments}
    targets = suite.spec.targets.values()
    if columns and any(isinstance(target, HttpTarget) for target in targets):
        problems.add(f"{where}: refbot cannot send attachments to an `http` target. Give that target its own suite.")
    if columns and suite.cases and not problems.messages:
        present = {normalize_name(name) for case in suite.cases.values() for name in case.variables}
        for name in sorted(columns - present):
            problems.add(f"{where}: no case has the column {code_span(name)}. {suggestion(name, present)}")
    if not any(isinstance(target, ModelTarget) for target in targets):
        return
    for case in islice(suite.cases.values(), 1):
        for name, value in case.variables.items():
            if normalize_name(name) not in columns and isinstance(value, str) and _is_attachable(folder, value):
                problems.warnings.append(
                    f"{case.place}: {code_span(name)} names a file, which is not sent to the model. "
                    f"To send it, list {code_span(name)} under `attachments` in the suite."
                )


def _is_attachable(folder: Folder, name: str) -> bool:
    if len(name) > 200 or not media_type_of(name):
        return False
    try:
        return folder.files.read(folder.locate(name.removeprefix("file://"))) is not None
    except UsageError:
        return False
