"""Loads `refbot.yml`, and the files that it names, into a `Suite`."""

import posixpath
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from refbot.core.errors import UsageError
from refbot.core.files import Files
from refbot.core.targets import CommandTarget, HttpTarget, ModelTarget
from refbot.core.text import normalize_name
from refbot.suite.cases import CaseReader
from refbot.suite.documents import Document
from refbot.suite.folder import Folder
from refbot.suite.model import Case, Suite
from refbot.suite.problems import Problems, without_blanks
from refbot.suite.prompts import System, read_system
from refbot.suite.response_formats import with_response_formats
from refbot.suite.rules import BUILT_IN_JUDGE, RuleReader
from refbot.suite.spec import SuiteSpec
from refbot.templates import Template, filler
from refbot.wording import code_span, pluralize

RULE_KEYS = ("contracts", "checks", "aggregates")
# What an application's request holds besides the case's variables.
SUPPLIED = frozenset({"prompt", "messages"})
_PLACEHOLDERS = {"name": "suite", "cases": [], "targets": {"main": {"provider": "command", "run": ["true"]}}}


def load_suite(files: Files, path: str) -> Suite:
    """Load and validate the suite at `path`. Raise one `UsageError` that lists all of its mistakes."""
    folder, problems = Folder(files, path), Problems()
    document = folder.document(posixpath.basename(path))
    if not isinstance(document.data, dict):
        raise UsageError(f"{path}: a suite is a set of `key: value` lines. `refbot init` writes one to start from.")
    spec = with_response_formats(_settings(document, folder, problems), document, folder, problems)
    system = read_system(spec, document, folder, problems)
    templates = [*system.templates, *_target_templates(spec, document, problems)]

    rules = RuleReader(folder, problems, spec.normalization, {tool.name: tool.parameters for tool in spec.tools})
    checks = [
        *rules.checks(document.data.get("contracts"), "contract", document, ("contracts",)),
        *rules.checks(document.data.get("checks"), "check", document, ("checks",)),
    ]
    reads_all = any(isinstance(target, CommandTarget) for target in spec.targets.values())
    inputs: frozenset[str] = frozenset()
    if not reads_all:
        inputs = _names(templates).difference(system.shared)
        if spec.prompt:  # refbot supplies these names, so they are case variables only if the prompt itself reads them
            inputs -= SUPPLIED - _names(system.templates)
    used = inputs | _names([template for found in rules.templates.values() for template in found])
    problems_before = len(problems.messages)
    own_prompts = rules.judge_prompts.keys() - {BUILT_IN_JUDGE}
    opaque = reads_all or bool(own_prompts) or any(check.rule.type == "python" for check in checks)
    has_model = any(isinstance(target, ModelTarget) for target in spec.targets.values())
    reader = CaseReader(folder, problems, rules, inputs, used, opaque, conversations=has_model and not spec.prompt)
    cases = reader.read(document, spec.cases)
    if reader.conversations and not cases and not problems.messages:
        problems.add(f"{path}: `prompt` is missing. Name the file that holds it.")
    tags = (
        {tag for case in cases.values() for tag in case.tags}
        if cases and not reader.collisions and len(problems.messages) == problems_before
        else None
    )

    suite = Suite(
        path=path,
        spec=spec,
        cases=cases,
        checks=checks,
        aggregates=rules.aggregates(document, checks, tags),
        messages=system.messages,
        input_names=inputs
        or frozenset(normalize_name(name) for case in cases.values() for name in case.variables) - used,
        prompts=system.frozen,
        judge_prompts=rules.judge_prompts,
        files=frozenset(folder.read | system.watched),
        only_watched=frozenset(system.watched - folder.read),
        directory=lambda: posixpath.join(files.directory(), folder.path),
        variable_files=frozenset(system.variable_files),
        host_files=frozenset(system.host_files),
        upgraded=system.upgraded,
        warnings=problems.warnings,
        conversations=reader.conversations,
    )
    _verify_cases(suite, system, templates, rules, problems)
    _find_single_braces(suite, used, problems)
    if not problems.messages:
        for collision in reader.collisions:
            problems.add(collision)
    problems.raise_any()
    return suite


def _names(templates: Sequence[Template]) -> frozenset[str]:
    return frozenset(normalize_name(name) for template in templates for name in template.names)


def _settings(document: Document, folder: Folder, problems: Problems) -> SuiteSpec:
    """Validate the suite's keys, other than its rules.

    An invalid key is added to `problems` and replaced with a placeholder, so that the rest can still be validated.
    """
    data = {key: value for key, value in without_blanks(document.data).items() if key not in RULE_KEYS}
    if isinstance(data.get("tools"), str):
        folder.named_at, name = document.where("tools"), data.pop("tools")
        with problems.noted():
            data["tools"] = folder.data(name)
    if spec := problems.validated(SuiteSpec, data, document, (), also=RULE_KEYS):
        return spec

    def is_valid(key: str) -> bool:
        return Problems().validated(SuiteSpec, _PLACEHOLDERS | {key: data[key]}, document, ()) is not None

    return SuiteSpec.model_validate(_PLACEHOLDERS | {key: data[key] for key in data if is_valid(key)})


def _target_templates(spec: SuiteSpec, document: Document, problems: Problems) -> list[Template]:
    """Return the templates in the bodies of HTTP targets, and validate the `ignore` patterns of command targets."""
    templates: list[Template] = []
    for name, target in spec.targets.items():
        where = document.where("targets", name)
        with problems.noted():
            if isinstance(target, HttpTarget):
                filler(target.body, where, templates)
        if not isinstance(target, CommandTarget):
            continue
        for pattern in target.ignore:
            try:
                re.compile(pattern)
            except re.error as error:
                problems.add(f"{where}: {code_span(pattern)} is not a regular expression ({error}). Correct it.")
    return templates


def _verify_cases(
    suite: Suite, system: System, templates: Sequence[Template], rules: RuleReader, problems: Problems
) -> None:
    """Add a problem for each case that cannot fill a template or has no check, before any call is paid for."""
    cases_by_message: dict[str, dict[str, Case]] = {}
    supplied: dict[str, Any] = {"prompt": "", "messages": []} if suite.spec.prompt else {}
    has_body = any(isinstance(target, HttpTarget) for target in suite.spec.targets.values())
    loaded_cleanly = not problems.messages
    for case in suite.cases.values():
        if case.suspended:
            continue
        checks = suite.checks_for(case)
        if not checks and loaded_cleanly:
            message = f"{suite.path}: no check or contract applies. Add one under `checks:`."
            cases_by_message.setdefault(message, {})[case.id] = case
        variables = supplied | case.variables if has_body else case.variables
        for name in _shadowed(system, case):
            message = f"{suite.path}: {code_span(name)} is both in `vars` and in a case. Rename one of them."
            cases_by_message.setdefault(message, {})[case.id] = case
        for template in (*templates, *(t for check in checks for t in rules.templates[check.rule.name])):
            try:
                template.verify(system.with_shared(variables) if template in system.templates else variables)
            except UsageError as error:
                cases_by_message.setdefault(str(error), {})[case.id] = case
    for message, found in cases_by_message.items():
        cases = list(found.values())
        others = f" and {pluralize(len(cases) - 1, 'other')}" if len(cases) > 1 else ""
        problems.add(f"{message} This is in the case {code_span(cases[0].id)} at {cases[0].place}{others}.")


def _shadowed(system: System, case: Case) -> list[str]:
    """Return the names that both the suite's `vars` and this case give."""
    if not system.shared:
        return []
    return [name for name in case.variables if normalize_name(name) in system.shared]


def _find_single_braces(suite: Suite, used: frozenset[str], problems: Problems) -> None:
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
