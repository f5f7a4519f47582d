"""Converts a promptfoo configuration into the parts of a suite, and names whatever it cannot convert exactly."""

import posixpath
from typing import Any

from pydantic import ValidationError

from refbot.authoring.draft import CannotCarry, CheckTrial, Draft, Imported, Json, Losses, share_checks, unique
from refbot.authoring.promptfoo import prompts, providers
from refbot.authoring.promptfoo.assertions import CaseChecks
from refbot.authoring.promptfoo.cases import all_tests, combinations, given_variables
from refbot.authoring.promptfoo.source import Source
from refbot.core.errors import UsageError
from refbot.core.fields import listed
from refbot.core.files import MAX_FILE_BYTES, too_large
from refbot.core.text import as_text, slug
from refbot.core.wording import code_span
from refbot.suite.case_files import MAX_CASES, too_many_cases
from refbot.suite.folder import Folder
from refbot.suite.spec import Tool

_KEYS = ("description", "prompts", "providers", "targets", "tests", "scenarios", "defaultTest", "evaluateOptions")
_TEST_KEYS = ("description", "vars", "assert", "options", "threshold")
_OPTIONS = ("provider", "transform", "disableVarExpansion", "disableDefaultAsserts")
_MAX_SAMPLES = 50


def read(draft: Draft, path: str, fallback: Json) -> Imported:
    """Convert the configuration at `path`. `fallback` is the target if none of its providers can be converted."""
    folder = Folder(draft, path)
    config = folder.data(posixpath.basename(path))
    if not isinstance(config, dict) or not config.get("prompts"):
        raise UsageError(f"{path}: this has no `prompts`, so it is not a promptfoo configuration.")
    folder.named_at = path
    source = Source(folder, config, draft, Losses())
    source.losses.add_unknown(config, (*_KEYS, "$schema"), "key")

    targets, carried = _targets(source)
    if not targets:
        targets = {"main": fallback}
        source.losses.add(f"No provider was carried over, so the target is {code_span(fallback['model'])}. Edit it.")
    tools = _tools(source, carried)
    cases = _cases(source, list(targets.values()), carried, tools)
    names = prompts.convert(source, cases)
    # promptfoo neither trims a reply nor reads JSON out of a code fence.
    settings = {"normalization": "strict", **_samples(source), "targets": targets}
    lists = {"tools": tools, "checks": share_checks(cases, source.losses)}
    settings |= {key: items for key, items in lists.items() if items}
    return Imported(slug(str(config.get("description") or "")), names, settings, cases, source.losses)


def _targets(source: Source) -> tuple[dict[str, Json], list[Json]]:
    """Return the targets by name, and the providers from which they came."""
    targets: dict[str, Json] = {}
    carried = []
    for listing in listed(source.config.get("providers") or source.config.get("targets") or []):
        for provider in map(providers.spelled_out, listed(source.loaded(listing))):
            try:
                target = providers.tested_target(source, provider)
            except CannotCarry as reason:
                source.losses.add(f"The provider {code_span(providers.shown_id(provider))} was left out. {reason}")
                continue
            name = slug(str(provider.get("label") or target.get("model") or provider["id"])) or "main"
            targets[unique(name, targets)] = target
            carried.append(provider)
    return targets, carried


def _agreed(source: Source, values: list[Any], what: str) -> Any:
    """Return the value that all providers have for a setting, or None if they differ."""
    if any(value != values[0] for value in values):
        source.losses.add(f"The providers differ in {what}, which a suite has only once, so it was left out.")
        return None
    return values[0] if values else None


def _provider_tools(source: Source, provider: Json) -> list[Json]:
    """Return a provider's tools in refbot's form, whichever API they were written for."""
    tools = []
    for item in listed((provider.get("config") or {}).get("tools") or []):
        for tool in listed(source.loaded(item)):
            try:
                if isinstance(tool, dict) and tool.get("type", "function") != "function":
                    source.losses.add_unknown([str(tool["type"])], (), "built-in tool")
                else:
                    tools.append(Tool.model_validate(tool).model_dump(exclude_defaults=True))
            except ValidationError:
                source.losses.add("A tool was left out, because it is not a plain function with a JSON Schema.")
    return tools


def _tools(source: Source, carried: list[Json]) -> list[Json]:
    tools = _agreed(source, [_provider_tools(source, provider) for provider in carried], "`tools`") or []
    if tools:
        source.losses.add(
            "Checks on text no longer see tool calls as JSON; give them `tool` or use `tool_called`. "
            "Code gets the calls in the shape of OpenAI's Chat Completions, without their ids."
        )
    return tools


def _samples(source: Source) -> Json:
    options = source.config.get("evaluateOptions") or {}
    is_valid = options.get("repeat") in range(1, _MAX_SAMPLES + 1)
    source.losses.add_unknown(options, ["repeat"] if is_valid else [], "option")
    if not is_valid or options["repeat"] == 1:
        return {}
    source.losses.add("`repeat` is now `samples`, and a case passes a check if most of its samples do.")
    return {"samples": options["repeat"]}


def _parses_replies(source: Source, targets: list[Json]) -> bool:
    """Return True if promptfoo parses the replies as JSON before it applies the assertions."""
    formats = [target.get("params", {}).get("response_format") for target in targets]
    parses = [isinstance(one, dict) and one.get("type") == "json_schema" for one in formats]
    if any(parses):
        source.losses.add("Checks on text now read a structured reply as it was sent, with its own spacing.")
    return bool(_agreed(source, parses, "whether code gets the reply as parsed JSON"))


def _options(source: Source, test: Json, place: str) -> Json:
    """Return a test's options, and name the parts of the test that are not read."""
    options = test.get("options") or {}
    source.losses.add_unknown(test, _TEST_KEYS, "test key", place)
    source.losses.add_unknown(options, _OPTIONS, "option", place)
    if test.get("threshold") is not None:
        source.losses.add("A test's `threshold` was left out, so each of its checks must pass by itself.", place)
    return dict(options)


def _cases(source: Source, targets: list[Json], carried: list[Json], tools: list[Json]) -> list[Json]:
    """Return the cases, each with all of its checks."""
    default = source.loaded(source.config.get("defaultTest")) or {}
    default_options, default_variables = _options(source, default, "defaultTest"), given_variables(source, default)
    transform = _agreed(source, [provider.get("transform") for provider in carried], "`transform`")
    parses = _parses_replies(source, targets)
    trial = CheckTrial(source.draft, {tool["name"]: Tool(**tool).parameters for tool in tools})
    cases: dict[str, Json] = {}
    size = 0
    for number, test in enumerate(all_tests(source), 1):
        name = slug(str(test.get("description") or "")) or f"test-{number}"
        options = default_options | _options(source, test, name)
        inherited = [] if options.get("disableDefaultAsserts") else default.get("assert")
        transforms = [one for one in (transform, options.get("transform")) if one]
        given = default_variables | given_variables(source, test)
        for variables in combinations(source, given, name, expand=not options.get("disableVarExpansion")):
            case = {"id": unique(name, cases)} | variables
            checks = CaseChecks(source, trial, targets, case, options.get("provider"), transforms, parses)
            case["checks"] = [*checks.convert(inherited), *checks.convert(test.get("assert"))]
            cases[case["id"]] = case
            size += len(as_text(case))
            if size > MAX_FILE_BYTES:
                raise too_large(f"{source.folder.suite_path}, with all of its cases written out")
            if len(cases) > MAX_CASES:
                raise too_many_cases(source.folder.suite_path)
    if not cases:
        raise UsageError(f"{source.folder.suite_path}: it has no test that can be read without running code.")
    return list(cases.values())
