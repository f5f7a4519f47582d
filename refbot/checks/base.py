"""The base class of all check types, and the values that checks work with."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import msgspec
from pydantic import Field

from refbot.core.calls import split_reasoning
from refbot.core.errors import UsageError
from refbot.core.fields import Model, Share, Text, Texts
from refbot.core.records.replies import FILTERED, Reply
from refbot.core.records.runs import Score
from refbot.core.templates import Template, Variables, filler
from refbot.core.wording import code_span

Profile = Literal["default", "strict"]
# With several samples, a case passes when most of them do.
MAJORITY = 0.51
NOT_JSON: Any = object()
_UNPARSED: Any = object()
_FENCED = re.compile(r"```[\w-]*[ \t]*\r?\n(.*)\n[ \t]*```", re.DOTALL)


PASS = Score(1.0)


def normalized(text: str, profile: Profile) -> str:
    """Return the text stripped and in Unicode NFC form, or unchanged under the strict profile."""
    return text if profile == "strict" else unicodedata.normalize("NFC", text.strip())


def parse_json(text: str, profile: Profile = "strict") -> Any:
    """Return the parsed JSON value, or `NOT_JSON`. The default profile also accepts JSON inside a code fence."""
    if profile != "strict" and (fenced := _FENCED.fullmatch(text.strip())):
        text = fenced[1]
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return NOT_JSON


@dataclass(slots=True)
class Sample:
    """One reply to one case, with everything that a check may read about it."""

    variables: Variables
    reply: Reply
    profile: Profile
    call_costs: Sequence[float | None] = ()
    latency_ms: int | None = None
    model_calls: int | None = None  # None for a service, whose calls refbot cannot see.
    judge_replies: Mapping[str, Sequence[Reply]] | None = None
    tools: Mapping[str, Any] | None = None  # The parameter schemas of the case's own tools, if it has any.
    reasoning: str | None = None  # What the model wrote before its answer. `reply` does not hold it.
    earlier: Sequence["Sample"] = ()  # In a conversation, the turns before this one.
    _json: Any = _UNPARSED

    @property
    def was_filtered(self) -> bool:
        """Whether the provider's content filter stopped the reply, or the provider marks it as a refusal."""
        return self.reply.finish in (FILTERED, "refusal")

    @property
    def why_no_answer(self) -> str:
        """Why no check can pass this reply, or "" if it is an answer."""
        if self.reply.finish == "refusal":
            return "filtered: the provider marks the reply as a refusal"
        if self.was_filtered:
            return "filtered: the provider's content filter stopped the reply"
        if self.reasoning is not None and not (self.reply.text.strip() or self.reply.tool_calls):
            return "the reply is all reasoning, with no answer; raise the token limit in params"
        return ""

    def without_reasoning(self) -> "Sample":
        """Return the sample with any reasoning moved out of its reply."""
        parts = split_reasoning(self.reply.text)
        if parts is None:
            return self
        return dataclasses.replace(self, reasoning=parts[0], reply=msgspec.structs.replace(self.reply, text=parts[1]))

    @property
    def text(self) -> str:
        """The reply's text, normalized by the suite's profile."""
        return normalized(self.reply.text, self.profile)

    @property
    def json(self) -> Any:
        """The reply parsed as JSON, or `NOT_JSON`."""
        if self._json is _UNPARSED:
            self._json = parse_json(self.text, self.profile)
        return self._json


Scorer = Callable[[Sample], Score]


class Sources(Protocol):
    """Reads the files that a check names. Paths are relative to the suite file."""

    def text(self, path: str) -> str:
        """Return the file's text."""

    def data(self, path: str) -> Any:
        """Return the content of a JSON or YAML file."""

    def function(self, path: str, name: str) -> Callable[..., Any]:
        """Return the function `name` from a Python file."""

    def has(self, name: str) -> bool:
        """Return True if the repository holds this file."""

    def matching(self, pattern: str) -> list[str]:
        """Return the files that match a glob."""

    def bytes(self, name: str) -> bytes:
        """Return the file's content."""

    def directory(self) -> str:
        """Return the suite's folder on disk, where a program can run."""


@dataclass
class CheckContext:
    """What a check needs to build its scorer. It also collects the files and templates that the check uses."""

    name: str
    where: str  # the check's file and line, for messages
    profile: Profile
    sources: Sources
    tools: Mapping[str, Any]  # the parameter schema of each tool
    read: list[Any] = field(default_factory=list)  # the content of files and schemas; it goes into the check's hash
    templates: list[Template] = field(default_factory=list)

    def filler(self, value: Any) -> Callable[[Variables], Any]:
        """Return a function that fills the templates in `value` from a case's variables."""
        return filler(value, self.where, self.templates)

    def schema(self, schema: Any) -> Callable[[Any], str]:
        """Return a function that gives a value's first violation of a JSON Schema, or "" if the value is valid.

        `schema` is the schema itself, or the name of a file that holds it.
        """
        import jsonschema_rs

        schema = self.sources.data(schema) if isinstance(schema, str) else schema
        self.read.append(schema)
        try:
            validator = jsonschema_rs.validator_for(schema, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            cause = code_span(str(error).splitlines()[0], 200)
            raise self.mistake(f"this is not a self-contained JSON Schema: {cause}. Correct the schema.") from None

        def violation(value: Any) -> str:
            try:
                validator.validate(value)
            except jsonschema_rs.ValidationError as error:
                place = "".join(f".{part}" for part in error.instance_path)
                return f"${place}: {error.message}"
            except ValueError as error:
                return str(error)
            return ""

        return violation

    def mistake(self, message: str) -> UsageError:
        """Return a `UsageError` whose message starts with the check's file and line."""
        return UsageError(f"{self.where}: {message}")


def json_path(path: str, where: str) -> Callable[[Any], list[Any]]:
    """Return a function that lists the values at a JSONPath (RFC 9535). `label` is short for `$.label`."""
    query = path if path.startswith("$") else f"$.{path}"
    if re.fullmatch(r"\$\.[A-Za-z_]\w*", query):  # most paths are one key, which needs no slow import
        key = query[2:]
        return lambda data: [data[key]] if isinstance(data, dict) and key in data else []
    import jsonpath_rfc9535 as jsonpath

    try:
        compiled = jsonpath.compile(query)
    except jsonpath.JSONPathError as error:
        raise UsageError(
            f"{where}: {code_span(path)} is not a JSONPath ({error}). Write it like `$.items[0].id`."
        ) from None

    def find(data: Any) -> list[Any]:
        try:
            return list(compiled.find(data).values())
        except jsonpath.JSONPathError:
            return []

    return find


class CheckSpec(Model):
    """The settings that every check type has. A subclass adds its own settings and implements `scorer`."""

    type: str
    name: Text | None = Field(None, description="By default, the type.")
    negate: bool = Field(False, description="Pass where the check would fail.")
    tags: Texts = Field([], description="Only cases with one of these tags.")
    threshold: Share | None = Field(None, description="The score from which a case passes.")
    tolerance: Share = Field(0, description="The smallest change worth reporting.")
    allow: Share | None = Field(None, description="In a contract, the share of replies that may break it.")

    default_threshold: ClassVar[float] = MAJORITY
    # Whether the same reply always gets the same score.
    repeatable: ClassVar[bool] = True

    def scorer(self, context: CheckContext) -> Scorer:
        """Return the function that scores one sample, ignoring `negate`. Each check type implements this."""
        raise NotImplementedError

    def definition(self) -> dict[str, Any]:
        """Return the settings that affect the score, which go into the check's hash.

        A file's name is left out, because the file's content is hashed instead.
        """
        excluded = {"name", "tags", "threshold", "tolerance", "allow", "json_schema"}
        return self.model_dump(mode="json", exclude=excluded, exclude_defaults=True)

    def prepare(self, context: CheckContext) -> Scorer:
        """Return the function that scores one sample, with `negate` applied."""
        score = self.scorer(context)
        if not self.negate:
            return score

        def negated(sample: Sample) -> Score:
            plain = score(sample)
            if plain.unreadable:
                return plain
            expected = f"not {plain.expected}" if plain.expected else ""
            return Score(
                1 - plain.value, f"`{self.type}` passed, but `negate` requires it to fail", expected, plain.got
            )

        return negated
