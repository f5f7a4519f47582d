"""Checks on one value: the reply's text, a part of its JSON, or a tool call's arguments."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

from pydantic import Field

from refbot.checks.base import (
    NOT_JSON,
    PASS,
    CheckContext,
    CheckSpec,
    Sample,
    Scorer,
    json_path,
    normalized,
    parse_json,
)
from refbot.checks.tools import arguments_of
from refbot.core.errors import CannotScore
from refbot.core.fields import Expected, Text
from refbot.core.records.runs import Score
from refbot.core.templates import Variables
from refbot.core.text import as_text
from refbot.core.wording import code_span

REGEX_SECONDS = 1.0

Test = Callable[[Any, Sample], Score]


class Matches(list[Any]):
    """The several values that one path finds, as opposed to one value that is a list."""


def value_picker(
    context: CheckContext, path: str | None, tool: str | None, *, reads_json: bool = False, needs_value: bool = True
) -> Callable[[Sample], list[Any]]:
    """Return a function that gives what a check reads: one value, or one for each call of `tool`.

    A failing `Score` stands for a value that the reply lacks.
    """
    if not (path or tool or reads_json):
        return lambda sample: [sample.text]
    find = json_path(path, context.where) if path else None
    not_json = Score(0, "the reply is not JSON", unreadable=True)
    nothing = Score(0, f"nothing at {path}", unreadable=needs_value)

    def pick(data: Any) -> Any:
        if data is NOT_JSON:
            return not_json
        if isinstance(data, Score):
            return data
        found = find(data) if find else [data]
        if not found:
            return nothing
        return found[0] if len(found) == 1 else Matches(found)

    if tool:
        return lambda sample: list(map(pick, arguments_of(tool, sample.reply)))
    return lambda sample: [pick(sample.json)]


class ValueCheck(CheckSpec):
    """A check that picks one value out of the reply, by `path` and `tool`, and scores it with `test`."""

    path: str | None = Field(None, description="A JSONPath into the reply, or into the tool's arguments.")
    tool: Text | None = Field(None, description="Read the arguments of each call of this tool.")

    # Whether the reply is parsed as JSON even when there is no `path`.
    reads_json: ClassVar[bool] = False
    # Whether finding nothing at `path` makes the reply unreadable. `negate` cannot turn such a failure into a pass.
    needs_value: ClassVar[bool] = True

    def test(self, context: CheckContext) -> Test:
        """Return the function that scores the picked value. Each subclass implements this."""
        raise NotImplementedError

    def when_absent(self, context: CheckContext) -> Callable[[Score, Sample], Score]:
        """Return the function that scores a reply in which the value cannot be found, given the default failure."""
        return lambda failure, _: failure

    def scorer(self, context: CheckContext) -> Scorer:
        test, absent = self.test(context), self.when_absent(context)
        pick = value_picker(context, self.path, self.tool, reads_json=self.reads_json, needs_value=self.needs_value)

        def score(sample: Sample) -> Score:
            scores = [absent(got, sample) if isinstance(got, Score) else test(got, sample) for got in pick(sample)]
            if len(scores) == 1:
                return scores[0]
            # The worst call counts, and under `negate` that is the one with the highest score.
            return min(scores, key=lambda one: (not one.unreadable, -one.value if self.negate else one.value))

        return score


class TextCheck(ValueCheck):
    """A value check that compares text, and can ignore case."""

    ignore_case: bool = False

    def cleaner(self, context: CheckContext) -> Callable[[Any], str]:
        """Return a function that turns a value into the normalized text that is compared."""
        profile, ignore_case = context.profile, self.ignore_case

        def clean(value: Any) -> str:
            text = normalized(value if type(value) is str else as_text(value), profile)
            return text.casefold() if ignore_case else text

        return clean


def _same(got: Any, expected: Any, clean: Callable[[Any], str]) -> bool:
    """Return whether a value equals the expected one.

    Spreadsheet cells hold only text, so expected text such as "3" also matches the JSON value 3.
    """
    if isinstance(got, str) and isinstance(expected, dict | list):
        got = parse_json(got, "default")
    if isinstance(got, str):
        return clean(got) == clean(expected)
    if isinstance(expected, str):
        text = expected.strip()
        expected = parse_json(text.lower() if text.lower() in ("true", "false") else text)
    if isinstance(got, dict) and isinstance(expected, dict):
        return got.keys() == expected.keys() and all(_same(got[key], expected[key], clean) for key in got)
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and all(_same(a, b, clean) for a, b in zip(got, expected, strict=True))
    return bool(got == expected) and isinstance(got, bool) == isinstance(expected, bool)


def _label(value: Any, clean: Callable[[Any], str]) -> str:
    """Return the expected value as a label. A spreadsheet's TRUE and FALSE become true and false."""
    text = clean(value)
    return text.lower() if text in ("TRUE", "FALSE") else text


class Equals(TextCheck):
    """The value is exactly this."""

    type: Literal["equals"]
    value: Expected

    def test(self, context: CheckContext) -> Test:
        fill, clean = context.filler(self.value), self.cleaner(context)

        def test(got: Any, sample: Sample) -> Score:
            expected = fill(sample.variables)
            label = _label(expected, clean)
            if (type(got) is str and got == expected) or _same(got, expected, clean):
                return Score(1.0, "", label, label)
            return Score(0.0, "", label, clean(got))

        return test

    def when_absent(self, context: CheckContext) -> Callable[[Score, Sample], Score]:
        fill, clean = context.filler(self.value), self.cleaner(context)
        return lambda failure, sample: Score(
            0.0, failure.reason, _label(fill(sample.variables), clean), unreadable=True
        )


def _options(context: CheckContext, value: Any) -> Callable[[Variables], list[Any]]:
    """Return a function that fills `value` from a case and gives a list, whether it holds one value or several."""
    fill = context.filler(value)
    templated = isinstance(value, str) and value.startswith("{{")

    def options(variables: Variables) -> list[Any]:
        filled = fill(variables)
        parsed = parse_json(filled) if templated else filled
        return parsed if isinstance(parsed, list) else [filled]

    return options


class Contains(TextCheck):
    """The text holds this, or all of these. A JSON list holds them as items."""

    type: Literal["contains"]
    value: Expected

    def test(self, context: CheckContext) -> Test:
        wanted, clean = _options(context, self.value), self.cleaner(context)

        def test(got: Any, sample: Sample) -> Score:
            parts = list(map(clean, wanted(sample.variables)))
            if not (parts and all(parts)):
                raise CannotScore("the text to look for is empty; fill it in, or limit the check with `tags`")
            wholes = [
                [clean(item) for item in one] if isinstance(one, list) else clean(one)
                for one in (got if isinstance(got, Matches) else [got])
            ]
            missing = [part for part in parts if not any(part in whole for whole in wholes)]
            if self.negate:  # none of them may be there
                present = [part for part in parts if part not in missing]
                return Score(float(bool(present)), "", ", ".join(present))
            return Score(0.0, "the text is missing", ", ".join(missing)) if missing else PASS

        return test


class OneOf(TextCheck):
    """The value is one of these."""

    type: Literal["one_of"]
    values: Expected
    separator: Text | None = Field(None, min_length=1, description="Splits a cell such as `NYC|New York` into values.")

    def test(self, context: CheckContext) -> Test:
        options, clean = _options(context, self.values), self.cleaner(context)

        def test(got: Any, sample: Sample) -> Score:
            allowed = options(sample.variables)
            if self.separator:
                parts = (part.strip() for option in allowed for part in as_text(option).split(self.separator))
                allowed = [part for part in parts if part]
                if not allowed:
                    raise CannotScore("the case has no accepted answer; fill it in, or limit the check with `tags`")
            holds = any(_same(got, option, clean) for option in allowed)
            return Score(float(holds), "", " or ".join(map(as_text, allowed)), as_text(got))

        return test


class Regex(TextCheck):
    """The pattern matches somewhere in the text."""

    type: Literal["regex"]
    pattern: Text

    def test(self, context: CheckContext) -> Test:
        import regex

        try:
            compiled = regex.compile(self.pattern, regex.IGNORECASE if self.ignore_case else 0)
        except regex.error as error:
            raise context.mistake(
                f"{code_span(self.pattern)} is not a regular expression ({error}). Correct it."
            ) from None

        def test(got: Any, _: Sample) -> Score:
            try:
                found = compiled.search(as_text(got), timeout=REGEX_SECONDS)
            except TimeoutError:
                raise CannotScore(f"the pattern ran for over {REGEX_SECONDS:g} s; simplify it") from None
            return Score(float(bool(found)), "" if found else "no match", self.pattern)

        return test


class Similarity(TextCheck):
    """How near the text is to this one, from 0 to 1, by edit distance."""

    type: Literal["similarity"]
    value: Text

    default_threshold: ClassVar[float] = 0.8

    def test(self, context: CheckContext) -> Test:
        from rapidfuzz.distance import Indel

        fill, clean = context.filler(self.value), self.cleaner(context)

        def test(got: Any, sample: Sample) -> Score:
            expected = clean(fill(sample.variables))
            return Score(Indel.normalized_similarity(clean(got), expected), "", expected)

        return test
