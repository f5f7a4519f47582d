"""Loads `refbot.yml`, and the files that it names, into a `Suite`."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from refbot.core.errors import UsageError
from refbot.core.fields import as_values
from refbot.core.files import Files
from refbot.core.targets import CommandTarget, HttpTarget, ModelTarget, TestsTarget
from refbot.core.templates import Template, filler
from refbot.core.text import normalize_name
from refbot.core.wording import code_span, format_names
from refbot.suite.attachments import AttachmentReader
from refbot.suite.cases import CaseReader
from refbot.suite.depends import find_lock_files, find_system_files
from refbot.suite.documents import Document
from refbot.suite.extends import RULE_KEYS, with_shared_settings
from refbot.suite.folder import Folder
from refbot.suite.model import Case, Suite
from refbot.suite.problems import Problems, without_blanks
from refbot.suite.prompt_settings import FILE_ENDINGS, find_overridden, with_file_settings
from refbot.suite.prompts import read_system
from refbot.suite.rules import BUILT_IN_JUDGE, RuleReader, Vet
from refbot.suite.spec import SuiteSpec
from refbot.suite.test_checks import declared_checks
from refbot.suite.verify import find_single_braces, verify_attachments, verify_cases

# What an application's request holds besides the case's variables.
SUPPLIED = frozenset({"prompt", "messages"})
_PLACEHOLDERS = {"name": "suite", "cases": [], "targets": {"main": {"provider": "command", "run": ["true"]}}}


def with_response_formats(spec: SuiteSpec, document: Document, folder: Folder, problems: Problems) -> SuiteSpec:
    """Return the settings with each `response_format: schema.json` replaced by what the API takes."""
    targets = dict(spec.targets)
    for name, target in spec.targets.items():
        if not isinstance(target, ModelTarget) or target.api != "openai":
            continue
        file = target.params.get("response_format")
        if isinstance(file, str) and file.lower().endswith(".json"):
            folder.named_at = document.where("targets", name, "params", "response_format")
            with problems.noted():
                params = target.params | {"response_format": _read_format(folder, file)}
                targets[name] = target.model_copy(update={"params": params})
    return spec.model_copy(update={"targets": targets})


def _read_format(folder: Folder, file: str) -> dict[str, Any]:
    data = folder.data(file)
    if not isinstance(data, dict):
        raise UsageError(f"{folder.locate(file)}: a `response_format` is a JSON object. Write a JSON Schema there.")
    if data.get("type") in ("json_schema", "json_object", "text"):
        return data
    named = data if {"name", "schema"} <= data.keys() else {"name": "response", "schema": data}
    return {"type": "json_schema", "json_schema": named}


def load_suite(files: Files, path: str, vet: Vet = lambda _check, _place: None) -> Suite:
    """Load and validate the suite at `path`. Raise one `UsageError` that lists all of its mistakes."""
    folder, problems = Folder(files, path), Problems()
    document = folder.document(posixpath.basename(path))
    if not isinstance(document.data, dict):
        raise UsageError(f"{path}: a suite is a set of `key: value` lines. `refbot init` writes one to start from.")
    document = with_shared_settings(document, folder)
    spec = with_response_formats(_settings(document, folder, problems), document, folder, problems)
    folder.reading = "prompts"
    system = read_system(spec, document, folder, problems)
    folder.reading = "settings"
    depends, test_files = find_system_files(spec, document, folder, problems)
    runs_tests = _runs_tests(document.data)
    named = {
        name: value for one in system.settings.values() for name, value in as_values(one).items() if value is not None
    }
    spec = with_file_settings(spec, named)
    overridden = find_overridden(spec, named)
    _report_settings(spec, overridden, ", ".join(system.settings), document, problems)
    templates = [*system.templates, *_target_templates(spec, document, problems)]

    rules = RuleReader(folder, problems, spec.normalization, {tool.name: tool.parameters for tool in spec.tools}, vet)
    checks = [
        *rules.checks(document.data.get("contracts"), "contract", document, ("contracts",)),
        *rules.checks(document.data.get("checks"), "check", document, ("checks",)),
    ]
    if runs_tests:
        _refuse_other_keys(spec, document, problems)
        checks = declared_checks(document.data.get("aggregates"))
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
    attachment_columns = frozenset(map(normalize_name, spec.attachments))
    reader = CaseReader(
        folder,
        problems,
        rules,
        inputs,
        used,
        opaque,
        conversations=has_model and not spec.prompt,
        sends_tools=has_model and "tools" not in used,
        attachment_columns=attachment_columns,
        attachments=AttachmentReader(folder),
    )
    folder.reading = "cases"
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
        input_names=(inputs or _columns(cases.values()) - used) | attachment_columns,
        prompts=system.frozen,
        judge_prompts=rules.judge_prompts,
        files=frozenset(folder.read | system.watched),
        data_files=folder.data_files,
        only_watched=frozenset(system.watched - folder.read),
        directory=lambda: posixpath.join(files.directory(), folder.path),
        variable_files=frozenset(system.variable_files),
        host_files=frozenset(system.host_files),
        shared_files=document.shared_files,
        file_settings=named,
        overridden=overridden,
        depends=depends,
        test_files=test_files,
        lock_files=find_lock_files(spec, folder),
        warnings=problems.warnings,
        conversations=reader.conversations,
    )
    verify_attachments(suite, folder, document.where("attachments"), problems)
    verify_cases(suite, system, templates, rules, problems)
    find_single_braces(suite, used, problems)
    if not problems.messages:
        for collision in reader.collisions:
            problems.add(collision)
    problems.raise_any()
    return suite


def _runs_tests(data: dict[str, Any]) -> bool:
    targets = data["targets"].values() if isinstance(data.get("targets"), dict) else ()
    return any(isinstance(one, dict) and one.get("provider") == "tests" for one in targets)


def _refuse_other_keys(spec: SuiteSpec, document: Document, problems: Problems) -> None:
    """Add a problem for each setting that a test command cannot honour."""
    unused = ("prompt", "system", "vars", "tools", "cases", "attachments", "checks", "contracts", "samples")
    for key in (key for key in unused if document.data.get(key)):
        problems.add(f"{document.where(key)}: a test command brings its own tests, so `{key}` is not used. Remove it.")
    if not problems.messages and not all(isinstance(target, TestsTarget) for target in spec.targets.values()):
        problems.add(f"{document.where('targets')}: a test command shares no cases. Give it a suite of its own.")


def _names(templates: Sequence[Template]) -> frozenset[str]:
    return frozenset(normalize_name(name) for template in templates for name in template.names)


def _columns(cases: Iterable[Case]) -> frozenset[str]:
    return frozenset(normalize_name(name) for case in cases for name in case.variables)


def _report_settings(
    spec: SuiteSpec, overridden: Collection[str], file: str, document: Document, problems: Problems
) -> None:
    for name, target in spec.targets.items():
        if isinstance(target, ModelTarget) and not target.model:
            problems.add(f"{document.where('targets', name)}: `model` is missing, here and in the prompt file. Add it.")
    if overridden:
        names = format_names(sorted(overridden), 10)
        problems.warnings.append(f"{file}: the suite does not match this file's {names}. refbot sends the suite's own.")


def _settings(document: Document, folder: Folder, problems: Problems) -> SuiteSpec:
    """Validate the suite's keys, other than its rules.

    An invalid key is added to `problems` and replaced with a placeholder, so that the rest can still be validated.
    """
    data = {key: value for key, value in without_blanks(document.data).items() if key not in RULE_KEYS}
    if _runs_tests(data):
        data.setdefault("cases", [])
    if isinstance(data.get("tools"), str):
        folder.named_at, name = document.where("tools"), data.pop("tools")
        with problems.noted():
            data["tools"] = folder.data(name)
    prompts = (str(data.get(key)).lower() for key in ("prompt", "system"))
    if any(name.endswith(FILE_ENDINGS) for name in prompts) and isinstance(data.get("targets"), dict):
        # The prompt file may name the model.
        data["targets"] = {
            n: {"model": ""} | one if isinstance(one, dict) else one for n, one in data["targets"].items()
        }
    if spec := problems.validated(SuiteSpec, data, document, (), also=(*RULE_KEYS, "extends")):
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
