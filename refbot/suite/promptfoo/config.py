"""Converts a promptfoo configuration into the parts of a suite, and lists what could not be converted."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

from refbot.core.errors import UsageError
from refbot.core.fields import as_typed, as_values, listed
from refbot.core.files import Files
from refbot.core.text import slug
from refbot.suite import tables
from refbot.suite.documents import parse_json
from refbot.suite.folder import Folder
from refbot.suite.promptfoo import assertions, providers
from refbot.suite.tables import MAX_CASES
from refbot.wording import code_span

Json = dict[str, Any]
FILE = "file://"
_READ = {"description", "prompts", "providers", "targets", "tests", "defaultTest", "evaluateOptions", "$schema"}
_CODE = re.compile(r"\.(py|[cm]?[jt]s)(:\w+)?$")
_FILE_NAME = re.compile(r"\S+\.(txt|md|j2|json|jsonl|ya?ml|csv|xlsx|py|[cm]?[jt]s)(:\w+)?")
_CHAT = (".json", ".yml", ".yaml")


@dataclass
class Carried:
    """The parts of a suite that were converted from a promptfoo configuration."""

    name: str = ""
    prompts: list[tuple[str, str]] = field(default_factory=list)  # the file's ending, and its text
    settings: Json = field(default_factory=dict)  # the rest of the suite
    cases: list[Json] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # a description of each thing that could not be converted


def read(files: Files, path: str) -> Carried:
    """Read and convert the promptfoo configuration at `path`. Raise `UsageError` if it is not a valid one."""
    folder = Folder(files, path)
    config = folder.document(posixpath.basename(path)).data
    if not isinstance(config, dict) or not config.get("prompts"):
        raise UsageError(f"{path}: this has no `prompts`, so it is not a promptfoo configuration.")
    folder.named_at = path
    try:
        return _Reader(folder, config).carried()
    except (AttributeError, TypeError, KeyError, RecursionError):
        raise UsageError(
            f"{path}: a value has a shape that promptfoo does not take. Run `promptfoo validate`."
        ) from None


class _Reader:
    def __init__(self, folder: Folder, config: Json) -> None:
        self.folder, self.config = folder, config
        self.left = [f"the key {code_span(key)}" for key in config if key not in _READ]
        self.default: Json = self._loaded(config.get("defaultTest")) or {}
        self.targets: dict[str, Json] = {}

    def carried(self) -> Carried:
        """Convert the whole configuration: its providers, options, assertions, tests and prompts."""
        settings: Json = {"targets": self.targets}
        for listing in listed(self.config.get("providers") or self.config.get("targets") or []):
            for provider in map(providers.spelled_out, listed(self._loaded(listing))):
                if converted := providers.target(provider, self.left):
                    self.targets[_unique(slug(str(provider.get("label") or converted["model"])), self.targets)] = (
                        converted
                    )
                    if tools := self._loaded((provider.get("config") or {}).get("tools")):
                        settings["tools"] = as_values(tools)
        options = as_values(self.config.get("evaluateOptions") or {})
        if "repeat" in options:
            settings["samples"] = options.pop("repeat")
        self.left += [f"the option {code_span(key)}" for key in options]
        if checks := self._checks(self.default, "`defaultTest`"):
            settings["checks"] = checks
        cases: dict[str, Json] = {}
        for number, test in enumerate(self._tests(self.config.get("tests") or []), 1):
            name = slug(str(test.get("description") or "")) or f"test-{number}"
            own = self._checks(test, f"the test {code_span(name)}")
            for variables in self._variables(test, name):
                case = _unique(name, cases)
                cases[case] = {"id": case} | variables | ({"checks": own} if own else {})
        prompts = list(self._prompts(self.config["prompts"]))
        left = [f"{text} ({times} times)" if times > 1 else text for text, times in Counter(self.left).items()]
        return Carried(slug(str(self.config.get("description") or "")), prompts, settings, list(cases.values()), left)

    def _loaded(self, value: Any) -> Any:
        """Return the content of a `file://` value. Any other value, or one that names code, is returned unchanged."""
        if not (isinstance(value, str) and value.startswith(FILE)) or _CODE.search(value):
            return value
        name = value.removeprefix(FILE)
        return self.folder.document(name).data if name.endswith(_CHAT) else self.folder.text(name).strip()

    def _files(self, value: str, what: str) -> list[str]:
        """Return the files that `value` names. Code and URLs give no files, and are noted as not converted."""
        name = value.removeprefix(FILE)
        if _CODE.search(name) or "://" in name or name.startswith("exec:"):
            self.left.append(f"the {what} from {code_span(name)}")
            return []
        if name.endswith("/"):
            name += "*"
        return self.folder.matching(name)

    def _prompts(self, value: Any) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict) and not {"raw", "id"} & set(value):
            value = list(value)  # a mapping from each prompt to its label
        for item in listed(value):
            text = str(item.get("raw") or item["id"]) if isinstance(item, dict) else str(item)
            if not (text.startswith((FILE, "exec:")) or _FILE_NAME.fullmatch(text)):
                yield ".json" if re.match(r'\s*\[\s*\{\s*"', text) else ".md", text
                continue
            for name in self._files(text, "prompt"):
                ending = posixpath.splitext(name)[1]
                data = self.folder.document(name).data if ending in _CHAT else None
                if isinstance(data, list) and not any(isinstance(one, dict) and "role" in one for one in data):
                    yield from self._prompts(data)
                elif ending == ".txt":  # one file can hold several
                    yield from ((".md", part) for part in re.split(r"\n---\n", self.folder.text(name)) if part.strip())
                else:
                    yield ending if ending in _CHAT else ".md", self.folder.text(name)

    def _tests(self, value: Any) -> Iterator[Json]:
        for item in listed(value):
            if isinstance(item, dict) and "path" not in item:
                yield item
                continue
            for name in self._files(str(item["path"] if isinstance(item, dict) else item), "tests"):
                if name.endswith(_CHAT):
                    yield from self._tests(self.folder.document(name).data)
                elif name.endswith(".jsonl"):
                    yield from (
                        parse_json(name, line).data for line in self.folder.text(name).split("\n") if line.strip()
                    )
                else:
                    known = frozenset({"__expected", "__expected1", "__description"})
                    rows = (
                        tables.read_workbook(name, self.folder.bytes(name), "", known)
                        if name.endswith(".xlsx")
                        else tables.read_text(name, self.folder.text(name), known)
                    )
                    yield from (_from_row(row) for _, row in rows)

    def _variables(self, test: Json, name: str) -> Iterator[Json]:
        """Return each combination of a test's variables. promptfoo makes a test for each item of a list of texts."""
        given = {**self._loaded(self.default.get("vars") or {}), **self._loaded(test.get("vars") or {})}
        whole = any((part.get("options") or {}).get("disableVarExpansion") for part in (self.default, test))
        choices = []
        for key, value in given.items():
            spread = isinstance(value, list) and value and isinstance(value[0], str) and not whole
            if isinstance(value, str) and value.startswith(FILE) and _CODE.search(value):
                self.left.append(f"the computed variable {code_span(key)} of the test {code_span(name)}")
            choices.append([as_typed(self._loaded(one)) for one in (value if spread else [value])])
        return (dict(zip(given, chosen, strict=True)) for chosen in islice(product(*choices), MAX_CASES + 1))

    def _checks(self, test: Json, whose: str) -> list[Json]:
        options = test.get("options") or {}
        self.left += [
            f"{code_span(key)} of {whose}" for key in test if key not in ("description", "vars", "assert", "options")
        ]
        self.left += [
            f"the option {code_span(key)} of {whose}"
            for key in options
            if key not in ("provider", "disableVarExpansion")
        ]

        def judge(provider: Any) -> Json | None:
            named = provider or options.get("provider") or (self.default.get("options") or {}).get("provider")
            if named:
                return providers.target(providers.spelled_out(named), self.left)
            return next(iter(self.targets.values()), None)

        checks = []
        for assertion in (one for item in listed(test.get("assert") or []) for one in listed(self._loaded(item))):
            computed = str(assertion.get("value")).startswith(FILE) and _CODE.search(str(assertion["value"]))
            loaded = assertion | {"value": self._loaded(assertion.get("value"))}
            converted = None if computed else assertions.check(loaded, judge)
            if converted:
                checks.append(converted)
            else:
                self.left.append(
                    f"the assertion {code_span(assertion.get('type') or assertion.get('$ref'))} of {whose}"
                )
        return checks


def _from_row(row: dict[str, str]) -> Json:
    expected = [assertions.from_cell(cell) for key, cell in row.items() if key.startswith("__expected") and cell]
    special = {key.removeprefix("__"): cell for key, cell in row.items() if key.startswith("__") and cell}
    variables = {key: cell for key, cell in row.items() if not key.startswith("__")}
    return {key: cell for key, cell in special.items() if not key.startswith("expected")} | {
        "vars": variables,
        "assert": expected,
    }


def _unique(name: str, taken: Json) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate
