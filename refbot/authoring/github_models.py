"""Converts the model, test data and evaluators of a GitHub Models `.prompt.yml` into the parts of a suite."""

import posixpath
import re

from refbot.authoring.draft import CannotCarry, CheckTrial, Draft, Imported, Json, Losses, share_checks, without_place
from refbot.authoring.ended_models import ENDED, ENDING
from refbot.core.errors import UsageError
from refbot.core.fields import as_typed, as_values
from refbot.core.text import as_text, normalize_name, slug
from refbot.core.wording import code_span
from refbot.suite.cases import RESERVED
from refbot.suite.documents import parse_json
from refbot.suite.folder import Folder
from refbot.suite.prompt_files import from_github

_KEYS = ("name", "description", "model", "modelParameters", "responseFormat", "jsonSchema", "messages", "testData")
_PARAMS = {"maxTokens": "max_tokens", "temperature": "temperature", "topP": "top_p"}
_COMPARISONS = ("equals", "contains", "startsWith", "endsWith")  # GitHub uses only the first of these that is set.
_PLACEHOLDER = re.compile(r"\{\{([\w -]+)\}\}")


def read(draft: Draft, path: str, fallback: Json) -> Imported:
    """Convert the file at `path`. It stays the suite's prompt. `fallback` is the target if its model has ended."""
    data, losses = Folder(draft, path).document(posixpath.basename(path)).data, Losses()
    if not (isinstance(data, dict) and data.get("messages") and data.get("model")):
        raise UsageError(f"{path}: this lacks `messages` or `model`, so it is not a prompt of GitHub Models.")
    if not data.get("testData"):
        raise UsageError(f"{path}: it has no `testData`, so there are no cases. Add some, and run this again.")
    losses.add_unknown(data, (*_KEYS, "evaluators"), "key")
    losses.add("Only `messages` is read from the file from now on. The model, its settings and the tests are copies.")
    trial, cases = CheckTrial(draft, {}), []
    for number, row in enumerate(as_typed(data["testData"]), 1):
        case = {"id": f"test-{number}"} | _variables(row, data, losses)
        checks = []
        for evaluator in as_typed(data.get("evaluators") or []):
            try:
                check = {"name": str(evaluator.get("name") or "evaluator")} | _check(evaluator, row, losses)
                trial.verify(check, case)
                checks.append(check)
            except CannotCarry as reason:
                losses.add(f"The evaluator {code_span(evaluator.get('name'))} was left out. {reason}", case["id"])
        cases.append(case | {"checks": checks})
    settings: Json = {"targets": {"main": _target(path, data, fallback, losses)}}
    if shared := share_checks(cases, losses):
        settings["checks"] = shared
    name = slug(str(data.get("name") or posixpath.basename(path).partition(".")[0]))
    return Imported(name, [draft.relative(path)], settings, cases, losses)


def _variables(row: Json, data: Json, losses: Losses) -> Json:
    """Return a row's variables, without those whose names mean something else in a case."""
    used = _PLACEHOLDER.findall(as_text(as_typed(data["messages"])))
    clashes = [name for name in row if normalize_name(name) in (*RESERVED, "tools") and name not in used]
    losses.add_unknown(clashes, (), "variable")
    for name, value in row.items():
        if name in used and isinstance(value, list | dict):
            losses.add(f"The variable {code_span(name)} is not text, and is now sent as JSON.")
    return {name: value for name, value in row.items() if name not in clashes}


def _target(path: str, data: Json, fallback: Json, losses: Losses) -> Json:
    given = as_values(data.get("modelParameters") or {})
    losses.add_unknown(given, _PARAMS, "model parameter")
    params = {_PARAMS[key]: value for key, value in given.items() if key in _PARAMS}
    if data.get("responseFormat"):
        params["response_format"] = {"type": data["responseFormat"]}
    if (schema := data.get("jsonSchema")) and data.get("responseFormat") == "json_schema":
        parsed = parse_json(f"{path}, in `jsonSchema`", schema).data if isinstance(schema, str) else schema
        params["response_format"]["json_schema"] = as_values(parsed)
    elif schema:
        losses.add("The key `jsonSchema` was left out, because `responseFormat` is not `json_schema`.")
    vendor, _, model = str(data["model"]).rpartition("/")
    target = {"provider": "openai", "model": model}
    if vendor not in ("", "openai") or model in ENDED or model in ENDING or "base_url" in fallback:
        target = fallback
    if "params" in target and "max_tokens" in params:  # The default model takes this limit only by its newer name.
        params["max_completion_tokens"] = params.pop("max_tokens")
    losses.add(f"GitHub Models has closed, so the target is {code_span(target['model'])} at its provider. Check that.")
    params = fallback.get("params", {}) | params if target is fallback else params
    return target | {"reasoning": "keep"} | ({"params": params} if params else {})


def _check(evaluator: Json, row: Json, losses: Losses) -> Json:
    losses.add_unknown(evaluator, ("name", "string", "llm", "uses"), "evaluator key")
    if not evaluator.get("string"):
        raise CannotCarry("Only `string` evaluators are converted. Write a `judge` check for it: see docs/checks.md.")
    given = evaluator["string"]
    kind = next((key for key in _COMPARISONS if given.get(key) not in (None, "")), None)
    losses.add_unknown(given, [kind or ""], "string comparison")
    if kind is None:
        raise CannotCarry("It has no comparison that refbot knows.")
    text = as_text(given[kind])
    if kind in ("startsWith", "endsWith"):  # A pattern is not a template, so each case gets its own.
        filled = re.escape(_PLACEHOLDER.sub(lambda match: as_text(row.get(match[1], match[0])), text))
        return {"type": "regex", "pattern": f"^{filled}" if kind == "startsWith" else f"{filled}$", "ignore_case": True}
    try:
        value = from_github(text, "evaluator")
    except UsageError as error:
        raise CannotCarry(without_place(error)) from None
    if kind == "equals":
        return {"type": "equals", "value": value}
    return {"type": "contains", "value": [value], "ignore_case": True}
