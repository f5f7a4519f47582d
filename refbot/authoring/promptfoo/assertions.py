"""Converts promptfoo's assertions, with their JavaScript regular expressions, into checks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from refbot.authoring.draft import CannotCarry, CheckTrial, Json, literal, with_line_end, without_place
from refbot.authoring.promptfoo import nunjucks, providers
from refbot.authoring.promptfoo.code import program_check, read_code
from refbot.authoring.promptfoo.source import Source, is_file
from refbot.core.errors import UsageError
from refbot.core.fields import as_values, listed
from refbot.core.templates import template
from refbot.core.text import as_text
from refbot.core.wording import code_span
from refbot.suite.cases import RESERVED
from refbot.suite.documents import parse_yaml

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\(\?(?:<[=!]|[:=!])?|[*+?}]\+|\{,|.", re.DOTALL)
# JavaScript's digits and word characters are ASCII, and its `$` does not match before a last line end.
_IN_CLASS = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_OUTSIDE = {
    "$": r"\Z",
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\w": "[A-Za-z0-9_]",
    r"\W": "[^A-Za-z0-9_]",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
}
_SAME_ESCAPE = re.compile(r"\\[sSnrtfv\W]")
_DIFFERENT = re.compile(r"\(\?(?![:=!]|<[=!])|[*+?}]\+|\{,|\[\^?\]|\[.*\[:", re.DOTALL)
_ITEM = re.compile(r'[\s,]*(?:"(?P<quoted>(?:\\["\\]|""|[^"])*)"\s*(?=,|\Z)|(?P<plain>[^\s,][^,]*))')
_CODE = {"python": "python3", "javascript": "node"}
_TEXT = re.compile(r"equals|i?contains(-any|-all)?|starts-with|regex|is-json")
_JUDGED = {"llm-rubric": "rubric", "model-graded-closedqa": "rubric", "factuality": "expected"}
_KEYS = ("type", "value", "metric", "weight", "transform")
# The further keys that each type reads.
_OWN_KEYS = {
    **dict.fromkeys(_CODE, ("threshold", "config")),
    **dict.fromkeys([*_JUDGED, "context-faithfulness"], ("provider",)),
    **dict.fromkeys(["cost", "latency"], ("threshold",)),
    "similar": ("threshold", "provider"),
}
_DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}  # promptfoo's validator goes by this draft.


def from_javascript(pattern: str) -> str | None:
    """Return a pattern for the `regex` check that matches the same texts, or None if that is not certain."""
    translated = []
    for token in _TOKEN.findall(pattern):
        if _DIFFERENT.match(token):
            return None
        if token.startswith("["):
            token = re.sub(r"\\.", lambda escape: _IN_CLASS.get(escape[0], escape[0]), token)
        if token not in _OUTSIDE and not all(map(_SAME_ESCAPE.fullmatch, re.findall(r"\\.", token))):
            return None
        translated.append(_OUTSIDE.get(token, token))
    return "".join(translated)


def split_items(text: str) -> list[str]:
    """Split a text at its commas. An item in double quotes may hold commas, and `""` or `\\"` for a quote."""
    items = []
    for match in _ITEM.finditer(text):
        if match["quoted"] is not None:
            items.append(re.sub(r'\\(["\\])|"(")', lambda escape: escape[1] or escape[2], match["quoted"]))
        elif match["plain"].startswith('"'):
            raise CannotCarry("A quote in its list is not closed before the next comma.")
        else:
            items.append(match["plain"].strip())
    return items


class CaseChecks(Struct, frozen=True):
    """Converts the assertions of one case."""

    source: Source
    trial: CheckTrial
    targets: Sequence[Json]
    case: Json
    grader: Any  # the test's `options.provider`
    transforms: Sequence[Any]  # those of the provider and the test
    parses: bool  # true if promptfoo parses the reply, as it does for a `response_format` with a schema

    def convert(self, assertions: Any) -> Iterator[Json]:
        """Yield a check for each assertion that has one, and name the others."""
        for item in listed(self.source.loaded(assertions) or []):
            for assertion in listed(self.source.loaded(item)):
                if assertion.get("type") == "assert-set":
                    self.source.losses.add_unknown(assertion, ("type", "assert"), "`assert-set` key", self.case["id"])
                    yield from self.convert(assertion.get("assert"))
                    continue
                try:
                    check = self._check(assertion)
                    self.trial.verify(check, {k: v for k, v in self.case.items() if k not in RESERVED})
                    yield check
                    if check["type"] == "tool_schema":  # promptfoo also fails a reply that calls no tool.
                        yield {"type": "no_tool_called", "negate": True}
                except CannotCarry as reason:
                    self._name(f"The assertion {code_span(assertion.get('type'))} was left out. {reason}")

    def _name(self, sentence: str) -> None:
        self.source.losses.add(sentence, self.case["id"])

    def _check(self, assertion: Json) -> Json:
        name = str(assertion.get("type"))
        kind = name.removeprefix("not-")
        if assertion.get("weight") == 0:
            raise CannotCarry("With a weight of 0, it could never fail a test.")
        transforms = [*self.transforms, *filter(None, [assertion.get("transform")])]
        try:
            if kind in _CODE:
                check = self._code(assertion, name, transforms)
            elif _TEXT.fullmatch(kind):
                check = self._text(self._value(assertion), name, transforms)
            else:
                check = self._other(assertion, kind, negate=kind != name)
                if transforms and kind not in ("cost", "latency"):
                    raise CannotCarry(
                        "It cannot follow a `transform`. To read one field of a reply, a check has `path`."
                    )
        except UsageError as error:
            raise CannotCarry(without_place(error)) from None
        known = (*_KEYS, *_OWN_KEYS.get(kind, ()))
        self.source.losses.add_unknown(assertion, known, f"{code_span(kind)} key", self.case["id"])
        if assertion.get("weight", 1) != 1:
            self._name("An assertion's `weight` was left out, because each check has a score of its own.")
        return check | ({"name": str(assertion["metric"])} if assertion.get("metric") else {})

    def _value(self, assertion: Json) -> Any:
        """Return an assertion's value. Texts become templates, and mappings stay as they are."""

        def convert(value: Any) -> Any:
            loaded = self.source.loaded(value)
            if is_file(loaded) or str(loaded).startswith("package:"):
                raise CannotCarry("Its value is computed by code.")
            if isinstance(loaded, str):
                return literal(loaded) if is_file(value) else self._template(loaded)
            if isinstance(loaded, float) and loaded.is_integer():
                return int(loaded)
            return loaded

        value = assertion.get("value")
        return list(map(convert, value)) if isinstance(value, list) else convert(value)

    def _template(self, text: str) -> str:
        source = with_line_end(nunjucks.to_jinja(text))
        nunjucks.prepare_case(source, self.case, self.source.losses, self.case["id"])
        return source

    def _filled(self, value: Any) -> str:
        """Return a value as the text that it is for this case, for a setting that cannot be a template."""
        text = as_text(value)
        return template(text, "value").render(self.case) if "{" in text else text

    def _adapted(self, program: str, settings: Json, transforms: Sequence[Any]) -> Json:
        codes = [read_code(self.source, one, "node", is_template=False) for one in transforms]
        if codes and {program, *(code.program for code in codes)} != {"node"}:
            raise CannotCarry("A `transform` is carried over only if it and any code after it are JavaScript.")
        optional = {"transforms": [code.settings for code in codes], "parse": self.parses}
        return program_check(self.source, program, settings | {key: one for key, one in optional.items() if one})

    def _code(self, assertion: Json, name: str, transforms: Sequence[Any]) -> Json:
        program = _CODE[name.removeprefix("not-")]
        code = read_code(self.source, assertion.get("value"), program, is_template=True)
        if code.program != program:
            raise CannotCarry("Its file is in another language.")
        settings = {"type": name} | code.settings
        if "body" in settings:
            settings["body"] = self._template(settings["body"])
        settings |= {key: _literals(assertion[key]) for key in ("threshold", "config") if key in assertion}
        return self._adapted(program, settings, transforms)

    def _text(self, value: Any, name: str, transforms: Sequence[Any]) -> Json:
        kind = name.removeprefix("not-")
        flags = {"ignore_case": kind.startswith("icontains"), "negate": kind != name}
        kind = kind.replace("icontains", "contains")
        if kind.startswith("contains"):
            value = self._items(value, is_list=kind != "contains")
            kind = "contains-all" if kind == "contains" else kind
        elif value is None and kind != "is-json":
            raise CannotCarry("It has no value.")
        elif kind != "is-json" and not isinstance(value, dict | list):
            value = as_text(value)
        if kind == "is-json" and not flags["negate"] and transforms == ["JSON.parse(output)"]:
            transforms = []  # The check parses the reply itself.
        check = None if transforms else self._native(kind, value, negate=flags["negate"])
        if check:
            return check | {flag: True for flag, is_set in flags.items() if is_set}
        if kind == "is-json" and value:
            raise CannotCarry("With a schema, it cannot be negated or follow a `transform`.")
        settings = {
            "type": f"not-{kind}" if flags["negate"] else kind,
            "value": _literals(value) if isinstance(value, dict) else value,
        }
        return self._adapted("node", settings | ({"ignore_case": True} if flags["ignore_case"] else {}), transforms)

    def _items(self, value: Any, *, is_list: bool) -> list[str]:
        if value is None or isinstance(value, dict) or (isinstance(value, list) and not is_list):
            raise CannotCarry("Its value is not a text.")
        if is_list and not isinstance(value, list):
            value = list(map(literal, split_items(self._filled(value))))
        items = list(map(as_text, listed(value)))
        if not (items and all(map(self._filled, items))):
            raise CannotCarry("The text to look for is empty.")
        return items

    def _native(self, kind: str, value: Any, *, negate: bool) -> Json | None:
        """Return refbot's own check for an assertion on text, or None if there is none that means the same."""
        match kind:
            case "equals" if isinstance(value, str):
                return {"type": "equals", "value": value}
            case "equals" if not negate:
                const = (
                    value if isinstance(value, dict) else [self._filled(v) if isinstance(v, str) else v for v in value]
                )
                return {"type": "json_schema", "schema": {"const": const}}
            # A negated `contains` forbids every one of its items.
            case "contains-all" | "contains-any" if len(value) == 1 or negate == (kind == "contains-any"):
                return {"type": "contains", "value": value if value[1:] or value[0].startswith("{{") else value[0]}
            case "contains-any":
                return {"type": "regex", "pattern": "|".join(re.escape(self._filled(item)) for item in value)}
            case "contains-all":
                ahead = (f"(?=.*{re.escape(self._filled(item))})" for item in value)
                return {"type": "regex", "pattern": "(?s)^" + "".join(ahead)}
            case "starts-with":
                return {"type": "regex", "pattern": "^" + re.escape(self._filled(value))}
            case "regex" if pattern := from_javascript(self._filled(value)):
                return {"type": "regex", "pattern": pattern}
            case "is-json" if not value:
                return {"type": "is_json"}
            case "is-json" if not negate:
                schema = as_values(parse_yaml("value", self._filled(value)).data) if isinstance(value, str) else value
                if not isinstance(schema, dict):
                    raise CannotCarry("Its value is not a JSON Schema.")
                return {"type": "json_schema", "schema": _DRAFT_7 | schema}
        return None

    def _other(self, assertion: Json, kind: str, *, negate: bool) -> Json:
        """Return the check for an assertion that asks a model, or that reads something other than the text."""
        limit, grader = assertion.get("threshold"), assertion.get("provider") or self.grader
        negation = {"negate": True} if negate else {}
        if kind in _JUDGED or kind == "context-faithfulness":
            standard = (
                {_JUDGED[kind]: as_text(self._value(assertion) or "")}
                if kind in _JUDGED
                else {"faithful_to": "context"}
            )
            self.source.losses.add(
                f"{code_span(kind)} is now a `judge` check with refbot's own prompt, so verdicts may differ."
            )
            return {
                "type": "judge",
                **standard,
                "target": providers.judge(self.source, grader, self.targets),
            } | negation
        if kind == "similar":
            value, limit = self._value(assertion), 0.75 if limit is None else limit
            if not isinstance(value, str):
                raise CannotCarry("A `meaning` check takes only one text.")
            threshold = round(1 - limit, 6) if negate else limit
            target = providers.embedder(self.source, grader)
            return {"type": "meaning", "value": value, "threshold": threshold, "target": target} | negation
        if kind == "cost" and not negate:
            self.source.losses.add("`cost` now goes by refbot's price list, or by the target's `price`.")
            return {"type": "cost", "max": limit}
        if kind == "latency" and not negate:
            self.source.losses.add("`latency` is now measured only in live runs, so it cannot block a merge.")
            return {"type": "latency", "max_ms": limit}
        if kind == "is-valid-openai-tools-call" and not negate and self.trial.tools:
            return {"type": "tool_schema"}
        raise CannotCarry("refbot has no such check. A `python`, `program` or `judge` check can take its place.")


def _literals(value: Any) -> Any:
    """Return JSON in which no text is read as a template."""
    if isinstance(value, dict):
        return {key: _literals(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_literals, value))
    return literal(value) if isinstance(value, str) else value
